"""The interfaces between the parts of the system. The simulator and the ROS graph each implement them."""

from collections.abc import Callable
from typing import Protocol

from ros_rl.core.actions import Action, Observation, Outcome
from ros_rl.core.arrays import Array
from ros_rl.core.frames import Frame
from ros_rl.core.heightmap import Heightmap
from ros_rl.core.records import Intent, Result, RunCursor, SceneRequest, Trial, Verdict
from ros_rl.core.streaming import ArmState, StreamStep
from ros_rl.core.trajectory import Trajectory

ProgressCallback = Callable[[str], None]  # receives progress messages for the user
Monitor = Callable[[Array], None]  # receives the joint angles during a motion, and raises MotionError to stop it


class Arm(Protocol):
    """A position-controlled robot arm with a force estimate at the tool."""

    def joints_rad(self) -> Array:
        """Return the measured joint angles, from the base outwards."""

    def tare(self) -> None:
        """Take the current force on the tool as zero. The caller ensures that the tool is at rest in free air."""

    def force_n(self) -> float:
        """Return how far the latest force on the tool is from the tare; 0 if the arm measures none."""

    def follow(self, trajectory: Trajectory, force_limit_n: float = 0.0, monitor: Monitor | None = None) -> None:
        """Execute a trajectory, and return once the arm has arrived. `monitor` is called throughout.

        Raises:
            MotionError: The arm did not arrive.
            ContactError: The force on the tool differed from the tare by `force_limit_n`, so the arm stopped. A limit
                of 0 disables this.
        """

    def open_stream(self, force_limit_n: float) -> Callable[[Trajectory], None]:
        """Return a function that sends one closed-loop step's trajectory, replacing the rest of the previous one.

        Steps are sent one control period apart, and never run far ahead of the arm. The force limit applies as in
        `follow`, but ContactError may be raised one step late.
        """


class Gripper(Protocol):
    """A parallel-jaw gripper."""

    def gap_m(self) -> float:
        """Return the measured distance between the fingers."""

    def move(self, gap_m: float, check: Callable[[], None] | None = None) -> None:
        """Move the fingers, and return once they have settled at that gap or on an object.

        `check` is called throughout. If it raises, the fingers may go on until the next move.
        """

    def start_move(self, gap_m: float) -> Callable[[bool], bool]:
        """Begin a `move`, and return a function that tells whether it has ended, and raises its error if it failed.

        Called with True, that function waits for the end. No other move may begin until then.
        """


class Camera(Protocol):
    """A calibrated RGB-D camera."""

    def capture(self) -> Frame:
        """Return a frame that was exposed after this call began."""

    def capture_subsampled(self) -> Frame:
        """Return a frame like `capture`, which need only hold the pixels that a coarse heightmap uses."""


class Scene(Protocol):
    """The objects on the table, as a simulator or an operator controls them."""

    def reset(self, request: SceneRequest) -> int:
        """Set up a new scene, and return the number of objects in it."""

    def now_s(self) -> float:
        """Return the simulated time."""

    def settle(self) -> None:
        """Let time pass until nothing moves."""

    def wait(self, duration_s: float) -> None:
        """Let that much time pass, if anything is moving."""

    def recover(self) -> None:
        """Put an arm that was stopped back at its home position, as an operator would."""

    def goal(self) -> Heightmap:
        """Return the simulated goal of this trial of `arrange`."""

    def ground_truth(self) -> Verdict | None:
        """Return the ground-truth verdict on the trial so far, or None where it is not known."""


class Workcell(Protocol):
    """An arm with its gripper, cameras and table."""

    def reset(self, request: SceneRequest) -> int:
        """Park the arm with an empty gripper, set up a new scene, and return the number of objects in it."""

    def park(self, keep_grip: bool = False) -> bool:
        """Move the arm home, opening the gripper unless `keep_grip`. Return whether it holds an object."""

    def observe(self, tray: bool = False) -> Heightmap:
        """Return a new heightmap of the workspace, or of the tray. Raise DisturbedError if something is too tall."""

    def execute(self, action: Action, heightmap: Heightmap, drop_off: bool) -> Outcome:
        """Execute an action, given the heightmap that it was chosen on. With `drop_off`, a grasp releases again."""

    def goal(self) -> Heightmap:
        """Return the simulated goal of this trial of `arrange`."""

    def ground_truth(self) -> Verdict | None:
        """Return the ground-truth verdict on the trial so far, or None where it is not known."""


class StreamingWorkcell(Workcell, Protocol):
    """A workcell that also takes streamed velocity commands, for closed-loop skills."""

    def enter(self, tool: Array, heightmap: Heightmap | None) -> ArmState:
        """Move the TCP to `tool` (x, y, z, yaw), and accept steps from there until the next other motion."""

    def step(self, step: StreamStep) -> ArmState:
        """Apply a velocity or gripper command for one control period, and return the arm's state."""

    def observe_coarse(self, below_z_m: float, moving: bool) -> Heightmap:
        """Return a coarse heightmap of what lies below `below_z_m`. If `moving`, the newest frame is good enough."""

    def now_s(self) -> float:
        """Return the time, by the clock that stamps the coarse heightmaps."""


class Policy(Protocol):
    """A mapping from an observation to a push, grasp or place."""

    def choose(self, observation: Observation, explore: bool = False) -> Action | None:
        """Return the next action, or None when there is nothing to act on."""


class Recorder(Protocol):
    """The writer of a run's log."""

    def position(self) -> RunCursor:
        """Return how far this workcell has come in the run."""

    def record(self, entry: Intent | Result | Trial) -> None:
        """Log an entry, and return once it is durable. Recording it again changes nothing."""


class Learner(Protocol):
    """The trainer of a policy, as the trial loop sees it."""

    def catch_up(self) -> None:
        """Learn from whatever was recorded since the last call."""

    def end_trial(self) -> None:
        """Tell the learner that the current trial has ended."""
