"""Reinforcement learning of pushing, grasping and placing from an RGB-D camera, for ROS 2 robot arms.

docs/python.md describes the names that it offers. Each is imported when it is first used, since PyTorch takes seconds.
"""

import importlib
import pkgutil
from typing import Any

__version__ = "0.1.0"

# The generated ros_rl.msg, .srv and .action live in the install space, apart from a source checkout.
__path__ = pkgutil.extend_path(__path__, __name__)

_NAMES_BY_MODULE = {
    "ros_rl.affordance.user_policy": ("Policy",),
    "ros_rl.api": ("evaluate", "find_grasps", "make_frame", "train"),
    "ros_rl.core.actions": ("Action", "Observation", "Primitive", "Reading"),
    "ros_rl.core.errors": ("RosRlError",),
    "ros_rl.core.frames": ("Frame",),
    "ros_rl.core.grasps": ("Grasp",),
    "ros_rl.core.heightmap": ("Heightmap",),
    "ros_rl.core.records": ("Transition",),
    "ros_rl.core.settings": ("Settings",),
    "ros_rl.perception.colors": ("pixels_of_color",),
    "ros_rl.store.heightmap_file": ("read_heightmap",),
    "ros_rl.tasks": ("HeldObject", "ObjectPose", "Task"),
}
_MODULES = {name: module for module, names in _NAMES_BY_MODULE.items() for name in names}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'ros_rl' has no attribute '{name}'")
    return getattr(importlib.import_module(_MODULES[name]), name)


def __dir__() -> list[str]:
    return sorted([*_MODULES, "__version__"])
