"""The exploration policy that collects the look-ahead planner's training data."""

from typing import Any

import numpy as np
import torch

from ros_rl.foresight.lookahead.model import LatentModel
from ros_rl.foresight.lookahead.planner import History
from ros_rl.learning.agent import Actor


def exploration_actor(
    model: LatentModel, script: Actor | None, epsilon: float, stickiness: float, rng: np.random.Generator
) -> Actor:
    """Return a sticky epsilon-greedy actor for one episode.

    Args:
        model: Gives the greedy action, by its Q-values.
        script: If given, it is followed instead of the greedy action.
        epsilon: The probability of exploring, which is drawn for each action dimension by itself.
        stickiness: The probability that an exploring dimension repeats its last value instead of taking a random one.
        rng: Draws the exploration.
    """
    actions = model.config.actions
    history = History(model)
    last = rng.integers(actions.levels)

    @torch.inference_mode()
    def act(observation: Any) -> Any:
        nonlocal last
        history.add_observation(observation)
        if script:
            greedy = int(actions.nearest_choices(np.ravel(script(observation))))
        else:
            batch = history.as_batch()
            greedy = int(model.q_values(model.encode(batch, model.one_hot_actions(batch))).argmax())
        explores, repeats = rng.random((2, len(last))) < [[epsilon], [stickiness]]
        exploratory = np.where(repeats, last, rng.integers(actions.levels))
        last = np.where(explores, exploratory, np.unravel_index(greedy, actions.levels))
        return history.add_action(int(np.ravel_multi_index(tuple(last), actions.levels)))

    return act
