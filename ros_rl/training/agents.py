"""Training and evaluating DQN and PPO on any Gymnasium environment."""

from collections.abc import Callable
from pathlib import Path

from ros_rl.core.errors import RosRlError
from ros_rl.core.files import parse_yaml, write_atomically
from ros_rl.core.protocols import Tell
from ros_rl.core.records import Episode
from ros_rl.core.settings import Settings
from ros_rl.foresight.lookahead.model import FORMAT as LOOKAHEAD_FORMAT
from ros_rl.foresight.lookahead.model import LatentModel
from ros_rl.foresight.lookahead.planner import Planner
from ros_rl.rl.agent import Actor, Agent, Design, Env
from ros_rl.rl.dqn import Dqn
from ros_rl.rl.episodes import OnEpisode, play
from ros_rl.rl.learner import Learner
from ros_rl.rl.ppo import Ppo
from ros_rl.store.checkpoint import Snapshot
from ros_rl.store.run import AGENT, DATABASE, PREDICTOR
from ros_rl.store.run_writer import RunWriter
from ros_rl.training.environments import Environments, with_view_of
from ros_rl.training.metrics import EpisodeSummary, summarize_episodes

_RECENT = 100  # episodes, in a training's figures


def tuned(env: str, algorithm: str) -> dict[str, object]:
    """The settings that suit an environment, where any are known."""
    known = parse_yaml(Path(__file__).with_name("tuned.yaml").read_text(), "tuned.yaml").get(env, {})
    return {"agent.env": env, "agent.algorithm": algorithm, "run.actions": 50_000, **known.get(algorithm, {})}


def make_env(settings: Settings, training: bool) -> Env:
    return Environments(settings, training)()


def make_learner(
    settings: Settings, on_episode: OnEpisode, snapshot: Snapshot | None = None, envs: Environments | None = None
) -> Learner:
    kind = Dqn if settings.agent.algorithm == "dqn" else Ppo
    return kind(envs or Environments(settings, True), settings, on_episode, snapshot)


def train_agent(settings: Settings, command: str = "", tell: Tell = lambda news: None) -> EpisodeSummary:
    """Begins or resumes the run in `run.folder`, until it has `run.actions` steps. Sums up its last episodes."""
    settings, fresh = settings.updated({"run.mode": "train"}), list[Episode]()
    if not settings.run.actions:
        raise RosRlError("Training needs a number of steps to end at. Ask for 1 or more.")
    with Environments(settings, True, Path(settings.run.folder).expanduser(), tell) as envs:
        design = Agent(Design.of(envs(), settings)).design  # refused before a folder is made
        with RunWriter(settings, command) as run:
            if (path := run.folder / AGENT).exists() and Agent.load(path, settings.agent.encoder).design != design:
                raise RosRlError(
                    f"The run '{run.folder}' saw or did other things. Resume it with the settings that began it."
                )
            stored = run.snapshot_bytes()
            learner = make_learner(settings, fresh.append, Snapshot.from_bytes(stored) if stored else None, envs)
            while learner.steps < settings.run.actions:
                learner.learn(min(learner.steps + settings.agent.save_steps, settings.run.actions))
                write_atomically(path, learner.agent.to_bytes(command))
                if envs.predictor:
                    write_atomically(run.folder / PREDICTOR, envs.predictor.to_bytes(command))
                run.record_episodes(fresh)
                run.save_snapshot(learner.snapshot().to_bytes())
                run.note("learner", {"steps": learner.steps, **learner.figures})
                tell(f"{learner.steps} steps. Lately, {summarize_episodes(settings.agent.env, fresh)}")
                fresh.clear()
            return summarize_episodes(settings.agent.env, run.episodes()[-_RECENT:])


def evaluate_agent(settings: Settings, tell: OnEpisode | None = None) -> list[Episode]:
    """`run.trials` episodes of `run.policy`, which takes its best action or its best plan; or of `random`."""
    seed, path = 2 * settings.run.seed + 1, Path(settings.run.policy).expanduser()
    folder = path if (path / DATABASE).is_file() else None
    if not settings.run.trials:
        raise RosRlError("There is nothing to measure in 0 trials. Ask for 1 or more.")
    with Environments(with_view_of(folder, settings) if folder else settings, False, folder) as envs:
        (env := envs()).action_space.seed(seed)
        return play(env, _actors(env, path, settings), settings.run.trials, seed, tell)


def _actors(env: Env, path: Path, settings: Settings) -> Callable[[], Actor]:
    use = f"'{settings.agent.env}'"
    if settings.run.policy == "random":
        return lambda: lambda _: env.action_space.sample()
    if not path.exists():
        raise RosRlError(f"There is no agent '{path}'. Give --policy a run of `ros-rl train --env`, or random.")
    if LOOKAHEAD_FORMAT.holds(path / AGENT if path.is_dir() else path):
        (model := LatentModel.load(path)).blueprint.check_fits(env.observation_space, env.action_space, use)
        return Planner(model, settings.lookahead).actor
    (agent := Agent.load(path, settings.agent.encoder)).design.check_fits(env.observation_space, env.action_space, use)
    return agent.actor
