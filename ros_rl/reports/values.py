"""Value maps for logged steps. A run does not store them, so they are worked out again from its checkpoints."""

from dataclasses import replace
from pathlib import Path

from ros_rl.affordance.loading import load_policy
from ros_rl.affordance.picture import value_picture
from ros_rl.affordance.policy import AffordancePolicy
from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError
from ros_rl.core.learning_settings import NETWORKS, SHOWN, TASKS
from ros_rl.core.records import Intent
from ros_rl.core.settings import Settings
from ros_rl.store.checkpoint import Checkpoint
from ros_rl.store.run import POLICY, Run

_SECTIONS = ("workspace", "task", "learner", "picture")


class ValueMaps:
    def __init__(self, run: Run) -> None:
        self._run, self._stored = run, run.settings
        self._policy: AffordancePolicy | None = None

    def begin(self, sequence: int) -> str:
        """Takes the weights nearest to those of this action, and says which they are, or why there are none."""
        self._policy, stored = None, self._stored
        if stored["run.policy"] == SHOWN:
            return "There are no value maps, since a user chose these actions."
        if stored["task.name"] not in (*TASKS, SHOWN):  # a run's text must never choose code to import
            return "There are no value maps for a task of your own."
        try:
            known = Settings().flat()
            kept = {name: value for name, value in stored.items() if name in known and name.startswith(_SECTIONS)}
            settings = Settings().updated(
                kept | {"run.mode": "eval", "run.policy": stored["run.policy"], "learner.rescue_after": 0}
            )
            if stored["run.mode"] != "train":
                if stored["run.policy"] == "imported":
                    return "An imported run has no weights, and so no value maps."
                policy, by = load_policy(settings), f"the policy '{stored['run.policy']}', as it is now"
            else:
                checkpoint = Checkpoint.read(self._nearest(sequence))
                policy = AffordancePolicy.from_checkpoint(settings, checkpoint)
                by = f"the weights after {checkpoint.number:,} actions"
        except RosRlError as error:
            return f"There are no value maps. {error}"
        if policy.network_name in NETWORKS[2:]:
            return "There are no value maps, since this network takes a minute for each."
        self._policy = policy
        return f"Values by {by}: each primitive's best over all rotations, inside its mask."

    def picture(self, intent: Intent, step: int) -> Array | None:
        if not self._policy:
            return None
        return value_picture(self._policy.in_hindsight(replace(intent.before, step=step), intent.action))

    def _nearest(self, sequence: int) -> Path:
        run = self._run
        query = "SELECT position FROM results WHERE cell = ? AND sequence = ?"
        position, latest = run.rows(query, (run.cell, sequence))[0][0], run.latest_checkpoint()
        numbers = {
            int(path.stem): path for path in run.folder.glob("checkpoints/*.safetensors") if path.stem.isdecimal()
        }
        numbers[latest.number if latest else 0] = run.folder / POLICY
        return numbers[min(numbers, key=lambda number: abs(number - position))]
