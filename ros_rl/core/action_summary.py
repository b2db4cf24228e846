"""What the metrics need of a finished action, and why it failed."""

import re
from typing import NamedTuple

from ros_rl.core.actions import Primitive
from ros_rl.core.records import Intent, Result

FORCE_LIMIT = "force limit"


class ActionSummary(NamedTuple):
    """A finished action without its heightmaps, with any operator's correction applied."""

    trial: int
    primitive: Primitive
    grasped: bool
    succeeded: bool = False
    refusal: str = ""
    slipped: bool = False
    setback: bool = False

    @classmethod
    def of(cls, intent: Intent, result: Result) -> "ActionSummary":
        """Return the summary of an action and its result."""
        outcome, score = result.outcome, result.score
        flags = outcome.grasped, score.succeeded, outcome.refusal, outcome.slipped, score.setback
        return cls(intent.trial, intent.action.primitive, *flags)

    @property
    def worked(self) -> bool:
        """Whether it counts towards a success rate: a grasp lifted an object, or another primitive was rewarded."""
        return self.grasped if self.primitive == Primitive.GRASP else self.succeeded

    @property
    def failure_cause(self) -> str:
        """Why the action failed, in words that are the same for the same cause; empty if it succeeded."""
        if self.succeeded:
            return ""
        if self.refusal:
            return FORCE_LIMIT if "the arm backed off" in self.refusal else f"refused: {refusal_reason(self.refusal)}"
        if self.primitive == Primitive.GRASP and not self.grasped:
            return "slipped" if self.slipped else "closed on nothing"
        if self.setback:
            return "undid progress"
        causes = {Primitive.GRASP: "took an unwanted object", Primitive.PLACE: "placed without progress"}
        return causes.get(self.primitive, "moved nothing")


def refusal_reason(refusal: str) -> str:
    """Return a refusal's first sentence without the numbers that vary, so that equal causes are counted together."""
    sentence = re.split(r"(?<=\.) (?=[A-Z])", refusal)[0]
    return re.sub(r"met \d+ N, over", "met a force over", re.sub(r"\([-\d., ]+\) m", "that was asked for", sentence))
