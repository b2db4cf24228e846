"""The records that a run logs for each action, trial and episode. Most mirror a message in msg/."""

from dataclasses import dataclass, field
from typing import Any

from ros_rl.core.actions import Action, Observation, Outcome
from ros_rl.core.arrays import Array

SAFETY_STOP = "safety stop"  # the ending of a simulated trial in which a real arm would have needed an operator
GOAL_REFUSED = "goal refused"  # the ending of a trial whose goal cannot be built from the objects on the table
EpisodeData = dict[str, Array]  # an episode's signals by name, each with one row per step; NaN for no reading


@dataclass(frozen=True)
class Intent:
    """An action as it is logged before execution. `sequence` counts one workcell's actions in a run, from 0."""

    sequence: int
    trial: int
    before: Observation
    action: Action


@dataclass(frozen=True)
class Score:
    """A task's evaluation of one action, from heightmaps and the gripper alone."""

    reward: float
    progress: float  # after the action, from 0 to 1
    succeeded: bool
    changed: bool
    setback: bool = False  # progress was undone
    finished: bool = False  # nothing is left to do; after a setback, nothing can be done


@dataclass(frozen=True)
class Result:
    """The outcome, next observation and score of the intent with the same sequence number."""

    sequence: int
    outcome: Outcome
    after: Observation
    score: Score
    discarded: bool = False  # by an operator, so that it is not learned from


@dataclass(frozen=True)
class Transition:
    """One logged action: its intent and its result."""

    intent: Intent
    result: Result
    cell: str = ""  # the workcell that acted; a log may interleave several


@dataclass(frozen=True)
class Verdict:
    """Whether a trial succeeded. Clearing tasks count lifted and lost objects.

    In a completed trial of `arrange`, `lifted` is the number of objects that had to be moved.
    """

    completed: bool
    lifted: int = 0
    lost: int = 0


@dataclass(frozen=True)
class Trial:
    """The summary of one trial: a scene from its reset to its end."""

    number: int
    actions: int
    ending: str  # finished, ruined, setback, stalled, limit, no action, goal refused or safety stop
    seen: Verdict  # as measured by the camera and the gripper
    truth: Verdict | None = None  # from ground-truth object poses, where they are known
    remark: str = field(default="", compare=False, metadata={"logged": False})  # what remains, or why it stopped

    @property
    def verdict(self) -> Verdict:
        """The ground-truth verdict if there is one, and otherwise the measured one."""
        return self.truth or self.seen

    def __str__(self) -> str:
        status = "completed" if self.verdict.completed else f"not completed ({self.ending})"
        if self.seen.completed and not self.verdict.completed:
            status = "not completed (the camera took it for complete)"
        remark = f". {self.remark}" if self.remark else ""
        noun = "action" if self.actions == 1 else "actions"
        return f"trial {self.number}: {status} after {self.actions} {noun}{remark}"


@dataclass(frozen=True)
class Episode:
    """The summary of one episode of a Gymnasium environment, or of one trial of a skill."""

    steps: int
    reward: float  # the return: the sum over all steps
    success: bool | None = None  # None if the environment does not define success
    terms: dict[str, float] = field(default_factory=dict)  # the reward's terms, by name
    paths_m: dict[str, list[list[float]]] = field(default_factory=dict)  # (x, y) paths of the TCP, cube and goal
    data: EpisodeData = field(default_factory=dict, compare=False, repr=False)  # per-step signals, if recorded

    def __str__(self) -> str:
        status = "" if self.success is None else ", completed" if self.success else ", not completed"
        return f"{self.steps} steps, return {self.reward:.4g}{status}"


@dataclass(frozen=True)
class Surprise:
    """The prediction error of a heightmap after an action, at the patch where it is largest."""

    error_m: float
    x_m: float
    y_m: float
    alarm: bool

    def __str__(self) -> str:
        return (
            f"The table is {self.error_m * 1000:.0f} mm off what was expected, at ({self.x_m:.3f}, {self.y_m:.3f}) m."
        )


@dataclass(frozen=True)
class Correction:
    """An operator's relabelling of the action with this sequence number."""

    sequence: int
    verdict: str  # success, failure or discard


# The field that holds each kind of record, in an Entry and in a request to the logger.
ENTRY_FIELDS: dict[type, str] = {Intent: "intent", Result: "result", Trial: "trial", Correction: "correction"}


@dataclass(frozen=True)
class Entry:
    """One entry of a run's log, as a bag holds it. Exactly one of the four records is set."""

    run: str
    cell: str
    intent: Intent | None = None
    result: Result | None = None
    trial: Trial | None = None
    correction: Correction | None = None

    @classmethod
    def of(cls, run: str, cell: str, item: Intent | Result | Trial | Correction) -> "Entry":
        """Return the entry that holds `item` in the field for its type."""
        field_values: dict[str, Any] = {ENTRY_FIELDS[type(item)]: item}
        return cls(run, cell, **field_values)


@dataclass(frozen=True)
class RunCursor:
    """How far one workcell has come in a run, and so where it resumes."""

    next_sequence: int = 0
    next_trial: int = 0
    finished_actions: int = 0
    finished_trials: int = 0


@dataclass(frozen=True)
class CommandResult:
    """The reply to a natural-language command."""

    text: str
    refusal: str = ""  # empty if all was done; or not understood, absent, ambiguous, no room, holding or failed
    steps_done: int = 0
    actions: int = 0


@dataclass(frozen=True)
class SceneRequest:
    """The scene that a reset should set up."""

    task: str  # the built-in task whose scene is wanted
    objects: int
    seed: int
    trial: int = 0  # selects a scene from a list of scene files, cyclically
    packing: str = ""  # for `clear`: empty for a heap, or tight, or sealed
