"""Settings of the executor: the primitives' geometry, the safety checks and the reset between trials."""

from dataclasses import dataclass
from typing import ClassVar

from ros_rl.core.boxes import parse_boxes
from ros_rl.core.errors import RosRlError
from ros_rl.core.settings_base import SettingsSection, setting


@dataclass(frozen=True)
class PrimitiveSettings(SettingsSection):
    """The geometry of the push, grasp and place primitives."""

    key: ClassVar[str] = "primitives"

    grasp_depth_m: float = setting(0.03, "How far the fingertips go below an object's top.", "m", (0.005, 0.06))
    push_length_m: float = setting(0.1, "The length of a push.", "m", (0.01, 0.3))
    clearance_m: float = setting(
        0.004, "Clearance between a descending gripper and whatever lies under it.", "m", (0.0, 0.05)
    )
    hover_m: float = setting(0.04, "Clearance above the highest object while the arm travels.", "m", (0.01, 0.2))


@dataclass(frozen=True)
class SafetySettings(SettingsSection):
    """The executor's safety checks. None is a certified safety function."""

    key: ClassVar[str] = "safety"

    keep_out: str = setting(
        "",
        "Keep-out zones: boxes that the robot never enters, each as 'x_min x_max y_min y_max z_min z_max;' in metres.",
        separator=";",
    )
    dry_run: bool = setting(False, "Plan, check and report each motion, but send nothing to the robot.")
    slow_goals: int = setting(
        5, "Number of goals that run at reduced speed each time the arm is enabled.", within=(0, 10_000)
    )
    slow_share: float = setting(0.25, "Speed of those first goals, as a fraction of full speed.", within=(0.02, 1.0))
    force_limit_n: float = setting(
        50.0, "Guarded moves: a descent or push stops at this force above the tare; 0 for no limit.", "N", (0.0, 500.0)
    )
    contact_speed_m_s: float = setting(
        0.02, "Maximum TCP speed wherever the fingers or a held object may touch something.", "m/s", (0.002, 0.5)
    )
    step_speed_m_s: float = setting(0.2, "Maximum TCP speed in a closed-loop skill's steps.", "m/s", (0.005, 0.5))
    blind_height_m: float = setting(
        0.07, "Minimum TCP height above the table for a skill that has not observed it.", "m", (0.0, 2.0)
    )
    tall_m: float = setting(
        0.0, "Anything higher than this is taken for a person's hand; 0 for the workspace's top.", "m", (0.0, 2.0)
    )
    look_again: bool = setting(
        True, "Before each action, check on a fresh frame that the scene still matches its heightmap."
    )
    resume_s: float = setting(
        0.0,
        "After a disturbance, the run resumes once the table has been still this long; with 0, an operator must "
        "resume it.",
        "s",
        (0.0, 600.0),
    )
    tf_tolerance_m: float = setting(
        0.003,
        "Largest allowed distance between the TCP according to tf and to ros_rl's forward kinematics.",
        "m",
        (0.0001, 0.02),
    )
    heartbeat_s: float = setting(
        2.0, "Heartbeat timeout: a coordinator that is silent this long counts as dead.", "s", (0.5, 60.0)
    )
    simulated: bool = setting(False, "The arm is simulated, which requires simulated time. The launch files set this.")
    self_enable: bool = setting(False, "A simulated arm enables itself, at the start and after a fault.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.self_enable and not self.simulated:
            raise RosRlError("Only a simulated arm may enable itself. Start a real one without safety.self_enable.")
        _ = self.keep_out_m  # parsing validates it

    @property
    def keep_out_m(self) -> list[tuple[float, ...]]:
        """The keep-out boxes, each as (x_min, x_max, y_min, y_max, z_min, z_max) in the base frame."""
        return parse_boxes("safety.keep_out", self.keep_out)


@dataclass(frozen=True)
class ResetSettings(SettingsSection):
    """How the scene is reset between trials."""

    key: ClassVar[str] = "reset"

    by: str = setting(
        "service",
        "Who resets the scene: the server of scene/reset; the arm, which asks for help when it cannot; or an operator.",
        choices=("service", "arm", "operator"),
    )
    tray: str = setting(
        "",
        "Area in the camera's view where the arm keeps cleared objects for the next reset, as 'x_min x_max y_min "
        "y_max' in metres.",
        separator=";",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(parse_boxes("reset.tray", self.tray, "xy")) > 1:
            raise RosRlError("reset.tray names several boxes. Give one, as 'x_min x_max y_min y_max'.")
