"""Commands on closed-loop skills."""

import shlex
from argparse import Namespace
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from ros_rl.cli import effects
from ros_rl.cli.output import progress, show
from ros_rl.cli.outputs import check_model_output
from ros_rl.cli.parser import refuse_flags
from ros_rl.cli.settings import address_of, is_live, settings_of
from ros_rl.core.errors import RosRlError
from ros_rl.core.files import keep_a_copy, write_atomically
from ros_rl.core.settings import Settings
from ros_rl.nodes.tools import run_tool

if TYPE_CHECKING:
    from ros_rl.skills.cloning.dataset import Dataset
    from ros_rl.skills.cloning.network import SkillNetwork

NAMES = (
    "reach, push-to-goal, push-ahead, intercept, pick, bowl, fetch or search; on a live graph also approach, grip, "
    "lift, deliver, push-to-pad, park, push, grasp or place"
)
_MOST = 100_000
_MAX_VIEWS = 16
_CLONING = "cloning.* run.seed"


def run(arguments: Namespace) -> int:
    """measure a skill in the simulator, or call one on a live graph"""
    if is_live(arguments):
        return _call(arguments)
    if arguments.goal:
        raise RosRlError("In the simulator each trial draws its own goal. Leave out --goal, or add --live or --sim.")
    scope = f"{effects.POLICY} {effects.SIMULATOR} {effects.SKILLS} lookahead.* dynamics.* run.trials"
    own = {"skills.name": arguments.name, "run.mode": "eval"}
    settings = settings_of(
        arguments, {"run.trials": 100, **own}, scope + f" {effects.RUN}" * bool(arguments.folder)
    ).updated(own)
    if not settings.run.trials:
        raise RosRlError("There is nothing to measure in 0 trials. Ask for 1 or more.")

    from ros_rl.skills.evaluation import SimulatedTrials
    from ros_rl.store.run_writer import RunWriter
    from ros_rl.training.metrics import summarize_episodes

    trials = SimulatedTrials(settings)
    with ExitStack() as stack:
        log = stack.enter_context(RunWriter(settings, arguments.command)) if arguments.folder else None
        episodes = log.episodes() if log else []
        while len(episodes) < settings.run.trials:
            episodes.append(trials.run(len(episodes)))
            progress(f"trial {len(episodes) - 1}: {episodes[-1]}")
            if log:
                log.record_episodes(episodes[-1:])
    summary = summarize_episodes(arguments.name, episodes)
    show(arguments, asdict(summary), str(summary))
    return 0


def _call(arguments: Namespace) -> int:
    if arguments.trials or arguments.folder or arguments.set:
        raise RosRlError("A live graph has its own settings and run. Leave out --trials, --out and --set.")
    refuse_flags(arguments, "config seed robot", "on a live graph, which has its own settings")

    def prepare(node: Any) -> Callable[[], dict[str, Any]]:
        from ros_rl.nodes.tools.command_client import skill_caller

        call = skill_caller(node)
        return lambda: call(arguments.name, arguments.goal, progress)

    done = run_tool("skill", Settings(), address_of(arguments), prepare)
    show(arguments, done, f"{arguments.name}: {'' if done['achieved'] else 'not '}achieved, in {done['steps']} steps.")
    return 0 if done["achieved"] else 1


def plan(arguments: Namespace) -> None:
    """print the skills that lead from some facts to others"""
    from ros_rl.skills.planner import Facts, SkillGraph

    graph = SkillGraph.read(arguments.graph)
    if not (want := Facts(arguments.want) or graph.goal):
        raise RosRlError("The skill graph has no `goal`. Say what is wanted, with --want.")
    calls = graph.plan(Facts(arguments.have), want)
    show(arguments, {"plan": calls}, "\n".join(calls) or "Nothing is left to do.")


def record(arguments: Namespace) -> None:
    """make demonstrations of skills, by scripts in the simulator or from bags"""
    from ros_rl.skills.cloning.demonstrations import FORMAT
    from ros_rl.skills.cloning.recording import record_bags, record_scripts

    if arguments.sources:
        refuse_flags(arguments, "episodes views", "with --from, which takes what the bags hold")
    scope = effects.BAG if arguments.sources else f"{effects.SIMULATOR} {effects.SKILLS}"
    settings = settings_of(arguments, {"sim.mishaps": True}, f"{scope} -task.name cloning.sees")
    if not (1 <= arguments.episodes <= _MOST and 1 <= arguments.views <= _MAX_VIEWS):
        raise RosRlError(f"Ask for 1 to {_MOST:,} episodes, and 1 to {_MAX_VIEWS} views.")
    if arguments.skill and not arguments.sources:
        raise RosRlError("--skill names what a bag shows. Give the bag with --from.")
    check_model_output(arguments, FORMAT)
    if arguments.sources:
        shown = record_bags(settings, arguments.sources, arguments.skill, progress)
    else:
        shown = record_scripts(settings, arguments.episodes, arguments.views, progress)
    keep_a_copy(arguments.out)
    write_atomically(arguments.out, shown.to_bytes(arguments.command))
    steps, episodes = len(shown.skill), len(set(shown.episode.tolist()))
    text = f"{arguments.out}: {steps} steps of {', '.join(shown.names)}, in {episodes} episodes."
    show(arguments, {"steps": steps, "episodes": episodes, "skills": shown.names}, text)


def clone(arguments: Namespace) -> None:
    """train one network for all the skills of some demonstrations"""
    from ros_rl.skills.cloning.dataset import Dataset
    from ros_rl.skills.cloning.demonstrations import Demonstrations
    from ros_rl.skills.cloning.policy import FORMAT, BehaviorCloningPolicy
    from ros_rl.skills.cloning.training import fit, untrained

    settings = settings_of(arguments, {}, _CLONING)
    check_model_output(arguments, FORMAT)
    cloning, seed = settings.cloning, settings.run.seed
    data = Dataset(Demonstrations.read(arguments.demonstrations), cloning, arguments.flat, seed)
    figures = fit(network := untrained(data, cloning, seed), data, cloning, seed, progress)
    keep_a_copy(arguments.out)
    write_atomically(arguments.out, BehaviorCloningPolicy(network).to_bytes(arguments.command))
    use = shlex.quote(f"skills.cloned={arguments.out}")
    text = f"{arguments.out}: {', '.join(data.names)}. Try it with `ros-rl skill run bowl --set {use}`."
    show(arguments, {"skills": data.names, "held_out": figures}, text)


def locate(arguments: Namespace) -> None:
    """train a regressor of the cube's place, and give its error on another sensor"""
    from ros_rl.skills.cloning.training import validate

    _, regressor, _, test = _regressor(arguments)
    error_cm = validate(regressor, test, held_out=False)["error_cm"]
    show(arguments, {"error_cm": error_cm}, f"The cube's median error is {error_cm:.2f} cm.")


def search(arguments: Namespace) -> None:
    """search for the depth augmentations with which that regressor errs least"""
    import numpy as np

    from ros_rl.skills.cloning.search import error_after_tuning_cm, score_of, search

    if not 1 <= arguments.rounds <= _MOST:
        raise RosRlError(f"Ask for 1 to {_MOST:,} rounds.")
    settings, regressor, data, test = _regressor(arguments)
    errors_cm: dict[str, float] = {}

    def score(pipeline: str) -> float:
        errors_cm[pipeline] = error_after_tuning_cm(
            regressor, data, test, settings.cloning, pipeline, settings.run.seed
        )
        progress(f"{errors_cm[pipeline]:.2f} cm: {pipeline or 'none'}")
        return score_of(errors_cm[pipeline])

    best, _ = search(score, arguments.rounds, np.random.default_rng(settings.run.seed))
    use = shlex.quote(f"cloning.augment={best}")
    text = f"{errors_cm[best]:.2f} cm, against {errors_cm['']:.2f} with none: --set {use}"
    show(arguments, {"augment": best, "error_cm": errors_cm[best], "plain_error_cm": errors_cm[""]}, text)


def _regressor(arguments: Namespace) -> "tuple[Settings, SkillNetwork, Dataset, Dataset]":
    from ros_rl.skills.cloning.dataset import Dataset
    from ros_rl.skills.cloning.demonstrations import Demonstrations
    from ros_rl.skills.cloning.training import fit, untrained

    settings = settings_of(arguments, {"cloning.updates": 1000}, f"{_CLONING} -cloning.sees -cloning.held_out").updated(
        {"cloning.sees": "depth", "cloning.held_out": 0}
    )
    cloning, seed = settings.cloning, settings.run.seed
    data, test = (Dataset(Demonstrations.read(path), cloning) for path in (arguments.demonstrations, arguments.test))
    if not (data.shown.located.all() and test.shown.located.all() and data.names == test.names):
        raise RosRlError("Both files must show the same skills, and say where the cube is. See docs/formats.md.")
    fit(regressor := untrained(data, cloning, seed), data, cloning, seed, progress, acts=False)
    return settings, regressor, data, test
