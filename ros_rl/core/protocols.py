"""The seams between the parts. The simulator and the ROS graph each implement them."""

from collections.abc import Callable
from typing import Protocol

from ros_rl.core.actions import Action, Observation, Outcome
from ros_rl.core.arrays import Array
from ros_rl.core.frames import Frame
from ros_rl.core.heightmap import Heightmap
from ros_rl.core.records import Intent, Result, RunCursor, SceneRequest, Trial, Verdict
from ros_rl.core.streaming import ArmState, StreamStep
from ros_rl.core.trajectory import Trajectory

ProgressCallback = Callable[[str], None]  # hears of progress, in words for the user


class Arm(Protocol):
    def joints_rad(self) -> Array:
        """The measured angles, in chain order."""

    def tare(self) -> None:
        """Takes the present force on the tool as zero. The caller makes sure that the tool is at rest in free air."""

    def follow(self, trajectory: Trajectory, force_limit_n: float = 0.0) -> None:
        """Returns once the arm has arrived; raises MotionError if it has not.

        With a limit, it stops when the force on the tool differs from the tare by that much: ContactError.
        """

    def open_stream(self, force_limit_n: float) -> Callable[[Trajectory], None]:
        """Returns a function that sends one step's trajectory in place of the rest of the last, under the limit.

        Steps leave a period apart, and never run far ahead of the arm. ContactError may come a step late.
        """


class Gripper(Protocol):
    def gap_m(self) -> float:
        """The measured distance between the fingers."""

    def move(self, gap_m: float) -> None:
        """Returns once the fingers have settled, at that gap or on an object."""


class Camera(Protocol):
    def capture(self) -> Frame:
        """A frame taken after this call began."""

    def capture_subsampled(self) -> Frame:
        """The same, of which only the pixels of a glance are needed."""


class Scene(Protocol):
    def reset(self, request: SceneRequest) -> int:
        """Sets the table, and says how many objects are on it."""

    def settle(self) -> None:
        """Lets time pass until nothing moves."""

    def wait(self, duration_s: float) -> None:
        """Lets that much time pass, if anything moves."""

    def recover(self) -> None:
        """Puts an arm that has been stopped back at its home, as an operator would."""

    def judge(self) -> Verdict | None:
        """The truth about the trial so far, where anyone knows it."""


class Workcell(Protocol):
    """An arm, a camera and a table."""

    def reset(self, request: SceneRequest) -> int:
        """Parks the arm with an empty gripper, sets up a new scene, and says how many objects it has."""

    def park(self, keep_grip: bool = False) -> bool:
        """Sends the arm home, and says whether it holds something."""

    def observe(self, tray: bool = False) -> Heightmap:
        """Raises DisturbedError if something is too tall."""

    def execute(self, action: Action, heightmap: Heightmap, drop_off: bool) -> Outcome:
        """Acts on the heightmap that the action was chosen on. With `drop_off`, a grasp lets go again."""

    def judge(self) -> Verdict | None: ...


class StreamingWorkcell(Workcell, Protocol):
    """One in which skills can close the loop."""

    def enter(self, tool: Array, heightmap: Heightmap | None) -> ArmState:
        """Takes the tool to that x, y, z and yaw, from where it may step until the next other motion."""

    def step(self, step: StreamStep) -> ArmState: ...

    def observe_coarse(self, below_z_m: float, moving: bool) -> Heightmap:
        """While the arm is moving, the newest frame will do."""


class Policy(Protocol):
    def choose(self, observation: Observation, explore: bool = False) -> Action | None:
        """Return the next action, or None when there is nothing to act on."""


class Recorder(Protocol):
    def position(self) -> RunCursor: ...

    def record(self, entry: Intent | Result | Trial) -> None:
        """Returns once the entry is durable. Recording it again changes nothing."""


class Learner(Protocol):
    def catch_up(self) -> None:
        """Learns from whatever was recorded since the last call."""

    def end_trial(self) -> None: ...
