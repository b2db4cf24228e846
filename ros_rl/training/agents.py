"""Training and evaluating DQN and PPO on any Gymnasium environment."""

from collections.abc import Callable
from pathlib import Path

from ros_rl.core.errors import RosRlError
from ros_rl.core.files import parse_yaml, write_atomically
from ros_rl.core.plugins import load_plugin
from ros_rl.core.protocols import ProgressCallback
from ros_rl.core.records import Episode
from ros_rl.core.settings import Settings
from ros_rl.learning.agent import Actor, Agent, AgentConfig, Env
from ros_rl.learning.dqn import Dqn
from ros_rl.learning.learner import AgentLearner
from ros_rl.learning.ppo import Ppo
from ros_rl.learning.rollouts import OnEpisode, run_episodes
from ros_rl.learning.seeds import split_seed
from ros_rl.store.checkpoint import Snapshot
from ros_rl.store.run import DATABASE, PREDICTOR
from ros_rl.training.environments import EnvFactory, with_observation_settings_of
from ros_rl.training.metrics import EpisodeSummary, summarize_episodes
from ros_rl.training.session import TrainingSession

_SUMMARY_EPISODES = 100  # The summary of a training run covers this many of its last episodes.
_DEFAULT_STEPS = 50_000


def tuned_defaults(env: str, algorithm: str) -> dict[str, object]:
    """Return the default settings for training an algorithm in an environment, with those that tuned.yaml lists."""
    by_algorithm = parse_yaml(Path(__file__).with_name("tuned.yaml").read_text(), "tuned.yaml").get(env, {})
    return {
        "agent.env": env,
        "agent.algorithm": algorithm,
        "run.actions": _DEFAULT_STEPS,
        **by_algorithm.get(algorithm, {}),
    }


def make_env(settings: Settings, training: bool) -> Env:
    """Make one environment `agent.env` with all its wrappers. The caller closes it."""
    return EnvFactory(settings, training)()


def make_learner(
    settings: Settings, on_episode: OnEpisode, snapshot: Snapshot | None = None, env_factory: EnvFactory | None = None
) -> AgentLearner:
    """Return the DQN or PPO learner that `agent.algorithm` names, resumed from the snapshot if there is one."""
    learner_class = Dqn if settings.agent.algorithm == "dqn" else Ppo
    return learner_class(env_factory or EnvFactory(settings, True), settings, on_episode, snapshot)


def train_agent(
    settings: Settings, command: str = "", on_progress: ProgressCallback = lambda message: None
) -> EpisodeSummary:
    """Begin or resume the run in `run.folder`, train to `run.actions` steps, and summarise its last episodes."""
    settings = settings.updated({"run.mode": "train"})
    new_episodes = list[Episode]()
    if not settings.run.actions:
        raise RosRlError("Training needs a step limit, but run.actions is 0. Ask for 1 or more.")
    with EnvFactory(settings, True, Path(settings.run.folder).expanduser(), on_progress) as env_factory:
        # Building the agent refuses a bad configuration before a folder is made for the run.
        config = Agent(AgentConfig.of(env_factory(), settings)).config
        with TrainingSession(settings, command) as run:
            snapshot = run.resume_agent(config, lambda path: Agent.load(path, settings.agent.encoder).config)
            learner = make_learner(settings, new_episodes.append, snapshot, env_factory)
            while learner.steps < settings.run.actions:
                learner.learn(min(learner.steps + settings.agent.save_steps, settings.run.actions))
                run.store_agent(learner.agent.to_bytes(command))
                if env_factory.imagination:
                    write_atomically(run.folder / PREDICTOR, env_factory.imagination.to_bytes(command))
                run.record_episodes(new_episodes)
                run.store_snapshot(learner.snapshot(), {"steps": learner.steps, **learner.metrics})
                summary = summarize_episodes(settings.agent.env, new_episodes)
                on_progress(f"{learner.steps} steps. Since the last save, {summary}")
                new_episodes.clear()
            return summarize_episodes(settings.agent.env, run.episodes()[-_SUMMARY_EPISODES:])


def evaluate_agent(settings: Settings, on_progress: OnEpisode | None = None) -> list[Episode]:
    """Run `run.trials` episodes of `run.policy`: a trained agent or planner, which acts greedily, or `random`."""
    seed = split_seed(settings.run.seed, training=False)
    path = Path(settings.run.policy).expanduser()
    folder = path if (path / DATABASE).is_file() else None
    if not settings.run.trials:
        raise RosRlError("There is nothing to measure in 0 trials. Ask for 1 or more.")
    env_settings = with_observation_settings_of(folder, settings) if folder else settings
    with EnvFactory(env_settings, False, folder) as env_factory:
        env = env_factory()
        env.action_space.seed(seed)
        return run_episodes(env, _actor_factory(env, path, settings), settings.run.trials, seed, on_progress)


def _actor_factory(env: Env, path: Path, settings: Settings) -> Callable[[], Actor]:
    if settings.run.policy == "random":
        return lambda: lambda _: env.action_space.sample()
    if not path.exists():
        raise RosRlError(f"There is no agent '{path}'. Give --policy a run of `ros-rl train --env`, or random.")
    planner: Callable[[], Actor] | None = load_plugin("look-ahead agent")(path, env, settings)
    if planner:
        return planner
    agent = Agent.load(path, settings.agent.encoder)
    agent.config.check_fits(env.observation_space, env.action_space, f"'{settings.agent.env}'")
    return agent.actor
