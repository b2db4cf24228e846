"""The interface through which an operator pauses a run, clears disturbances and resets the scene."""

from ros_rl.core.errors import DisturbedError, TableChangedError
from ros_rl.core.records import RunCursor


class Supervisor:
    """Decides when the arm may go on. This base class is for a simulator that nobody attends."""

    def before_action(self, cursor: RunCursor) -> bool:
        """Block until the next action or trial may begin, and return whether the table may have changed meanwhile."""
        return self.wait_while_paused()

    def wait_while_paused(self) -> bool:
        """Block while the run is paused, and return whether it was."""
        return False

    def handle_disturbance(self, error: DisturbedError) -> None:
        """Block until the table may be observed again, or raise the error."""
        # A simulated table that was still moving has come to rest by now. Nobody is there to remove anything else.
        if not isinstance(error, TableChangedError):
            raise error

    def ask_operator(self, request: str) -> bool:
        """Block until an operator confirms that the request is done. Return False at once if there is no operator."""
        return False
