"""Logging an environment's steps, and teaching a look-ahead planner from them."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from ros_rl.core.errors import RosRlError
from ros_rl.core.protocols import ProgressCallback
from ros_rl.core.records import Episode, EpisodeData
from ros_rl.core.settings import Settings
from ros_rl.foresight.episode_sources import episodes_in
from ros_rl.foresight.lookahead.explorer import explorer
from ros_rl.foresight.lookahead.learner import LookaheadLearner, check_track, reward_errors
from ros_rl.foresight.lookahead.model import LatentModel, LatentModelConfig
from ros_rl.learning.agent import Actor, Env
from ros_rl.learning.rollouts import play, training_seed
from ros_rl.training.environments import Environments
from ros_rl.training.metrics import EpisodeSummary, summarize_episodes
from ros_rl.training.session import TrainingSession

_RECENT, _SAVE_UPDATES = 100, 1000


def train_lookahead(
    settings: Settings,
    sources: Sequence[Path] = (),
    command: str = "",
    on_progress: ProgressCallback = lambda news: None,
) -> EpisodeSummary:
    """Begins or resumes a run, until it has `run.actions` steps of its own and `lookahead.updates` updates.

    Where Q chooses the steps, acting and learning take turns. A script's are all logged first.
    """
    settings = settings.updated({"run.mode": "train", "agent.log_steps": True})
    own, wanted = settings.lookahead, settings.run.actions
    if settings.wrappers.imagine:
        raise RosRlError("The planner imagines by itself. Leave out wrappers.imagine, or use PPO.")
    blueprint = LatentModelConfig.of(env := Environments(settings, True)(), settings)
    script, mover = (getattr(env.unwrapped, name, None) for name in ("script", "move_signals"))
    if own.teacher == "script" and not script:
        raise RosRlError(f"'{blueprint.env}' has no script. Set lookahead.teacher to q.")
    learner, taken = (
        LookaheadLearner(blueprint, settings, mover),
        list(_checked(sources, settings, blueprint, on_progress)),
    )
    with TrainingSession(settings, command) as run:
        if snapshot := run.resume_agent(blueprint, lambda path: LatentModel.load(path).blueprint):
            learner = LookaheadLearner(blueprint, settings, mover, snapshot)
        run.record_tracks(taken)
        steps = sum(each.steps for each in run.episodes())
        while True:
            learner.add(run.tracks(learner.episodes))
            done = min(steps / wanted, 1.0) if wanted else 1.0
            due = math.floor(own.updates * (done if own.teacher == "q" else done // 1))
            if learner.updates < due:
                if not learner.episodes:
                    raise RosRlError("There are no steps to learn from. Ask for --actions, or name logs with --from.")
                learner.learn(min(learner.updates + _SAVE_UPDATES, due))
                run.store_agent(learner.model.to_bytes(command))
                errors = reward_errors(learner.model, learner.held_out)
                run.store_snapshot(learner.snapshot(), {"updates": learner.updates, "reward_errors": errors})
                on_progress(
                    f"{learner.updates} updates. Held-out errors of the rewards ahead: {np.round(errors, 3).tolist()}"
                )
            elif steps < wanted:
                episodes = _collected(env, learner.model, script if own.teacher == "script" else None, steps, settings)
                run.record_episodes(episodes)
                steps += sum(each.steps for each in episodes)
                on_progress(f"{steps} steps. Lately, {summarize_episodes(blueprint.env, episodes)}")
            else:
                return summarize_episodes(blueprint.env, run.episodes()[-_RECENT:])


def _checked(
    sources: Sequence[Path], settings: Settings, blueprint: LatentModelConfig, on_progress: ProgressCallback
) -> Iterator[EpisodeData]:
    for path in sources:
        for track in episodes_in([path], settings, on_progress):
            check_track(track, blueprint, f"'{path}'")
            yield track


def _collected(env: Env, model: LatentModel, script: Actor | None, steps: int, settings: Settings) -> list[Episode]:
    """Whole episodes. With a script, each has its own share of noise, from none to nothing else."""
    own, wanted, rng = settings.lookahead, settings.run.actions, np.random.default_rng([settings.run.seed, steps])
    epsilon = float(np.interp(steps, [0, wanted / 2], [own.first_epsilon, own.epsilon]))

    def new_actor() -> Actor:
        return explorer(model, script, rng.random() if script else epsilon, own.stickiness, rng)

    return play(env, new_actor, 0, training_seed(rng), least_steps=min(settings.agent.save_steps, wanted - steps))
