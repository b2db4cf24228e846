"""The reference page for settings, generated from their definitions."""

import inspect
from dataclasses import fields

from ros_rl.core.settings import Settings
from ros_rl.core.settings_base import valid_values

_INTRODUCTION = """\
# Settings

This page is the output of `ros-rl settings`.

A setting has one name, such as `learner.discount`, as a ROS parameter, in a file laid out like `config/sim.yaml`, and
after `--set`. A flag or launch argument wins over `--set`, and that over the file. An unknown name is an error,
and so is a flag or `--set` that can have no effect on the command.
[Formats](formats.md#settings-file) describes the file.
ROS parameters are read-only once a node runs.
"""


def settings_page() -> str:
    """Return the Markdown of docs/settings.md: a table for each section of the settings."""
    lines = [_INTRODUCTION]
    for section in Settings().sections():
        lines += [f"## {section.key}\n", f"{inspect.getdoc(section)}\n"]
        if section.key in ("camera3", "camera4"):  # Their fields are those of camera2.
            continue
        lines += ["| name | default | valid | meaning |", "|---|---|---|---|"]
        for spec in fields(section):
            default = str(spec.default).lower() if isinstance(spec.default, bool) else spec.default
            default_text = "empty" if default == "" else f"`{default}`"
            lines.append(f"| `{spec.name}` | {default_text} | {valid_values(spec)} | {spec.metadata['description']} |")
        lines.append("")
    return "\n".join(lines)
