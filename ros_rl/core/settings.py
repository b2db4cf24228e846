"""All settings, each defined once. ROS parameters, YAML keys, flags and the reference page derive from them."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import Field, dataclass, field, fields, replace
from typing import Any, ClassVar

from ros_rl.core.agent_settings import AgentSettings, DqnSettings, PpoSettings, WrapperSettings
from ros_rl.core.boxes import parse_boxes
from ros_rl.core.camera_settings import CameraConfig, CameraSettings, FourthCamera, SecondCamera, ThirdCamera
from ros_rl.core.colors import COLORS, SHAPE_NAMES
from ros_rl.core.errors import RosRlError, unknown_name_error
from ros_rl.core.learning_settings import LearnerSettings, NetworkSettings, TaskSettings
from ros_rl.core.presets import with_presets
from ros_rl.core.robot_settings import GripperSettings, RobotSettings
from ros_rl.core.safety_settings import PrimitiveSettings, ResetSettings, SafetySettings
from ros_rl.core.settings_base import SettingsSection, SettingValue, setting
from ros_rl.core.tote import ToteSettings
from ros_rl.core.workspace import Workspace
from ros_rl.foresight.settings import DynamicsSettings, LookaheadSettings
from ros_rl.imitation.settings import ImitationSettings
from ros_rl.language.settings import LanguageSettings
from ros_rl.skills.settings import CloningSettings, SkillSettings

GENERATED_OBJECTS = ("generated", "generated:thin", "generated:rounded")  # The values of sim.objects that are no paths.
_COUNT_RANGE = (0, 2**31 - 1)
# Stored settings may still name these. CHANGELOG.md says what has replaced each.
_REMOVED = (
    "safety.shun_shadows",
    "dynamics.lead_s",
    "language.on_policy",
    "language.beside_policy",
    "language.grasp_policy",
)
_TRAY_HEIGHT_M = 0.2  # of the box that is observed over the tray
_MAX_NAMED_BLOCKS = 16


@dataclass(frozen=True)
class PictureSettings(SettingsSection):
    """The visualisation of the Q-values."""

    key: ClassVar[str] = "picture"

    masks: bool = setting(True, "Colour only the pixels that the action masks allow, instead of all.")
    rotations: bool = setting(False, "Show each rotation of the chosen primitive, instead of each primitive's best.")


@dataclass(frozen=True)
class RunSettings(SettingsSection):
    """One run of trials. The limits count what the run folder already holds."""

    key: ClassVar[str] = "run"

    folder: str = setting(
        "runs/stack", "The run folder, which holds the log and checkpoints; an existing run is resumed."
    )
    mode: str = setting(
        "train",
        "train explores and learns; eval only acts; adapt acts, and learns within each trial.",
        choices=("train", "eval", "adapt"),
    )
    policy: str = setting(
        "bundled",
        "The policy: bundled[:TASK], scratch, random, heuristic, antipodal, template, a run, a checkpoint or "
        "module:Class.",
    )
    seed: int = setting(0, "Random seed of the scenes, the initial weights and exploration.", within=_COUNT_RANGE)
    actions: int = setting(0, "End after this many actions; 0 for no limit.", within=_COUNT_RANGE)
    trials: int = setting(0, "End after this many trials; 0 for no limit.", within=_COUNT_RANGE)
    cell: str = setting("cell", "The name under which this workcell's actions are logged.")
    autostart: bool = setting(False, "Begin without a call to coordinator/start.")
    timeout_s: float = setting(
        60.0,
        "How long one node waits for another, and how long a run that started by itself waits for an operator.",
        "s",
        (0.1, 3600.0),
    )
    reserve_mb: int = setting(
        200, "No action begins with less free space than this on the run's disk.", "MB", _COUNT_RANGE
    )
    workers: int = setting(1, "Number of simulators that `train`, `eval` or `sweep` runs in parallel.", within=(1, 256))
    worker_timeout_s: float = setting(
        1800.0, "A worker that takes longer for one trial, or one step of PPO, counts as hung.", "s", (0.1, 10.0**6)
    )
    ray: str = setting("", "The Ray cluster that runs the workers, as HOST:PORT or auto; empty for this machine.")

    def __post_init__(self) -> None:
        super().__post_init__()
        match = re.fullmatch(r"|auto|[\w.\[\]:-]+:(\d{1,5})", self.ray)
        if not match or int(match[1] or 0) > 65535:
            raise RosRlError(
                f"run.ray is '{self.ray}', but must be a running cluster's HOST:PORT, or auto. "
                "For this machine alone, --workers is enough."
            )

    @property
    def on_workers(self) -> bool:
        """Whether trials run in worker processes instead of this one."""
        return self.workers > 1 or bool(self.ray)


@dataclass(frozen=True)
class SourceSettings(SettingsSection):
    """Offline training data: how bags and other runs are read."""

    key: ClassVar[str] = "source"

    paths: str = setting("", "Bags, runs or folders of them, one to a line.", separator="\n")
    rescore: bool = setting(False, "Recompute each reward for this task and its settings.")
    reproject: bool = setting(False, "Recompute each heightmap from a bag's frames, with these cameras' settings.")
    remap: str = setting("", "Topic remappings for bags, as FROM:=TO, one to a line.", separator="\n")


@dataclass(frozen=True)
class SimSettings(SettingsSection):
    """The simulated workcell, with its sensor noise and the domain randomisation for sim-to-real transfer."""

    key: ClassVar[str] = "sim"

    real_time: bool = setting(True, "On the ROS graph, simulate in real time instead of as fast as possible.")
    frame_rate_hz: float = setting(
        6.0, "On the ROS graph, the camera's frame rate while it has a subscriber.", "Hz", (0.1, 60.0)
    )
    camera_tilt_deg: float = setting(35.0, "The camera's angle from the vertical.", "°", (0.0, 60.0))
    camera_distance_m: float = setting(0.8, "Distance from the camera to the workspace's centre.", "m", (0.4, 2.0))
    sensor: str = setting(
        "simple",
        "The depth sensor's noise: independent in each pixel, or realistic, with correlated noise, fattened edges, "
        "flying pixels, and dropouts on grazing, dark and shiny surfaces.",
        choices=("simple", "realistic"),
    )
    depth_noise_m: float = setting(0.0015, "Standard deviation of the depth noise.", "m", (0.0, 0.05))
    missing_depth: float = setting(
        0.02, "Depth dropout: the fraction of pixels with no reading; more at edges.", within=(0.0, 0.9)
    )
    size_spread: float = setting(
        0.0, "Domain randomisation: each trial's blocks are up to this fraction larger or smaller.", within=(0.0, 0.3)
    )
    friction: float = setting(0.8, "The objects' coefficient of sliding friction.", within=(0.05, 2.0))
    friction_spread: float = setting(
        0.0,
        "Domain randomisation: each trial's friction coefficient differs from `friction` by up to this.",
        within=(0.0, 0.6),
    )
    noise_spread: float = setting(
        0.0,
        "Domain randomisation: each trial's depth noise and dropout vary by up to this fraction.",
        within=(0.0, 1.0),
    )
    camera_spread_m: float = setting(
        0.0, "Domain randomisation: each trial moves the camera up to this far on each axis.", "m", (0.0, 0.2)
    )
    light_spread: float = setting(
        0.0,
        "Domain randomisation: how much each trial's lighting varies in direction, strength and tint.",
        within=(0.0, 1.0),
    )
    pose_error_m: float = setting(0.0, "Translation error in the first camera's extrinsics.", "m", (0.0, 0.1))
    pose_error_deg: float = setting(0.0, "Rotation error in the first camera's extrinsics.", "°", (0.0, 20.0))
    pose_error_seed: int = setting(
        0, "Draws the directions of those errors at random; with 0, both are the diagonal.", within=_COUNT_RANGE
    )
    camera_pose: str = setting(
        "", "Extrinsics file that places the first camera, before those errors, so that camera.pose can differ from it."
    )
    board: str = setting("none", "Where the ChArUco calibration board is mounted.", choices=("none", "tool", "table"))
    board_square_m: float = setting(0.025, "Side length of the calibration board's squares.", "m", (0.01, 0.1))
    parallel_gripper: bool = setting(False, "Serve ParallelGripperCommand where `gripper.action_type` is auto.")
    scenes: str = setting(
        "", "Scene files or folders of them, one to a line, which the trials cycle through.", separator="\n"
    )
    objects: str = setting(
        "",
        "What `clear` and `arrange` draw their objects from, one to a line: STL, OBJ, PLY, URDF or MJCF files, "
        "folders of them, generated, generated:thin or generated:rounded. Empty for toy blocks.",
        separator="\n",
    )
    distractors: int = setting(
        0, "For `arrange`: how many generated objects that the goal does not show lie among the others.", within=(0, 8)
    )
    mesh_unit: str = setting(
        "m", "The unit of length in the STL, OBJ and PLY files of `objects`.", choices=("m", "cm", "mm", "inch")
    )
    blocks: str = setting(
        "",
        "Separate blocks that replace the task's own, as 'red, blue arch'; the default shape is a cube.",
        separator=",",
    )
    mishaps: bool = setting(
        False, "Disturbances: once in each trial of `bowl`, the cube is moved, or dropped on the way."
    )
    skill_failures: float = setting(
        0.0, "Injected failures: the fraction of a plan's skills that only open the fingers.", within=(0.0, 1.0)
    )
    wrist_down: bool = setting(False, "Mount the first camera on the wrist, looking at the table under the fingers.")
    driver_lag_s: float = setting(
        0.0, "On the ROS graph, the delay with which a simulated UR gets each streamed step.", "s", (0.0, 1.0)
    )
    film: str = setting("", "GIF file in which to record a video of the first trial.")
    view: bool = setting(False, "Serve a live 3D view to a browser on this machine.")

    def __post_init__(self) -> None:
        super().__post_init__()
        _ = self.named_blocks  # parsing validates it
        if self.friction_spread >= self.friction:
            raise RosRlError("sim.friction_spread is not below sim.friction, which could then be negative. Lower it.")

    @property
    def named_blocks(self) -> list[tuple[str, str]]:
        """The (colour, shape) of each block that `blocks` lists."""
        entries = [words for entry in re.split(r"[,;\n]", self.blocks.lower()) if (words := entry.split())]
        named = [(color, " ".join(shape) or "cube") for color, *shape in entries]
        for color, shape in named:
            if color not in COLORS:
                raise unknown_name_error("colour", color, COLORS)
            if shape not in SHAPE_NAMES:
                raise unknown_name_error("shape", shape, SHAPE_NAMES)
        if len(named) > _MAX_NAMED_BLOCKS:
            raise RosRlError(f"sim.blocks names {len(named)} blocks, and the limit is {_MAX_NAMED_BLOCKS}. Name fewer.")
        return named


@dataclass(frozen=True)
class Settings:
    """All settings. A single one is named by section and field, as in `learner.discount`."""

    workspace: Workspace = field(default_factory=Workspace)
    tote: ToteSettings = field(default_factory=ToteSettings)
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
        """The cameras in use: the first, and each other one that has a depth topic."""
        return [self.camera, *(each for each in (self.camera2, self.camera3, self.camera4) if each.depth_topic)]

    @property
    def is_bin_picking(self) -> bool:
        """Whether there is a tote, a suction cup, or simulated objects that are not blocks. Those imply `clear`."""
        return bool(self.tote.height_m or self.sim.objects or self.gripper.is_suction)

    @property
    def force_guarded(self) -> bool:
        """Whether a force limit stops the arm, so that the fingers may move slowly into unknown space."""
        return bool(self.safety.force_limit_n and self.robot.senses_force)

    @property
    def tray(self) -> Workspace | None:
        """The box over `reset.tray`, or None if there is no tray."""
        for bounds_m in parse_boxes("reset.tray", self.reset.tray, "xy"):
            workspace = self.workspace
            top_z_m = min(workspace.z_max_m, workspace.z_min_m + _TRAY_HEIGHT_M)
            return Workspace.from_bounds(
                [*bounds_m, workspace.z_min_m, top_z_m], workspace.resolution_m, workspace.frame
            )
        return None

    def region(self, tray: bool) -> Workspace:
        """Return the tray's box if `tray` is true, and otherwise the workspace."""
        if not tray:
            return self.workspace
        if self.tray is None:
            raise RosRlError("This workcell has no tray. Set reset.tray for all nodes.")
        return self.tray

    def sections(self) -> list[SettingsSection]:
        """Return the sections in the order of their definition."""
        return [getattr(self, spec.name) for spec in fields(self)]

    def entries(self) -> Iterator[tuple[str, SettingValue, Field[Any]]]:
        """Yield the dotted name, value and dataclass field of each setting."""
        for section in self.sections():
            for spec in fields(section):
                yield f"{section.key}.{spec.name}", getattr(section, spec.name), spec

    def flat(self) -> dict[str, SettingValue]:
        """Return every setting's value by its dotted name."""
        return {name: value for name, value, _ in self.entries()}

    def updated(self, changes: Mapping[str, object]) -> "Settings":
        """Return a copy with `changes`, keyed by dotted name, and with the presets of any device that they choose.

        Raises:
            RosRlError: A name is unknown, or a value is invalid.
        """
        known = self.flat()
        by_section: dict[str, dict[str, Any]] = {}
        for name, value in with_presets(changes, known).items():
            if name in _REMOVED:
                continue
            if name not in known:
                raise unknown_name_error("setting", name, known)
            section, _, key = name.partition(".")
            by_section.setdefault(section, {})[key] = value
        return replace(self, **{key: replace(getattr(self, key), **new) for key, new in by_section.items()})
