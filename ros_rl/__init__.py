"""Reinforcement learning of pushing, grasping and placing from an RGB-D camera, for ROS 2 robot arms."""

import pkgutil

__version__ = "0.1.0"

# The generated ros_rl.msg, .srv and .action live in the install space, apart from a source checkout.
__path__ = pkgutil.extend_path(__path__, __name__)
