"""The one step of every loop over primitives: execute an action, observe the table, and score the change."""

from ros_rl.core.actions import Observation
from ros_rl.core.errors import DisturbedError
from ros_rl.core.protocols import Recorder, Workcell
from ros_rl.core.records import Intent, Result
from ros_rl.tasks import Task


class StepInterruptedError(DisturbedError):
    """The table was disturbed before an action had its result.

    Attributes:
        cause: The workcell's own error.
        holding: Whether the gripper has an object now.
    """

    def __init__(self, cause: DisturbedError, holding: bool) -> None:
        super().__init__(str(cause))
        self.cause, self.holding = cause, holding


def execute_step(
    cell: Workcell, task: Task, intent: Intent, recorder: Recorder | None = None, drop_off: bool = False
) -> Result:
    """Execute the intent's action, observe the table again, and score the change by the task's rule.

    The intent is recorded before the arm moves, and the result afterwards. After a StepInterruptedError, the
    intent stays in the log without a result, and is never learned from. A grasp ends at the drop-off with
    `drop_off`, and in any task that does not place.
    """
    if recorder:
        recorder.record(intent)
    before, holding = intent.before.heightmap, intent.before.holding
    try:
        outcome = cell.execute(intent.action, before, drop_off or not task.places)
        holding = outcome.holding
        after = cell.observe()
    except DisturbedError as error:
        raise StepInterruptedError(error, holding) from error
    score = task.score(before, intent.action, outcome, after)
    result = Result(intent.sequence, outcome, Observation(after, holding), score)
    if recorder:
        recorder.record(result)
    return result
