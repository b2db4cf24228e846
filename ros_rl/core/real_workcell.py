"""Settings of a workcell with a real arm: cautious defaults, and checks of what its cell file must state."""

from collections.abc import Mapping
from dataclasses import dataclass

from ros_rl.core.check_result import CheckResult
from ros_rl.core.presets import real_arm_defaults
from ros_rl.core.settings import Settings
from ros_rl.core.settings_base import SettingsSection


@dataclass(frozen=True)
class RealWorkcellSettings(Settings):
    """Settings that remember whether the tool's length was given, which its value alone cannot show."""

    tool_length_given: bool = False

    def sections(self) -> list[SettingsSection]:
        """Return the settings sections, without the `tool_length_given` flag."""
        return [each for each in super().sections() if isinstance(each, SettingsSection)]


def real_workcell_settings(given: Mapping[str, object]) -> Settings:
    """Return the given settings, by dotted name, on top of the defaults for a real arm."""
    model = "urdf" if given.get("robot.urdf") else str(given.get("robot.model", Settings().robot.model))
    defaults = real_arm_defaults(model)
    return RealWorkcellSettings(tool_length_given="robot.tool_length_m" in given).updated({**defaults, **given})


def check_cell_file(settings: Settings) -> CheckResult:
    """Check that the settings are not a simulation's, such as config/sim.yaml or a copy of it.

    Those are recognised by a camera that has no latency.
    """
    if names := [f"{camera.key}.latency_s" for camera in settings.cameras if not camera.latency_s]:
        return CheckResult(
            "cell file",
            False,
            f"These settings are for the simulator: {names[0]} is 0, which no real camera achieves. "
            "For a real arm, start from its cell file in config/, or from `ros-rl init`.",
        )
    robot = settings.robot
    speeds = f"{robot.travel_speed_m_s:g} m/s above the objects and {robot.approach_speed_m_s:g} m/s among them"
    return CheckResult("cell file", True, f"The tool moves at up to {speeds}.")


def check_tool_length(settings: Settings) -> CheckResult:
    """Check that the tool length (the TCP offset) was given.

    No other check can detect a wrong one, and the fingers would hit the table.
    """
    length_m, flange = settings.robot.tool_length_m, settings.robot.flange_frame
    if isinstance(settings, RealWorkcellSettings) and settings.tool_length_given:
        return CheckResult("tool length", True, f"{length_m * 1000:.1f} mm from '{flange}' to the closed fingertips.")
    return CheckResult(
        "tool length",
        False,
        f"robot.tool_length_m is not given. Measure from '{flange}' to the closed fingertips (nominally "
        f"{length_m:g} m), and write it in the cell file.",
    )
