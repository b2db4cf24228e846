"""The entry point for training the look-ahead planner: collecting an environment's steps, and learning from them."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from ros_rl.core.errors import RosRlError
from ros_rl.core.protocols import ProgressCallback
from ros_rl.core.records import Episode, EpisodeData
from ros_rl.core.settings import Settings
from ros_rl.foresight.episode_sources import episodes_in
from ros_rl.foresight.lookahead.exploration import exploration_actor
from ros_rl.foresight.lookahead.learner import LookaheadLearner, check_episode, reward_errors
from ros_rl.foresight.lookahead.model import LatentModel, LatentModelConfig
from ros_rl.learning.agent import Actor, Env
from ros_rl.learning.rollouts import run_episodes
from ros_rl.learning.seeds import training_seed
from ros_rl.training.environments import EnvFactory
from ros_rl.training.metrics import EpisodeSummary, summarize_episodes
from ros_rl.training.session import TrainingSession

_SUMMARY_EPISODES = 100
_UPDATES_PER_SAVE = 1000


def train_lookahead(
    settings: Settings,
    sources: Sequence[Path] = (),
    command: str = "",
    on_progress: ProgressCallback = lambda message: None,
) -> EpisodeSummary:
    """Begin or resume a run, and train until it has `run.actions` steps of its own and `lookahead.updates` updates.

    When the model's own Q-values choose the actions, collecting and learning alternate. A script's steps are all
    collected first.

    Args:
        settings: All settings. `agent.env` names the environment.
        sources: Runs and bags whose episodes are learned from too.
        command: The command line, to be stored with the run.
        on_progress: Called with progress messages.

    Returns:
        A summary of the run's latest episodes, which include exploration.
    """
    settings = settings.updated({"run.mode": "train", "agent.log_steps": True})
    lookahead, total_steps = settings.lookahead, settings.run.actions
    if settings.wrappers.imagine:
        raise RosRlError(
            f"wrappers.imagine is '{settings.wrappers.imagine}', but the look-ahead planner predicts with its own "
            "model. Leave that setting out, or use PPO."
        )
    env = EnvFactory(settings, True)()
    config = LatentModelConfig.of(env, settings)
    move_signals = getattr(env.unwrapped, "move_signals", None)
    script = None
    if lookahead.teacher == "script" and not (script := getattr(env.unwrapped, "script", None)):
        raise RosRlError(f"'{config.env}' has no script. Set lookahead.teacher to q.")
    # Both of these may raise, and so come before the run's folder is made.
    learner = LookaheadLearner(config, settings, move_signals)
    imported = list(_checked_episodes(sources, settings, config, on_progress))
    with TrainingSession(settings, command) as run:
        if snapshot := run.resume_agent(config, lambda path: LatentModel.load(path).config):
            learner = LookaheadLearner(config, settings, move_signals, snapshot)
        run.record_episode_data(imported)
        steps = sum(episode.steps for episode in run.episodes())
        while True:
            learner.add(run.episode_data(learner.episode_count))
            collected_fraction = min(steps / total_steps, 1.0) if total_steps else 1.0
            updates_due = 0 if script and collected_fraction < 1 else math.floor(lookahead.updates * collected_fraction)
            if learner.updates < updates_due:
                if not learner.episode_count:
                    raise RosRlError("There are no steps to learn from. Ask for --actions, or name logs with --from.")
                learner.learn(min(learner.updates + _UPDATES_PER_SAVE, updates_due))
                run.store_agent(learner.model.to_bytes(command))
                errors = reward_errors(learner.model, learner.validation_buffer)
                run.store_snapshot(learner.snapshot(), {"updates": learner.updates, "reward_errors": errors})
                rounded = np.round(errors, 3).tolist()
                on_progress(f"{learner.updates} updates. Held-out reward error at each step ahead: {rounded}")
            elif steps < total_steps:
                episodes = _collect_episodes(env, learner.model, script, steps, settings)
                run.record_episodes(episodes)
                steps += sum(episode.steps for episode in episodes)
                on_progress(f"{steps} steps. Lately, {summarize_episodes(config.env, episodes)}")
            else:
                return summarize_episodes(config.env, run.episodes()[-_SUMMARY_EPISODES:])


def _checked_episodes(
    sources: Sequence[Path], settings: Settings, config: LatentModelConfig, on_progress: ProgressCallback
) -> Iterator[EpisodeData]:
    for path in sources:
        for episode in episodes_in([path], settings, on_progress):
            check_episode(episode, config, f"'{path}'")
            yield episode


def _collect_episodes(
    env: Env, model: LatentModel, script: Actor | None, steps: int, settings: Settings
) -> list[Episode]:
    """Run whole episodes until the next save is due. With a script, each draws its own epsilon from 0 to 1."""
    lookahead, total_steps = settings.lookahead, settings.run.actions
    rng = np.random.default_rng([settings.run.seed, steps])
    epsilon = float(np.interp(steps, [0, total_steps / 2], [lookahead.first_epsilon, lookahead.epsilon]))

    def new_actor() -> Actor:
        return exploration_actor(model, script, rng.random() if script else epsilon, lookahead.stickiness, rng)

    return run_episodes(
        env, new_actor, 0, training_seed(rng), min_steps=min(settings.agent.save_steps, total_steps - steps)
    )
