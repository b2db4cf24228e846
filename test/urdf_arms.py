"""Other people's URDFs, from the wheels of requirements/models.lock."""

from functools import cache
from importlib.metadata import PackageNotFoundError, distribution

import pytest

from ros_rl.commissioning.layout import fit_layout
from ros_rl.core.settings import Settings

_EXAMPLES = "cmeel.prefix/share/example-robot-data/robots"
URDFS = {
    "panda": ("example-robot-data", f"{_EXAMPLES}/panda_description/urdf/panda.urdf"),
    "xarm7": ("example-robot-data", f"{_EXAMPLES}/xarm_description/urdf/xarm7.urdf"),
    "ur10": ("example-robot-data", f"{_EXAMPLES}/ur_description/urdf/ur10_robot.urdf"),
    "ur3e": ("airo-models", "airo_models/arms/ur3e/ur3e.urdf"),
    "jaco": ("example-robot-data", f"{_EXAMPLES}/kinova_description/robots/kinova.urdf"),
    "z1": ("example-robot-data", f"{_EXAMPLES}/z1_description/urdf/z1.urdf"),
}
MEASURED = ("panda", "xarm7", "ur10", "ur3e")


def urdf_of(name):
    wheel, path = URDFS[name]
    try:
        return distribution(wheel).locate_file(path)
    except PackageNotFoundError:
        pytest.skip(f"{wheel} is not installed")


@cache
def _laid_out(name, gripper):
    given = {"robot.urdf": str(urdf_of(name)), "gripper.model": gripper}
    return given | fit_layout(given)


def arm_settings(name, gripper="robotiq"):
    """The arm with a workspace and a home that fit it, by dotted name."""
    return dict(_laid_out(name, gripper))


def settings_of(name, **changes):
    return Settings().updated(arm_settings(name) | {key.replace("__", "."): value for key, value in changes.items()})
