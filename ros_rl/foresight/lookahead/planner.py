"""Scoring a menu of action sequences in the latent model, and acting on the best."""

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

_PERIODS, _SWITCHES = (2, 3), (0.2, 0.5, 0.7)


@dataclass(frozen=True, eq=False)
class LookaheadPlan:
    """With what is expected after each of its actions."""

    choices: list[int]
    rewards: list[float]
    endings: list[float]
    score: float
    expected: EpisodeData


def menu(choices: int, horizon: int) -> Array:
    """Each action held; and for each pair, one on every second or third step, or one and then the other."""
    steps = np.arange(horizon)
    patterns = [steps % period == 0 for period in _PERIODS] + [steps < round(share * horizon) for share in _SWITCHES]
    pairs = itertools.product(range(choices), repeat=2)
    return np.unique([np.where(pattern, a, b) for a, b in pairs for pattern in patterns], axis=0)


class LookaheadPlanner:
    """Plans that begin alike share those steps, so the menu is imagined as a tree."""

    def __init__(self, model: LatentModel, settings: LookaheadSettings) -> None:
        self.model, self._settings, choices = model, settings, model.blueprint.actions.choices
        self._horizon = min(settings.horizon, model.blueprint.horizon)
        self._plans, self._one_hot = menu(choices, max(self._horizon, 1)), torch.eye(choices)
        self._levels: list[tuple[Tensor, Tensor]] = []  # each node's parent, and its action
        nodes = np.zeros(len(self._plans), int)
        for depth in range(self._horizon):
            keys, nodes = np.unique(nodes * choices + self._plans[:, depth], return_inverse=True)
            self._levels.append((torch.from_numpy(keys // choices), torch.from_numpy(keys % choices)))

    @torch.inference_mode()
    def scores(self, state: Tensor) -> Tensor:
        """Of each plan: its discounted rewards while the episode lasts, and the best Q where it ends."""
        model, discount = self.model, self.model.blueprint.discount
        if not self._horizon:
            return model.values(state)[0]
        earned, weights = torch.zeros(1), torch.ones(1)
        for (parents, _), states in zip(self._levels, model.imagine_tree(state, self._levels), strict=True):
            rewards, endings = model.expected(states)
            earned, weights = earned[parents] + weights[parents] * rewards, weights[parents] * discount * (1 - endings)
        return earned * (self._settings.score == "full") + weights * model.values(states).amax(1)

    @torch.inference_mode()
    def plan(self, history: SequenceBatch) -> LookaheadPlan:
        model = self.model
        scores = self.scores(state := model.encode(history, model.taken(history))[:, 0])
        choices = self._plans[int(scores.argmax())]
        states = model.imagine(state, self._one_hot[choices][None])[0]
        rewards, endings = (each.tolist() for each in model.expected(states))
        expected = {name: each.numpy() for name, each in model.seen_in(states).items()}
        return LookaheadPlan(choices.tolist(), rewards, endings, float(scores.max()), expected)

    def actor(self, on_plan: Callable[[LookaheadPlan], None] = lambda plan: None) -> Actor:
        history, waiting = History(self.model), deque[int]()

        def act(observation: Any) -> Any:
            history.see(observation)
            if not waiting:
                on_plan(plan := self.plan(history.chain()))
                waiting.extend(plan.choices[: self._settings.commit])
            return history.take(waiting.popleft())

        return act


class History:
    """An episode's latest steps, as replay would give them."""

    def __init__(self, model: LatentModel) -> None:
        self._blueprint = model.blueprint
        self._rows = deque[EpisodeData](maxlen=model.blueprint.past + 1)

    def see(self, observation: Any) -> None:
        none = np.full(len(self._blueprint.actions.low), np.nan, np.float32)
        self._rows.append({each.name: each.read(observation) for each in self._blueprint.inputs} | {ACTION: none})

    def take(self, choice: int) -> Any:
        action = self._blueprint.actions.from_choice(choice)
        self._rows[-1][ACTION] = np.array(action, np.float32).ravel()
        return action

    def chain(self) -> SequenceBatch:
        past = self._blueprint.past
        times = np.arange(-past - 1, 0) + len(self._rows)
        signals = {name: np.array([[self._rows[at][name] for at in times.clip(0)]]) for name in self._rows[0]}
        return SequenceBatch(signals, times[None] >= 0, past)


def load_actor_factory(path: Path, env: Env, settings: Settings) -> Callable[[], Actor] | None:
    """Return what makes a planning actor for each episode, or None if the run or file holds another kind of agent."""
    if not FORMAT.holds(path / AGENT if path.is_dir() else path):
        return None
    model = LatentModel.load(path)
    model.blueprint.check_fits(env.observation_space, env.action_space, f"'{settings.agent.env}'")
    return LookaheadPlanner(model, settings.lookahead).actor
