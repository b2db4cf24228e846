"""Every setting, defined once. ROS parameters, YAML files, flags and the reference page come from here."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import Field, dataclass, field, fields, replace
from typing import Any, ClassVar

from ros_rl.core.agent_settings import AgentSettings, DqnSettings, PpoSettings, WrapperSettings
from ros_rl.core.boxes import parse_boxes
from ros_rl.core.camera_settings import CameraConfig, CameraSettings, FourthCamera, SecondCamera, ThirdCamera
from ros_rl.core.colors import COLORS, SHAPE_NAMES
from ros_rl.core.errors import RosRlError, unknown_name
from ros_rl.core.learning_settings import LearnerSettings, NetworkSettings, TaskSettings
from ros_rl.core.presets import with_presets
from ros_rl.core.robot_settings import GripperSettings, RobotSettings
from ros_rl.core.safety_settings import PrimitiveSettings, ResetSettings, SafetySettings
from ros_rl.core.settings_base import SettingsSection, Value, setting
from ros_rl.core.workspace import Workspace
from ros_rl.foresight.settings import DynamicsSettings, LookaheadSettings
from ros_rl.imitation.settings import ImitationSettings
from ros_rl.language.settings import LanguageSettings
from ros_rl.skills.settings import CloningSettings, SkillSettings

_COUNT = (0, 2**31 - 1)
_REMOVED = ("safety.shun_shadows",)  # stored settings may still name these; what they switched on is now always on
_TRAY_HEIGHT_M, _MAX_NAMED = 0.2, 16


@dataclass(frozen=True)
class PictureSettings(SettingsSection):
    """The picture of the values."""

    key: ClassVar[str] = "picture"

    masks: bool = setting(True, "Colour only the cells that the masks allow, instead of all.")
    rotations: bool = setting(False, "Show each rotation of the chosen primitive, instead of each primitive's best.")


@dataclass(frozen=True)
class RunSettings(SettingsSection):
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
    reserve_mb: int = setting(200, "No action begins with less than this free on the run's disk.", "MB", _COUNT)
    workers: int = setting(1, "Simulators that `train`, `eval` or `sweep` runs side by side.", within=(1, 256))
    ray: str = setting("", "The Ray cluster that runs them, as HOST:PORT or auto; empty for this machine.")

    def __post_init__(self) -> None:
        super().__post_init__()
        found = re.fullmatch(r"|auto|[\w.\[\]:-]+:(\d{1,5})", self.ray)
        if not found or int(found[1] or 0) > 65535:
            raise RosRlError(
                f"run.ray is '{self.ray}', but must be a running cluster's HOST:PORT, or auto. "
                "For this machine alone, --workers is enough."
            )

    @property
    def on_workers(self) -> bool:
        return self.workers > 1 or bool(self.ray)


@dataclass(frozen=True)
class SourceSettings(SettingsSection):
    """How bags and other runs are read, to be learned from."""

    key: ClassVar[str] = "source"

    paths: str = setting("", "Bags, runs or folders of them, one to a line.", separator="\n")
    rescore: bool = setting(False, "Work each reward out anew, for this task and its settings.")
    reproject: bool = setting(False, "Make each heightmap anew from a bag's frames, with these cameras' settings.")
    remap: str = setting("", "Renames a bag's topics, as FROM:=TO, one to a line.", separator="\n")


@dataclass(frozen=True)
class SimSettings(SettingsSection):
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
    light_spread: float = setting(
        0.0, "How much each trial's light varies in side, strength and tint.", within=(0.0, 1.0)
    )
    pose_error_m: float = setting(0.0, "The first camera is this far from where it is said to be.", "m", (0.0, 0.1))
    pose_error_deg: float = setting(0.0, "And is turned by this much.", "°", (0.0, 20.0))
    board: str = setting("none", "Where the calibration board is.", choices=("none", "tool", "table"))
    board_square_m: float = setting(0.025, "The edge of one of its squares.", "m", (0.01, 0.1))
    parallel_gripper: bool = setting(False, "Serve ParallelGripperCommand where `gripper.action_type` is auto.")
    scenes: str = setting(
        "", "Scene files or folders of them, one to a line, which `clear` takes in turn.", separator="\n"
    )
    blocks: str = setting(
        "", "Blocks that stand apart in place of the task's own, as 'red, blue arch'; cubes if unsaid.", separator=","
    )
    mishaps: bool = setting(False, "In each trial of `bowl`, the cube is once moved, or dropped on the way.")
    skill_failures: float = setting(0.0, "The share of a plan's skills that only open the fingers.", within=(0.0, 1.0))
    wrist_down: bool = setting(False, "The first camera is on the wrist, and looks at the table under the fingers.")
    driver_lag_s: float = setting(0.0, "On the graph, a UR gets each streamed step this late.", "s", (0.0, 1.0))
    film: str = setting("", "A GIF file in which to film the first trial.")

    def __post_init__(self) -> None:
        super().__post_init__()
        _ = self.named_blocks

    @property
    def named_blocks(self) -> list[tuple[str, str]]:
        """Each one's colour and shape."""
        entries = [words for entry in re.split(r"[,;\n]", self.blocks.lower()) if (words := entry.split())]
        named = [(color, " ".join(shape) or "cube") for color, *shape in entries]
        for color, shape in named:
            if color not in COLORS:
                raise unknown_name("colour", color, COLORS)
            if shape not in SHAPE_NAMES:
                raise unknown_name("shape", shape, SHAPE_NAMES)
        if len(named) > _MAX_NAMED:
            raise RosRlError(f"sim.blocks names {len(named)} blocks, and the limit is {_MAX_NAMED}. Name fewer.")
        return named


@dataclass(frozen=True)
class Settings:
    """All settings. A single one is named by section and field, as in `learner.discount`."""

    workspace: Workspace = field(default_factory=Workspace)
    camera: CameraSettings = field(default_factory=CameraSettings)
    camera2: SecondCamera = field(default_factory=SecondCamera)
    camera3: ThirdCamera = field(default_factory=ThirdCamera)
    camera4: FourthCamera = field(default_factory=FourthCamera)
    robot: RobotSettings = field(default_factory=RobotSettings)
    gripper: GripperSettings = field(default_factory=GripperSettings)
    primitives: PrimitiveSettings = field(default_factory=PrimitiveSettings)
    safety: SafetySettings = field(default_factory=SafetySettings)
    reset: ResetSettings = field(default_factory=ResetSettings)
    task: TaskSettings = field(default_factory=TaskSettings)
    network: NetworkSettings = field(default_factory=NetworkSettings)
    learner: LearnerSettings = field(default_factory=LearnerSettings)
    language: LanguageSettings = field(default_factory=LanguageSettings)
    imitation: ImitationSettings = field(default_factory=ImitationSettings)
    skills: SkillSettings = field(default_factory=SkillSettings)
    cloning: CloningSettings = field(default_factory=CloningSettings)
    agent: AgentSettings = field(default_factory=AgentSettings)
    dqn: DqnSettings = field(default_factory=DqnSettings)
    ppo: PpoSettings = field(default_factory=PpoSettings)
    wrappers: WrapperSettings = field(default_factory=WrapperSettings)
    lookahead: LookaheadSettings = field(default_factory=LookaheadSettings)
    dynamics: DynamicsSettings = field(default_factory=DynamicsSettings)
    picture: PictureSettings = field(default_factory=PictureSettings)
    run: RunSettings = field(default_factory=RunSettings)
    source: SourceSettings = field(default_factory=SourceSettings)
    sim: SimSettings = field(default_factory=SimSettings)

    @property
    def cameras(self) -> list[CameraConfig]:
        return [self.camera, *(each for each in (self.camera2, self.camera3, self.camera4) if each.depth_topic)]

    @property
    def tray(self) -> Workspace | None:
        """The box over `reset.tray`."""
        for edges_m in parse_boxes("reset.tray", self.reset.tray, "xy"):
            workspace = self.workspace
            top_z_m = min(workspace.z_max_m, workspace.z_min_m + _TRAY_HEIGHT_M)
            return Workspace.from_bounds(
                [*edges_m, workspace.z_min_m, top_z_m], workspace.resolution_m, workspace.frame
            )
        return None

    def region(self, tray: bool) -> Workspace:
        if not tray:
            return self.workspace
        if self.tray is None:
            raise RosRlError("This cell has no tray. Give all nodes reset.tray.")
        return self.tray

    def sections(self) -> list[SettingsSection]:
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
        for name, value in with_presets(changes, known).items():
            if name in _REMOVED:
                continue
            if name not in known:
                raise unknown_name("setting", name, known)
            section, _, key = name.partition(".")
            by_section.setdefault(section, {})[key] = value
        return replace(self, **{key: replace(getattr(self, key), **new) for key, new in by_section.items()})
