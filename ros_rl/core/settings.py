"""Every setting, defined once. ROS parameters, YAML files, flags and the reference page come from here."""

from collections.abc import Iterator, Mapping
from dataclasses import Field, dataclass, field, fields, replace
from typing import Any, ClassVar

from ros_rl.core.errors import unknown_name
from ros_rl.core.learning_settings import LearnerSettings, NetworkSettings, TaskSettings
from ros_rl.core.section import Section, Value, setting
from ros_rl.core.workspace import Workspace

ROBOTS = ("ur5", "ur5e")
_COUNT = (0, 2**31 - 1)


@dataclass(frozen=True)
class CameraSettings(Section):
    """Where frames come from. A topic that ends in /compressed or /compressedDepth is decoded as such."""

    key: ClassVar[str] = "camera"

    depth_topic: str = setting("camera/camera/aligned_depth_to_color/image_raw", "Depth images.")
    color_topic: str = setting("camera/camera/color/image_raw", "Colour images; empty for heights alone.")
    depth_scale_m: float = setting(0.001, "One step of 16-bit depth. Float depth is in metres.", "m", (1e-6, 1.0))
    pairing_s: float = setting(0.035, "Colour and depth stamped further apart are no pair.", "s", (0.0, 1.0))
    latency_s: float = setting(0.25, "The most time from a frame's exposure to its arrival.", "s", (0.0, 10.0))
    timeout_s: float = setting(10.0, "How long to wait for a frame and its transform.", "s", (0.1, 600.0))
    background: str = setting("", "A heightmap file of the empty table, to be subtracted.")


@dataclass(frozen=True)
class RobotSettings(Section):
    """The arm, its gripper and their controllers."""

    key: ClassVar[str] = "robot"

    model: str = setting("ur5", "The arm.", choices=ROBOTS)
    tool_length_m: float = setting(0.16, "From the flange to the fingertips.", "m", (0.1, 0.4))
    home_x_m: float = setting(0.15, "Where the fingertips park, clear of the workspace: x.", "m", (-2.0, 2.0))
    home_y_m: float = setting(-0.42, "Likewise y. Cleared objects are dropped there.", "m", (-2.0, 2.0))
    home_z_m: float = setting(0.2, "Likewise z.", "m", (-2.0, 2.0))
    travel_speed_m_s: float = setting(0.5, "Top tool speed above the objects.", "m/s", (0.01, 1.0))
    approach_speed_m_s: float = setting(0.25, "Top tool speed among the objects.", "m/s", (0.01, 0.5))
    acceleration_m_s2: float = setting(2.0, "Tool acceleration.", "m/s²", (0.05, 5.0))
    joint_speed_rad_s: float = setting(2.0, "A path is slowed until no joint is faster.", "rad/s", (0.05, 3.14))
    trajectory_action: str = setting(
        "scaled_joint_trajectory_controller/follow_joint_trajectory", "The arm's FollowJointTrajectory action."
    )
    gripper_action: str = setting("robotiq_gripper_controller/gripper_cmd", "The gripper's GripperCommand action.")
    timeout_s: float = setting(5.0, "How late a controller or joint state may be.", "s", (0.1, 600.0))


@dataclass(frozen=True)
class PrimitiveSettings(Section):
    """The geometry of push, grasp and place."""

    key: ClassVar[str] = "primitives"

    grasp_depth_m: float = setting(0.03, "How far the fingertips go below an object's top.", "m", (0.005, 0.06))
    push_length_m: float = setting(0.1, "The length of a push.", "m", (0.01, 0.3))
    clearance_m: float = setting(0.004, "Kept from whatever lies under a descending gripper.", "m", (0.0, 0.05))
    hover_m: float = setting(0.04, "Kept from the highest object while travelling.", "m", (0.01, 0.2))


@dataclass(frozen=True)
class PictureSettings(Section):
    """The picture of the values."""

    key: ClassVar[str] = "picture"

    masks: bool = setting(True, "Colour only the cells that the masks allow, instead of all.")
    rotations: bool = setting(False, "Show each rotation of the chosen primitive, instead of each primitive's best.")


@dataclass(frozen=True)
class RunSettings(Section):
    """One run of trials. The limits count what the run folder already holds."""

    key: ClassVar[str] = "run"

    folder: str = setting("runs/stack", "Where the run is logged; an existing run is resumed.")
    mode: str = setting(
        "train", "Explore and learn; only act; or act, and learn within each trial.", choices=("train", "eval", "adapt")
    )
    policy: str = setting("bundled", "bundled[:TASK], scratch, random, heuristic, a run folder or a checkpoint.")
    seed: int = setting(0, "Seeds the scenes, the weights and exploration.", within=_COUNT)
    actions: int = setting(0, "End after this many actions; 0 for no limit.", within=_COUNT)
    trials: int = setting(0, "End after this many trials; 0 for no limit.", within=_COUNT)
    cell: str = setting("cell", "The name under which this cell's actions are logged.")
    autostart: bool = setting(False, "Begin without a call to coordinator/start.")
    timeout_s: float = setting(60.0, "How long one node waits for another.", "s", (0.1, 3600.0))


@dataclass(frozen=True)
class SimSettings(Section):
    """The simulated cell."""

    key: ClassVar[str] = "sim"

    real_time: bool = setting(True, "On the graph, move in real time instead of as fast as possible.")
    frame_rate_hz: float = setting(6.0, "On the graph, frames a second while someone subscribes.", "Hz", (0.1, 60.0))
    camera_tilt_deg: float = setting(35.0, "The camera's angle from the vertical.", "°", (0.0, 60.0))
    camera_distance_m: float = setting(0.8, "From the camera to the workspace's centre.", "m", (0.4, 2.0))
    depth_noise_m: float = setting(0.0015, "Standard deviation of a depth reading.", "m", (0.0, 0.05))
    missing_depth: float = setting(0.02, "The share of pixels with no reading; more at edges.", within=(0.0, 0.9))
    size_spread: float = setting(0.0, "Each trial's blocks are up to this share larger or smaller.", within=(0.0, 0.3))
    friction_spread: float = setting(0.0, "Each trial's friction is up to this much off 0.8.", within=(0.0, 0.6))
    noise_spread: float = setting(0.0, "Each trial's noise and holes are up to this share off.", within=(0.0, 1.0))
    camera_spread_m: float = setting(0.0, "Each trial moves the camera up to this far on each axis.", "m", (0.0, 0.2))
    scenes: str = setting("", "VPG scene files or folders of them, one to a line, for `clear` to go round.")
    film: str = setting("", "A GIF file in which to film the first trial.")


@dataclass(frozen=True)
class Settings:
    """All settings. A single one is named by section and field, as in `learner.discount`."""

    workspace: Workspace = field(default_factory=Workspace)
    camera: CameraSettings = field(default_factory=CameraSettings)
    robot: RobotSettings = field(default_factory=RobotSettings)
    primitives: PrimitiveSettings = field(default_factory=PrimitiveSettings)
    task: TaskSettings = field(default_factory=TaskSettings)
    network: NetworkSettings = field(default_factory=NetworkSettings)
    learner: LearnerSettings = field(default_factory=LearnerSettings)
    picture: PictureSettings = field(default_factory=PictureSettings)
    run: RunSettings = field(default_factory=RunSettings)
    sim: SimSettings = field(default_factory=SimSettings)

    def sections(self) -> list[Section]:
        return [getattr(self, spec.name) for spec in fields(self)]

    def entries(self) -> Iterator[tuple[str, Value, Field[Any]]]:
        """The name, value and definition of each setting."""
        for section in self.sections():
            for spec in fields(section):
                yield f"{section.key}.{spec.name}", getattr(section, spec.name), spec

    def flat(self) -> dict[str, Value]:
        return {name: value for name, value, _ in self.entries()}

    def updated(self, changes: Mapping[str, object]) -> "Settings":
        """A copy with the named settings changed. An unknown name or a bad value is an error."""
        known = self.flat()
        by_section: dict[str, dict[str, Any]] = {}
        for name, value in changes.items():
            if name not in known:
                raise unknown_name("setting", name, known)
            section, _, key = name.partition(".")
            by_section.setdefault(section, {})[key] = value
        return replace(self, **{key: replace(getattr(self, key), **new) for key, new in by_section.items()})
