"""The look-ahead planner, which scores candidate action sequences in the latent model and acts on the best."""

import itertools
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ros_rl.core.arrays import Array
from ros_rl.core.records import EpisodeData
from ros_rl.core.settings import Settings
from ros_rl.foresight.lookahead.model import FORMAT, LatentModel
from ros_rl.foresight.settings import LookaheadSettings
from ros_rl.learning.agent import Actor, Env
from ros_rl.learning.episode_recording import ACTION
from ros_rl.learning.sequence_buffer import SequenceBatch
from ros_rl.store.run import AGENT

_ALTERNATION_PERIODS = (2, 3)
_SWITCH_FRACTIONS = (0.2, 0.5, 0.7)  # Of the horizon.


@dataclass(frozen=True, eq=False)
class LookaheadPlan:
    """The best action sequence, and what the model predicts after each of its actions. It mirrors `msg/Plan`.

    Attributes:
        choices: Each action's index.
        rewards: Each step's expected reward.
        endings: Each step's probability of ending the episode.
        score: The sequence's score.
        expected: The predicted observations, by the names of their parts, with a row for each step.
    """

    choices: list[int]
    rewards: list[float]
    endings: list[float]
    score: float
    expected: EpisodeData


def candidate_sequences(action_count: int, horizon: int) -> Array:
    """Return the distinct action sequences that are scored, as indices (candidates, horizon) in sorted order.

    They are each action held throughout; and for each pair of actions, one on every second or third step, or first one
    and then the other. So no sequence has three different actions.
    """
    steps = np.arange(horizon)
    patterns = [steps % period == 0 for period in _ALTERNATION_PERIODS]
    patterns += [steps < round(fraction * horizon) for fraction in _SWITCH_FRACTIONS]
    pairs = itertools.product(range(action_count), repeat=2)
    return np.unique([np.where(pattern, first, second) for first, second in pairs for pattern in patterns], axis=0)


class LookaheadPlanner:
    """Plans over `candidate_sequences`. They are rolled out as a tree, so that a common prefix is computed once."""

    def __init__(self, model: LatentModel, settings: LookaheadSettings) -> None:
        self.model = model
        self._settings = settings
        self._horizon = min(settings.horizon, model.config.horizon)
        action_count = model.config.actions.choices
        self._candidates = candidate_sequences(action_count, max(self._horizon, 1))
        self._one_hot = torch.eye(action_count)
        self._levels: list[tuple[Tensor, Tensor]] = []  # For each depth: each node's parent, and its action.
        nodes = np.zeros(len(self._candidates), int)
        for depth in range(self._horizon):
            keys, nodes = np.unique(nodes * action_count + self._candidates[:, depth], return_inverse=True)
            self._levels.append((torch.from_numpy(keys // action_count), torch.from_numpy(keys % action_count)))

    @torch.inference_mode()
    def scores(self, state: Tensor) -> Tensor:
        """Return each candidate's score from a state (1, width).

        Each depth gives an estimate of the return: the discounted rewards up to it, plus the Q-value of the candidate's
        next action, or at the end of the best one. The score is their mean. The last estimate alone would do with an
        exact model, but the bias of a predicted state is often larger than the difference between two actions.
        """
        model, discount = self.model, self.model.config.discount
        q_values = model.q_values(state)
        if not self._horizon:
            return q_values[0]
        returns, estimates = torch.zeros(2, 1)
        weights = torch.ones(1)  # The discount so far, times the probability that the episode still lasts.
        for (parents, actions), states in zip(self._levels, model.imagine_tree(state, self._levels), strict=True):
            estimates = estimates[parents] + returns[parents] + weights[parents] * q_values[parents, actions]
            rewards, terminations = model.predict_outcome(states)
            returns = returns[parents] + weights[parents] * rewards
            weights = weights[parents] * discount * (1 - terminations)
            q_values = model.q_values(states)
        final_values = weights * q_values.amax(1)
        if self._settings.score == "value":
            return final_values
        return torch.as_tensor(estimates + returns + final_values) / (self._horizon + 1)

    @torch.inference_mode()
    def plan(self, history: SequenceBatch) -> LookaheadPlan:
        """Return the best plan from a batch of one sequence, such as `History.as_batch` gives."""
        model = self.model
        state = model.encode(history, model.one_hot_actions(history))[:, 0]
        scores = self.scores(state)
        best = self._candidates[int(scores.argmax())]
        states = model.imagine(state, self._one_hot[best][None])[0]
        rewards, terminations = model.predict_outcome(states)
        observations = {name: part.numpy() for name, part in model.decode(states).items()}
        return LookaheadPlan(best.tolist(), rewards.tolist(), terminations.tolist(), float(scores.max()), observations)

    def actor(self, on_plan: Callable[[LookaheadPlan], None] = lambda plan: None) -> Actor:
        """Return an actor for one episode, which replans every `lookahead.commit` steps and reports each plan."""
        history = History(self.model)
        pending = deque[int]()

        def act(observation: Any) -> Any:
            history.add_observation(observation)
            if not pending:
                plan = self.plan(history.as_batch())
                on_plan(plan)
                pending.extend(plan.choices[: self._settings.commit])
            return history.add_action(pending.popleft())

        return act


class History:
    """The latest observations and actions of a running episode, as far back as the model's encoder needs them."""

    def __init__(self, model: LatentModel) -> None:
        self._config = model.config
        self._steps = deque[EpisodeData](maxlen=model.config.past + 1)

    def add_observation(self, observation: Any) -> None:
        """Begin a new step, which has no action yet."""
        no_action = np.full(len(self._config.actions.low), np.nan, np.float32)
        self._steps.append({each.name: each.read(observation) for each in self._config.inputs} | {ACTION: no_action})

    def add_action(self, action_index: int) -> Any:
        """Record the latest step's action, and return it in the form that the environment takes."""
        action = self._config.actions.from_choice(action_index)
        self._steps[-1][ACTION] = np.array(action, np.float32).ravel()
        return action

    def as_batch(self) -> SequenceBatch:
        """Return the history as a batch of one sequence that ends now, padded as the replay buffer would pad it."""
        past = self._config.past
        times = np.arange(-past - 1, 0) + len(self._steps)
        signals = {name: np.array([[self._steps[time][name] for time in times.clip(0)]]) for name in self._steps[0]}
        return SequenceBatch(signals, times[None] >= 0, past)


def load_actor_factory(path: Path, env: Env, settings: Settings) -> Callable[[], Actor] | None:
    """Return what makes a planning actor for each episode, or None if the run or file holds another kind of agent."""
    if not FORMAT.matches(path / AGENT if path.is_dir() else path):
        return None
    model = LatentModel.load(path)
    model.config.check_fits(env.observation_space, env.action_space, f"'{settings.agent.env}'")
    return LookaheadPlanner(model, settings.lookahead).actor
