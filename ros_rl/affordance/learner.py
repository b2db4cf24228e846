"""Q-learning on crops, with Good Robot's situation removal and SPOT-Q."""

import copy
import logging

import numpy as np
import torch
from torch.nn import functional

from ros_rl.affordance.crops import random_crop
from ros_rl.affordance.grid import Index, index_of
from ros_rl.affordance.network import NAME, ValueNetwork
from ros_rl.affordance.replay import STEP_M, Experience, Replay, State
from ros_rl.affordance.schedule import annealed
from ros_rl.core.records import Transition
from ros_rl.core.settings import Settings
from ros_rl.store.checkpoint import Checkpoint
from ros_rl.tasks import make_task

_AVERAGING = 0.01  # each update's share in the weights that act
_FINAL_STEP_SHARE = 0.2
_WARM_UP_ACTIONS = 200  # trained weights would overfit a nearly empty replay at the full step size
_FORBIDDEN_SHARE = 4  # SPOT-Q adds at most one crop for this many

log = logging.getLogger(__name__)


class QLearner:
    """Trains one network, and keeps a running average of it that acts and gives the bootstrap values."""

    def __init__(self, settings: Settings, start: Checkpoint | None = None) -> None:
        self._settings, self._task = settings, make_task(settings)
        self._network = ValueNetwork.from_checkpoint(start) if start else ValueNetwork.untrained(settings.run.seed)
        self.average = copy.deepcopy(self._network)
        self._optimizer = torch.optim.AdamW(
            self._network.parameters(), weight_decay=settings.learner.weight_decay, fused=True
        )
        self._replay = Replay(settings.learner.replay_capacity)
        self._last_state: State | None = None
        self.total_actions = start.total_actions if start else 0
        self._rng = np.random.default_rng([settings.run.seed, self.total_actions])
        self.loss = 0.0
        self.zero_targets = self.dropped_updates = 0

    def learn(self, transition: Transition) -> None:
        self.remember(transition)
        self.total_actions += 1
        learner = self._settings.learner
        for state in self._replay.due_for_refresh(learner.refreshes_per_action):
            self._evaluate(state)
        warmth = min(len(self._replay) / min(self.total_actions, _WARM_UP_ACTIONS), 1.0)
        share = annealed(1.0, _FINAL_STEP_SHARE, self.total_actions, learner)
        self._optimizer.param_groups[0]["lr"] = learner.learning_rate * share * warmth
        for _ in range(learner.updates_per_action):
            self._update(self._replay.sample(learner.batch_size, self._rng))

    def remember(self, transition: Transition) -> Experience:
        """Puts a transition into replay, without an update."""
        intent, score = transition.intent, transition.result.score
        before, last = State.of(intent.before), self._last_state
        if last and last.holding == before.holding and np.array_equal(last.steps, before.steps):
            before = last
        # A setback ends the trial (situation removal), and an action that did nothing leads nowhere.
        leads_on = (score.changed or score.succeeded) and not (score.setback or score.finished)
        after = self._last_state = State.of(transition.result.after) if leads_on else None
        if after:
            self._evaluate(after)
        if before is not last:
            self._evaluate(before)
        index = index_of(intent.action, intent.before.heightmap.workspace)
        experience = Experience(before, index, score.reward, score.succeeded, after)
        self._replay.add(experience)
        return experience

    def checkpoint(self, number: int, command: str) -> Checkpoint:
        settings = self._settings
        task, resolution_m = settings.task.name, settings.workspace.resolution_m
        return Checkpoint(
            self.average.tensors(), NAME, task, resolution_m, number, self.total_actions, command, settings.flat()
        )

    def _evaluate(self, state: State) -> None:
        """One full pass, over the primitives that are possible in that state."""
        grid, primitives = state.grid, list(self._task.primitives(state.holding))
        values, masks = self.average.values(grid)[primitives], grid.contact_masks()[primitives]
        best = values.max(axis=1)
        state.value = float(best[masks].max(initial=0.0))
        at, row, column = (int(i) for i in np.unravel_index(best.argmax(), best.shape))  # masks not applied
        rotation = int(values[at, :, row, column].argmax())
        state.forbidden = None if masks[at, row, column] else Index(primitives[at], rotation, row, column)

    def _update(self, batch: list[Experience]) -> None:
        examples = [(item.before, item.index, item.target(self._settings.learner.discount)) for item in batch]
        zeros = [(item.before, item.before.forbidden, 0.0) for item in batch if item.before.forbidden]
        zeros = zeros[: len(batch) // _FORBIDDEN_SHARE]
        self.zero_targets += len(zeros)
        states, indices, targets = zip(*examples, *zeros, strict=True)
        crops, rotations = zip(
            *(random_crop(state.steps, index, self._rng) for state, index in zip(states, indices, strict=True)),
            strict=True,
        )

        crops_m = torch.from_numpy(np.stack(crops) * np.float32(STEP_M))
        values = self._network(crops_m, torch.tensor([state.top_m for state in states]))
        taken = values[range(len(states)), [int(index.primitive) for index in indices], rotations]
        loss = functional.huber_loss(taken, torch.tensor(targets))
        self._optimizer.zero_grad()
        torch.autograd.backward(loss)
        if not torch.isfinite(torch.nn.utils.clip_grad_norm_(self._network.parameters(), 1.0) + loss):
            self.dropped_updates += 1
            log.warning("An update was dropped: its loss or gradient was not finite. The last good weights stay.")
            return
        self._optimizer.step()
        self.loss += 0.01 * (loss.item() - self.loss)
        with torch.no_grad():
            for average, current in zip(self.average.parameters(), self._network.parameters(), strict=True):
                average.lerp_(current, _AVERAGING)
