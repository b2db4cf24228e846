"""How the steps that a planner learns from are chosen."""

from typing import Any

import numpy as np
import torch

from ros_rl.foresight.lookahead.model import LatentModel
from ros_rl.foresight.lookahead.planner import History
from ros_rl.learning.agent import Actor


def explorer(
    model: LatentModel, script: Actor | None, epsilon: float, stickiness: float, rng: np.random.Generator
) -> Actor:
    """Follows the script, or else the best Q. Each factor strays by itself: it stays as it was, or is drawn anew."""
    actions, history = model.blueprint.actions, History(model)
    last = rng.integers(actions.levels)

    @torch.inference_mode()
    def act(observation: Any) -> Any:
        nonlocal last
        history.see(observation)
        if script:
            choice = int(actions.nearest_choices(np.ravel(script(observation))))
        else:
            choice = int(model.values(model.encode(chain := history.chain(), model.taken(chain))).argmax())
        strays, sticks = rng.random((2, len(last))) < [[epsilon], [stickiness]]
        stray = np.where(sticks, last, rng.integers(actions.levels))
        last = np.where(strays, stray, np.unravel_index(choice, actions.levels))
        return history.take(int(np.ravel_multi_index(tuple(last), actions.levels)))

    return act
