"""An arm that teaches itself to push, grasp and place from an RGB-D camera."""

import pkgutil

__version__ = "0.1.0"

# The generated ros_rl.msg, .srv and .action live in the install space, apart from a source checkout.
__path__ = pkgutil.extend_path(__path__, __name__)
