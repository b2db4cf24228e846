"""Training and evaluating DQN and PPO on any Gymnasium environment."""

from collections.abc import Callable
from pathlib import Path

from ros_rl.core.errors import RosRlError
from ros_rl.core.files import parse_yaml, write_atomically
from ros_rl.core.plugins import plugin
from ros_rl.core.protocols import ProgressCallback
from ros_rl.core.records import Episode
from ros_rl.core.settings import Settings
from ros_rl.learning.agent import Actor, Agent, AgentConfig, Env
from ros_rl.learning.dqn import Dqn
from ros_rl.learning.learner import AgentLearner
from ros_rl.learning.ppo import Ppo
from ros_rl.learning.rollouts import OnEpisode, play
from ros_rl.store.checkpoint import Snapshot
from ros_rl.store.run import DATABASE, PREDICTOR
from ros_rl.training.environments import Environments, with_view_of
from ros_rl.training.metrics import EpisodeSummary, summarize_episodes
from ros_rl.training.session import TrainingSession

_RECENT = 100  # episodes, in a training's figures


def tuned(env: str, algorithm: str) -> dict[str, object]:
    """The settings that suit an environment, where any are known."""
    known = parse_yaml(Path(__file__).with_name("tuned.yaml").read_text(), "tuned.yaml").get(env, {})
    return {"agent.env": env, "agent.algorithm": algorithm, "run.actions": 50_000, **known.get(algorithm, {})}


def make_env(settings: Settings, training: bool) -> Env:
    return Environments(settings, training)()


def make_learner(
    settings: Settings, on_episode: OnEpisode, snapshot: Snapshot | None = None, envs: Environments | None = None
) -> AgentLearner:
    kind = Dqn if settings.agent.algorithm == "dqn" else Ppo
    return kind(envs or Environments(settings, True), settings, on_episode, snapshot)


def train_agent(
    settings: Settings, command: str = "", on_progress: ProgressCallback = lambda news: None
) -> EpisodeSummary:
    """Begins or resumes the run in `run.folder`, until it has `run.actions` steps. Sums up its last episodes."""
    settings, fresh = settings.updated({"run.mode": "train"}), list[Episode]()
    if not settings.run.actions:
        raise RosRlError("Training needs a number of steps to end at. Ask for 1 or more.")
    with Environments(settings, True, Path(settings.run.folder).expanduser(), on_progress) as envs:
        design = Agent(AgentConfig.of(envs(), settings)).design  # refused before a folder is made
        with TrainingSession(settings, command) as run:
            snapshot = run.resume_agent(design, lambda path: Agent.load(path, settings.agent.encoder).design)
            learner = make_learner(settings, fresh.append, snapshot, envs)
            while learner.steps < settings.run.actions:
                learner.learn(min(learner.steps + settings.agent.save_steps, settings.run.actions))
                run.store_agent(learner.agent.to_bytes(command))
                if envs.imagination:
                    write_atomically(run.folder / PREDICTOR, envs.imagination.to_bytes(command))
                run.record_episodes(fresh)
                run.store_snapshot(learner.snapshot(), {"steps": learner.steps, **learner.figures})
                on_progress(f"{learner.steps} steps. Lately, {summarize_episodes(settings.agent.env, fresh)}")
                fresh.clear()
            return summarize_episodes(settings.agent.env, run.episodes()[-_RECENT:])


def evaluate_agent(settings: Settings, on_progress: OnEpisode | None = None) -> list[Episode]:
    """`run.trials` episodes of `run.policy`, which takes its best action or its best plan; or of `random`."""
    seed, path = 2 * settings.run.seed + 1, Path(settings.run.policy).expanduser()
    folder = path if (path / DATABASE).is_file() else None
    if not settings.run.trials:
        raise RosRlError("There is nothing to measure in 0 trials. Ask for 1 or more.")
    with Environments(with_view_of(folder, settings) if folder else settings, False, folder) as envs:
        (env := envs()).action_space.seed(seed)
        return play(env, _actors(env, path, settings), settings.run.trials, seed, on_progress)


def _actors(env: Env, path: Path, settings: Settings) -> Callable[[], Actor]:
    use = f"'{settings.agent.env}'"
    if settings.run.policy == "random":
        return lambda: lambda _: env.action_space.sample()
    if not path.exists():
        raise RosRlError(f"There is no agent '{path}'. Give --policy a run of `ros-rl train --env`, or random.")
    planner: Callable[[], Actor] | None = plugin("look-ahead agent")(path, env, settings)
    if planner:
        return planner
    (agent := Agent.load(path, settings.agent.encoder)).design.check_fits(env.observation_space, env.action_space, use)
    return agent.actor
