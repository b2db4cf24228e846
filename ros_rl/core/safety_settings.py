"""The settings of the executor: the primitives' geometry, the safety checks and the reset between trials."""

from dataclasses import dataclass
from typing import ClassVar

from ros_rl.core.boxes import parse_boxes
from ros_rl.core.errors import RosRlError
from ros_rl.core.settings_base import SettingsSection, setting


@dataclass(frozen=True)
class PrimitiveSettings(SettingsSection):
    """The geometry of push, grasp and place."""

    key: ClassVar[str] = "primitives"

    grasp_depth_m: float = setting(0.03, "How far the fingertips go below an object's top.", "m", (0.005, 0.06))
    push_length_m: float = setting(0.1, "The length of a push.", "m", (0.01, 0.3))
    clearance_m: float = setting(0.004, "Kept from whatever lies under a descending gripper.", "m", (0.0, 0.05))
    hover_m: float = setting(0.04, "Kept from the highest object while travelling.", "m", (0.01, 0.2))


@dataclass(frozen=True)
class SafetySettings(SettingsSection):
    """The executor's checks. None is a certified safety function."""

    key: ClassVar[str] = "safety"

    keep_out: str = setting(
        "", "Boxes that nothing enters, each as 'x_min x_max y_min y_max z_min z_max;' in metres.", separator=";"
    )
    dry_run: bool = setting(False, "Plan and check each motion and say what it would be, but send nothing.")
    slow_goals: int = setting(5, "After each enabling, this many goals are slow.", within=(0, 10_000))
    slow_share: float = setting(0.25, "Their share of the full speed.", within=(0.02, 1.0))
    force_limit_n: float = setting(
        50.0, "A descent or push ends at this force above the tare; 0 for never.", "N", (0.0, 500.0)
    )
    contact_speed_m_s: float = setting(
        0.02, "Top tool speed wherever the fingers or a held object may touch something.", "m/s", (0.002, 0.5)
    )
    step_speed_m_s: float = setting(0.2, "Top tool speed in a skill's steps.", "m/s", (0.005, 0.5))
    blind_height_m: float = setting(0.07, "A skill that has not seen the table stays above this.", "m", (0.0, 2.0))
    tall_m: float = setting(0.0, "Anything higher is taken for a hand; 0 for the workspace's top.", "m", (0.0, 2.0))
    look_again: bool = setting(True, "Before each action, compare its heightmap with a fresh frame.")
    resume_s: float = setting(
        0.0,
        "A disturbed table that is still this long lets the run go on; with 0, only an operator does.",
        "s",
        (0.0, 600.0),
    )
    tf_tolerance_m: float = setting(0.003, "How far tf may put the fingertips from where we do.", "m", (0.0001, 0.02))
    heartbeat_s: float = setting(2.0, "A coordinator that is silent this long counts as dead.", "s", (0.5, 60.0))
    simulated: bool = setting(False, "The arm is the simulator's, so time must be too. The launch files set this.")
    self_enable: bool = setting(False, "A simulated arm enables itself, at the start and after a fault.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.self_enable and not self.simulated:
            raise RosRlError("Only a simulated arm may enable itself. Start a real one without safety.self_enable.")
        _ = self.keep_out_m

    @property
    def keep_out_m(self) -> list[tuple[float, ...]]:
        return parse_boxes("safety.keep_out", self.keep_out)


@dataclass(frozen=True)
class ResetSettings(SettingsSection):
    """Setting the table between trials."""

    key: ClassVar[str] = "reset"

    by: str = setting(
        "service",
        "Whoever serves scene/reset; the arm, which asks when it cannot; or an operator.",
        choices=("service", "arm", "operator"),
    )
    tray: str = setting(
        "",
        "Table in view where the arm keeps cleared objects to bring back, as 'x_min x_max y_min y_max' in metres.",
        separator=";",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(parse_boxes("reset.tray", self.tray, "xy")) > 1:
            raise RosRlError("reset.tray names several boxes. Give one, as 'x_min x_max y_min y_max'.")
