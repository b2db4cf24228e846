"""Q-value maps for logged steps. A run does not store them, so they are recomputed from its checkpoints."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from ros_rl.affordance.loading import load_policy, policy_of
from ros_rl.affordance.picture import value_picture
from ros_rl.affordance.policy import AffordancePolicy
from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError
from ros_rl.core.learning_settings import FREEFORM_TASK
from ros_rl.core.records import Intent
from ros_rl.core.settings import Settings
from ros_rl.core.user_classes import is_class_name
from ros_rl.store.checkpoint import Checkpoint
from ros_rl.store.run import POLICY, Run

_POLICY_SECTIONS = (
    "workspace",
    "task",
    "learner",
    "picture",
    "gripper",
    "tote",
    "network.name",
)  # The run's settings that affect the maps.
_SLOW_NETWORKS = ("efficientnet", "densenet")  # These rotate their input, and take a minute for each map.


class ValueMaps:
    """Draws the Q-value maps of a run's logged actions. Call `load_for_action` before `render`."""

    def __init__(self, run: Run, own_classes: Collection[str] = ()) -> None:
        """`own_classes` are those that the user has named. Text in a run must never choose code to import."""
        self._own_classes = own_classes
        self._run = run
        self._stored_settings = run.settings
        self._policy: AffordancePolicy | None = None

    def load_for_action(self, sequence: int) -> str:
        """Load the weights nearest in time to the action with this sequence number.

        Returns:
            A caption that says which weights these are, or why there are no maps.
        """
        self._policy = None
        stored = self._stored_settings
        if stored["run.policy"] == FREEFORM_TASK:
            return "There are no value maps, since a user chose these actions."
        if is_class_name(stored["run.policy"]):
            return "There are no value maps for a custom policy."
        for name, flag in (("task.name", "--task"), ("network.name", "--network")):
            if is_class_name(stored.get(name)) and stored[name] not in self._own_classes:
                return f"There are no value maps for a custom class, unless you give `report {flag} {stored[name]}`."
        try:
            known = Settings().flat()
            kept = {
                name: value for name, value in stored.items() if name in known and name.startswith(_POLICY_SECTIONS)
            }
            settings = Settings().updated(
                kept | {"run.mode": "eval", "run.policy": stored["run.policy"], "learner.rescue_after": 0}
            )
            if stored["run.mode"] != "train":
                if stored["run.policy"] == "imported":
                    return "An imported run has no weights, and so no value maps."
                policy, description = load_policy(settings), f"the policy '{stored['run.policy']}', as it is now"
            else:
                checkpoint = Checkpoint.read(self._nearest_checkpoint(sequence))
                policy = policy_of(settings, checkpoint)
                description = f"the weights after {checkpoint.number:,} actions"
        except RosRlError as error:
            return f"There are no value maps. {error}"
        if policy.network_name in _SLOW_NETWORKS:
            return "There are no value maps, since this network takes a minute for each."
        self._policy = policy
        return f"Values by {description}: each primitive's best over all rotations, inside its mask."

    def render(self, intent: Intent, step: int) -> Array | None:
        """Return an RGB image of the maps for an action, the `step`th of its trial; None if no weights are loaded."""
        if not self._policy:
            return None
        return value_picture(self._policy.decision_for(replace(intent.before, step=step), intent.action))

    def _nearest_checkpoint(self, sequence: int) -> Path:
        run = self._run
        query = "SELECT position FROM results WHERE cell = ? AND sequence = ?"
        position, latest = run.rows(query, (run.cell, sequence))[0][0], run.latest_checkpoint()
        paths = {int(path.stem): path for path in run.folder.glob("checkpoints/*.safetensors") if path.stem.isdecimal()}
        paths[latest.number if latest else 0] = run.folder / POLICY
        return paths[min(paths, key=lambda number: abs(number - position))]
