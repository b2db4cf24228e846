"""Online training of the grasp network: supervised learning on the outcomes of the logged grasps."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from ros_rl.affordance.grasps.network import grasp_network, mirrored
from ros_rl.affordance.grasps.replay_buffer import GraspReplayBuffer
from ros_rl.affordance.supervised import SupervisedLearner
from ros_rl.core.learning_settings import GRASP_NETWORK
from ros_rl.core.settings import Settings
from ros_rl.store.checkpoint import Checkpoint


class GraspLearner(SupervisedLearner[GraspReplayBuffer]):
    """Trains the grasp network, from scratch or from a checkpoint."""

    learning_rate_scale = 0.15
    prior_strength = 20.0

    def __init__(self, settings: Settings, start: Checkpoint | None = None) -> None:
        network, memory = grasp_network(settings.run.seed, start), GraspReplayBuffer(settings)
        super().__init__(settings.updated({"network.name": GRASP_NETWORK}), network, memory, start)

    def _batch_loss(self, rng: np.random.Generator) -> Tensor | None:
        learner = self._settings.learner
        if not (batch := self.memory.sample(learner.batch_size, rng)):
            return None
        (patches, features), labels = map(torch.from_numpy, batch[0]), torch.from_numpy(batch[1])
        logits = self._network(mirrored(patches, rng) if learner.augment else patches, features)
        return binary_cross_entropy_with_logits(logits, labels)
