"""Declaring a node's settings as ROS parameters."""

import os
from collections.abc import Collection
from typing import Any

from rcl_interfaces.msg import ParameterDescriptor

from ros_rl.core.real_workcell import real_workcell_settings
from ros_rl.core.settings import Settings
from ros_rl.core.settings_base import valid_values
from ros_rl.core.settings_file import without_ros_parameters
from ros_rl.nodes.launching.query import file_settings


def declare_settings(node: Any, sections: Collection[str]) -> Settings:
    """Validate every parameter that a node was given, declare its `sections` as read-only, and return the settings.

    The node must have declared its overrides automatically: that is how a misspelt name is noticed, and how an integer
    is accepted for a float.
    """
    declared = without_ros_parameters(
        {name: parameter.value for name, parameter in node.get_parameters_by_prefix("").items()}
    )
    given = file_settings(os.environ) | declared
    settings = Settings().updated(given)
    # A workcell's launch file tells each node whether the arm is simulated. The nodes of a hub or a replay have no arm.
    if not settings.safety.simulated and ("safety.simulated" in given or {"robot", "safety"} <= set(sections)):
        settings = real_workcell_settings(given)
    for name in declared:
        node.undeclare_parameter(name)
    for name, value, spec in settings.entries():
        if name.partition(".")[0] in sections:
            descriptor = ParameterDescriptor(
                description=spec.metadata["description"], additional_constraints=valid_values(spec), read_only=True
            )
            node.declare_parameter(name, value, descriptor, ignore_override=True)
    return settings
