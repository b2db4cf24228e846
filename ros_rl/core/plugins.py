"""The extension points at which an optional feature plugs into the layers below it.

Those layers do not import the features. They look an extension up here by name, which imports its module.
"""

import importlib
from typing import Any

_PLUGINS = {
    "arrange task": "ros_rl.arrangement.task:Arrange",
    "arrange scenes": "ros_rl.arrangement.simulation.scenes:ArrangementScenes",
    "arrange policy": "ros_rl.arrangement.policy:ArrangePolicy",
    "arrange learner": "ros_rl.arrangement.learner:PlacementLearner",
    "arrange reset": "ros_rl.arrangement.scatter:ScatterArrangement",
    "skill scenes": "ros_rl.skills.scenes:SCENES",
    "imitation policy": "ros_rl.imitation.policy:load_imitation_policy",
    "look-ahead agent": "ros_rl.foresight.lookahead.planner:load_actor_factory",
    "imagined frames": "ros_rl.foresight.imagination:Imagination",
}


def load_plugin(name: str) -> Any:
    """Return the object that a feature provides under this name."""
    module, _, attribute = _PLUGINS[name].partition(":")
    return getattr(importlib.import_module(module), attribute)
