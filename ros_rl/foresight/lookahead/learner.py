"""Teaching the latent model from logged episodes."""

import copy
from collections.abc import Iterable

import numpy as np
import torch
from torch import nn

from ros_rl.core.errors import RosRlError
from ros_rl.core.records import EpisodeData
from ros_rl.core.settings import Settings
from ros_rl.foresight.lookahead.losses import Gates, Pretext, losses_of, total_of
from ros_rl.foresight.lookahead.model import LatentModel, LatentModelConfig
from ros_rl.foresight.settings import augmentations
from ros_rl.learning.augmentation import Mover, augmented
from ros_rl.learning.episode_recording import ACTION, REWARD, TERMINATED
from ros_rl.learning.optimizer import NetworkOptimizer, warmup_linear_decay
from ros_rl.learning.sequence_buffer import SequenceBatch, SequenceReplayBuffer, batches, is_held_out, layout_of
from ros_rl.learning.weights import arrays_of, seeded, tensors_of
from ros_rl.store.checkpoint import Snapshot

_MAX_NORM, _FOLLOWING, _SWAPPED, _JUDGED = 10.0, 0.02, 0.2, 4096


def check_track(track: EpisodeData, blueprint: LatentModelConfig, source: str) -> None:
    shapes = {each.name: each.image_shape if each.kind == "image" else (each.size,) for each in blueprint.inputs}
    shapes |= {ACTION: (len(blueprint.actions.low),), REWARD: (), TERMINATED: ()}
    if (found := layout_of(track)) != layout_of({name: np.zeros((0, *shape)) for name, shape in shapes.items()}):
        raise RosRlError(f"{source} holds steps of {found}, which are not those of '{blueprint.env}'. Name its logs.")


class LookaheadLearner:
    """`mover` is the environment's own, for augmentations that move the image."""

    def __init__(
        self,
        blueprint: LatentModelConfig,
        settings: Settings,
        mover: Mover | None = None,
        snapshot: Snapshot | None = None,
    ) -> None:
        self._settings, self._own, self._mover = settings, settings.lookahead, mover
        self._kinds = augmentations(self._own.augment)
        if {"turn", "spin"} & set(self._kinds) and not mover:
            raise RosRlError(
                f"'{blueprint.env}' does not say how its actions turn with its images. Leave turn and spin out of "
                "lookahead.augment, or give it `move_signals`."
            )
        self.model = LatentModel.untrained(blueprint, settings.run.seed)
        with seeded(settings.run.seed):
            self._pretext, self.target = Pretext(self.model), copy.deepcopy(self.model).requires_grad_(False)
        learned = nn.ModuleList([self.model, self._pretext])
        self._optimizer = NetworkOptimizer(learned, settings.agent.learning_rate, "agent.learning_rate", snapshot)
        self.taught, self.held_out = (
            SequenceReplayBuffer(blueprint.past, blueprint.horizon, self._own.capacity) for _ in range(2)
        )
        self.episodes, self.updates, self._lowest, self._highest = 0, 0, np.inf, -np.inf
        if snapshot:
            self.updates = snapshot.facts["updates"]
            self.target.load_state_dict(tensors_of(snapshot.part("target.")))

    def add(self, tracks: Iterable[EpisodeData]) -> None:
        for track in tracks:
            check_track(track, self.model.blueprint, "The run")
            (self.held_out if is_held_out(self.episodes, self._own.held_out) else self.taught).add(track)
            self._lowest = min(self._lowest, float(np.nanmin(track[REWARD])))
            self._highest = max(self._highest, float(np.nanmax(track[REWARD])))
            self.episodes += 1

    def learn(self, until_updates: int) -> None:
        if until_updates <= self.updates:
            return
        self._calibrate()
        seed, own = self._settings.run.seed, self._own
        for chain in batches(self._batch, seed, range(self.updates, until_updates), own.workers):
            with seeded(seed * 10**8 + self.updates):
                self._update(chain)
        self.model.eval()

    def snapshot(self) -> Snapshot:
        return Snapshot(self._optimizer.tensors() | arrays_of(self.target, "target."), {"updates": self.updates})

    def _batch(self, rng: np.random.Generator) -> SequenceBatch:
        return augmented(self.taught.sample(self._settings.agent.batch_size, rng), self._kinds, rng, self._mover)

    def _calibrate(self) -> None:
        """The inputs' scale is that of the first log. The bins cover every reward so far."""
        low, high, model = self._lowest, self._highest, self.model
        if not self.updates and model.vectors:
            values, valid = model.numbers(next(self.taught.sweep(_JUDGED, _JUDGED)))
            model.standardizer.note(
                values.where(valid, values.sum((0, 1)) / valid.sum((0, 1)).clamp(min=1)).flatten(0, 1)
            )
            self.target.load_state_dict(model.state_dict())
        model.centres[:] = torch.linspace(low, max(high, low + 1e-3), len(model.centres))

    def _update(self, chain: SequenceBatch) -> None:
        own, model, since = self._own, self.model.train(), self.updates - self._own.pretrain
        if since < 0:
            losses = self._pretext.losses(model, chain, torch.rand(len(chain.inside)) < _SWAPPED * (chain.now > 1))
        else:
            gates = Gates(since >= own.imagine_after, since >= own.joint_after, since >= own.thaw_after)
            losses = losses_of(model, self.target, chain, gates, own.trace)
        self._optimizer.minimize(total_of(losses), warmup_linear_decay(self.updates, own.updates), _MAX_NORM)
        with torch.no_grad():
            torch._foreach_lerp_(list(self.target.parameters()), list(model.parameters()), _FOLLOWING)
        self.updates += 1


@torch.inference_mode()
def reward_errors(model: LatentModel, chains: SequenceReplayBuffer) -> list[float]:
    """For each step ahead, the mean absolute error of the imagined reward, in episodes that last that long."""
    totals = torch.zeros(2, model.blueprint.horizon)
    for chain in chains.sweep(256, _JUDGED):
        taken, steps = model.taken(chain), slice(chain.now, -1)
        imagined = model.imagine(model.encode(chain, taken)[:, 0], taken[:, steps])
        rewards, valid = (each[:, steps] for each in chain.read(REWARD))
        totals += torch.stack([((model.expected(imagined)[0] - rewards).abs() * valid).sum(0), valid.sum(0)])
    return [float(error / count) for error, count in totals.T if count]
