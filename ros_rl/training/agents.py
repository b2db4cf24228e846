"""Training and evaluating DQN and PPO on any Gymnasium environment."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import gymnasium

from ros_rl import envs
from ros_rl.core.errors import RosRlError
from ros_rl.core.files import parse_yaml, write_atomically
from ros_rl.core.learning_settings import TASKS
from ros_rl.core.records import Episode
from ros_rl.core.settings import Settings
from ros_rl.rl.agent import Agent, Design, Env
from ros_rl.rl.dqn import Dqn
from ros_rl.rl.episodes import OnEpisode, play
from ros_rl.rl.learner import Learner
from ros_rl.rl.ppo import Ppo
from ros_rl.store.checkpoint import Snapshot
from ros_rl.store.run import AGENT
from ros_rl.store.run_writer import RunWriter
from ros_rl.training.metrics import EpisodeSummary, summarize_episodes

_RECENT = 100  # episodes, in a training's figures
_ENDLESS = 10_000  # the steps at which an episode is cut off, where the environment has no limit


def tuned(env: str, algorithm: str) -> dict[str, object]:
    """The settings that suit an environment, where any are known."""
    known = parse_yaml(Path(__file__).with_name("tuned.yaml").read_text(), "tuned.yaml").get(env, {})
    return {"agent.env": env, "agent.algorithm": algorithm, "run.actions": 50_000, **known.get(algorithm, {})}


def make_env(settings: Settings, training: bool) -> Env:
    name, options = settings.agent.env, dict[str, object]()
    if name in envs.IDS:
        options = {"settings": settings.flat() | {"run.mode": "train" if training else "eval"}}
        options |= {"draft": training} if envs.IDS.index(name) >= len(TASKS) else {}
    try:
        env = gymnasium.make(name, disable_env_checker=True, **options)  # type: ignore[arg-type]
    except (gymnasium.error.Error, ImportError, ValueError) as error:
        raise RosRlError(
            f"Cannot make the environment '{name}': {str(error).rstrip('.')}. Write another package's as MODULE:ID."
        ) from None
    return env if env.spec and env.spec.max_episode_steps else gymnasium.wrappers.TimeLimit(env, _ENDLESS)


def make_learner(settings: Settings, on_episode: OnEpisode, snapshot: Snapshot | None = None) -> Learner:
    kind = Dqn if settings.agent.algorithm == "dqn" else Ppo
    return kind(partial(make_env, settings, True), settings, on_episode, snapshot)


def train_agent(
    settings: Settings, command: str = "", tell: Callable[[str], None] = lambda news: None
) -> EpisodeSummary:
    """Begins or resumes the run in `run.folder`, until it has `run.actions` steps. Sums up its last episodes."""
    settings, fresh = settings.updated({"run.mode": "train"}), list[Episode]()
    if not settings.run.actions:
        raise RosRlError("Training needs a number of steps to end at. Ask for 1 or more.")
    design = Agent(Design.of(make_env(settings, True), settings)).design  # refused before a folder is made
    with RunWriter(settings, command) as run:
        if (path := run.folder / AGENT).exists() and Agent.load(path, settings.agent.encoder).design != design:
            raise RosRlError(
                f"The run '{run.folder}' saw or did other things. Resume it with the settings that began it."
            )
        stored = run.snapshot_bytes()
        learner = make_learner(settings, fresh.append, Snapshot.from_bytes(stored) if stored else None)
        while learner.steps < settings.run.actions:
            learner.learn(min(learner.steps + settings.agent.save_steps, settings.run.actions))
            write_atomically(path, learner.agent.to_bytes(command))
            run.record_episodes(fresh)
            run.save_snapshot(learner.snapshot().to_bytes())
            run.note("learner", {"steps": learner.steps, **learner.figures})
            tell(f"{learner.steps} steps. Lately, {summarize_episodes(settings.agent.env, fresh)}")
            fresh.clear()
        return summarize_episodes(settings.agent.env, run.episodes()[-_RECENT:])


def evaluate_agent(settings: Settings, tell: OnEpisode | None = None) -> list[Episode]:
    """`run.trials` episodes of `run.policy`, which takes its best action; or of `random`."""
    env, seed, name = make_env(settings, False), 2 * settings.run.seed + 1, settings.run.policy
    if not settings.run.trials:
        raise RosRlError("There is nothing to measure in 0 trials. Ask for 1 or more.")
    if name == "random":
        env.action_space.seed(seed)
        return play(env, lambda: lambda _: env.action_space.sample(), settings.run.trials, seed, tell)
    if not (path := Path(name).expanduser()).exists():
        raise RosRlError(f"There is no agent '{name}'. Give --policy a run of `ros-rl train --env`, or random.")
    agent = Agent.load(path, settings.agent.encoder)
    agent.check_fits(env.observation_space, env.action_space, f"'{settings.agent.env}'")
    return play(env, agent.actor, settings.run.trials, seed, tell)
