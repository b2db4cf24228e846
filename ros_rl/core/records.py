"""What is logged of each action and each trial."""

from dataclasses import dataclass, field
from typing import Any

from ros_rl.core.actions import Action, Observation, Outcome
from ros_rl.core.arrays import Array

SAFETY_STOP = "safety stop"  # the ending of a simulated trial in which a real cell would have asked for an operator
EpisodeData = dict[str, Array]  # an episode's signals, each with a row for each time; NaN where there was no reading


@dataclass(frozen=True)
class Intent:
    """An action about to be taken. Its sequence number counts a cell's actions in a run, from 0."""

    sequence: int
    trial: int
    before: Observation
    action: Action


@dataclass(frozen=True)
class Score:
    """A task's judgement of one action, from heightmaps and the gripper alone."""

    reward: float
    progress: float  # after the action, from 0 to 1
    succeeded: bool
    changed: bool
    setback: bool = False  # progress was undone
    finished: bool = False  # nothing is left to do; after a setback, nothing can be done


@dataclass(frozen=True)
class Result:
    """What came of the intent with the same sequence number."""

    sequence: int
    outcome: Outcome
    after: Observation
    score: Score
    discarded: bool = False  # by an operator, so that it is not learned from


@dataclass(frozen=True)
class Transition:
    intent: Intent
    result: Result
    cell: str = ""  # whose action it was; a log's cells may take turns


@dataclass(frozen=True)
class Verdict:
    """How a trial went. Objects are counted only where they are being cleared."""

    completed: bool
    lifted: int = 0
    lost: int = 0


@dataclass(frozen=True)
class Trial:
    number: int
    actions: int
    ending: str  # finished, ruined, setback, stalled, limit, no action or safety stop
    seen: Verdict  # by the camera and the gripper
    truth: Verdict | None = None  # by a judge who knows the true poses
    remark: str = field(default="", compare=False, metadata={"logged": False})  # what remains, or why it stopped

    @property
    def verdict(self) -> Verdict:
        return self.truth or self.seen

    def __str__(self) -> str:
        how = "completed" if self.verdict.completed else f"not completed ({self.ending})"
        remark = f". {self.remark}" if self.remark else ""
        return f"trial {self.number}: {how} after {self.actions} action{'s' * (self.actions != 1)}{remark}"


@dataclass(frozen=True)
class Episode:
    """Of an environment, or one trial of a skill."""

    steps: int
    reward: float
    success: bool | None = None  # where there is such a thing
    terms: dict[str, float] = field(default_factory=dict)  # of the reward
    paths_m: dict[str, list[list[float]]] = field(default_factory=dict)  # x and y: of the tool, the cube and the goal
    track: EpisodeData = field(default_factory=dict, compare=False, repr=False)  # its steps, if they were kept

    def __str__(self) -> str:
        how = "" if self.success is None else ", completed" if self.success else ", not completed"
        return f"{self.steps} steps, return {self.reward:.4g}{how}"


@dataclass(frozen=True)
class Surprise:
    """How far the table is from what an action was expected to leave, at the patch where that is worst."""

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
    """An operator's word on the action with this sequence number."""

    sequence: int
    verdict: str  # success, failure or discard


# The field that holds each kind of record, in an Entry and in a request to the logger.
ENTRY_FIELDS: dict[type, str] = {Intent: "intent", Result: "result", Trial: "trial", Correction: "correction"}


@dataclass(frozen=True)
class Entry:
    """One line of a run's log, as a bag holds it. It has one of the four."""

    run: str
    cell: str
    intent: Intent | None = None
    result: Result | None = None
    trial: Trial | None = None
    correction: Correction | None = None

    @classmethod
    def of(cls, run: str, cell: str, item: Intent | Result | Trial | Correction) -> "Entry":
        part: dict[str, Any] = {ENTRY_FIELDS[type(item)]: item}
        return cls(run, cell, **part)


@dataclass(frozen=True)
class RunCursor:
    """How far a cell has come in a run."""

    next_sequence: int = 0
    next_trial: int = 0
    finished_actions: int = 0
    finished_trials: int = 0


@dataclass(frozen=True)
class CommandResult:
    """To a command in words."""

    text: str
    refusal: str = ""  # empty if all was done; or not understood, absent, ambiguous, no room, holding or failed
    steps_done: int = 0
    actions: int = 0


@dataclass(frozen=True)
class SceneRequest:
    task: str  # the built-in task whose scene is wanted
    objects: int
    seed: int
    trial: int = 0  # by which a list of scenes is gone round
    packing: str = ""  # for `clear`: empty for a heap, or tight, or sealed
