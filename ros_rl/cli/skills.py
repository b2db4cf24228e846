"""The `skill` commands, for closed-loop skills."""

import shlex
from argparse import Namespace
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from ros_rl.cli import effects
from ros_rl.cli.console import print_progress, print_result
from ros_rl.cli.output_checks import check_model_output
from ros_rl.cli.parser import check_count, refuse_flags
from ros_rl.cli.settings import command_settings, graph_address, is_live
from ros_rl.core.errors import RosRlError
from ros_rl.core.files import back_up_file, write_atomically
from ros_rl.core.settings import Settings
from ros_rl.nodes.tools import run_tool

if TYPE_CHECKING:
    from ros_rl.skills.cloning.dataset import Dataset
    from ros_rl.skills.cloning.network import SkillNetwork

NAMES_HELP = (
    "the skill: reach, push-to-goal, push-ahead, intercept, pick, bowl, fetch, search, pick-object or push-object; "
    "with --live or --sim also approach, grip, lift, deliver, push-to-pad, park, push, grasp or place"
)
_MAX_EPISODES = 100_000
_MAX_ROUNDS = 100_000
_MAX_VIEWS = 16
_CLONING_SCOPE = "cloning.* run.seed"


def run(arguments: Namespace) -> int:
    """Evaluate a skill in simulation, or call it once on a running ROS graph.

    With --live or --sim, the exit status is 1 if the skill does not achieve its goal.
    """
    if is_live(arguments):
        return _call_on_graph(arguments)
    if arguments.goal:
        raise RosRlError("In the simulator each trial draws its own goal. Leave out --goal, or add --live or --sim.")
    scope = f"{effects.POLICY} {effects.SIMULATOR} {effects.SKILLS} lookahead.* dynamics.* run.trials"
    if arguments.folder:
        scope += f" {effects.RUN}"
    fixed = {"skills.name": arguments.name, "run.mode": "eval"}
    settings = command_settings(arguments, {"run.trials": 100, **fixed}, scope).updated(fixed)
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
            print_progress(f"trial {len(episodes) - 1}: {episodes[-1]}")
            if log:
                log.record_episodes(episodes[-1:])
    summary = summarize_episodes(arguments.name, episodes)
    print_result(arguments, asdict(summary), str(summary))
    return 0


def _call_on_graph(arguments: Namespace) -> int:
    if arguments.trials or arguments.folder or arguments.set:
        raise RosRlError("A running graph has its own settings and run. Leave out --trials, --out and --set.")
    refuse_flags(arguments, "config seed robot objects", "on a running graph, which has its own settings")

    def prepare(node: Any) -> Callable[[], dict[str, Any]]:
        from ros_rl.nodes.tools.command_client import make_skill_caller

        call = make_skill_caller(node)
        return lambda: call(arguments.name, arguments.goal, print_progress)

    result = run_tool("skill", Settings(), graph_address(arguments), prepare)
    print_result(
        arguments,
        result,
        f"{arguments.name}: {'' if result['achieved'] else 'not '}achieved, in {result['steps']} steps.",
    )
    return 0 if result["achieved"] else 1


def plan(arguments: Namespace) -> None:
    """Plan a sequence of skills from a symbolic start state to a goal."""
    from ros_rl.skills.skill_graph import FactCounts, SkillGraph

    graph = SkillGraph.read(arguments.graph)
    if not (want := FactCounts(arguments.want) or graph.goal):
        raise RosRlError("The skill graph has no `goal`. Say what is wanted, with --want.")
    calls = graph.plan(FactCounts(arguments.have), want)
    print_result(arguments, {"plan": calls}, "\n".join(calls) or "Nothing is left to do.")


def record(arguments: Namespace) -> None:
    """Record demonstrations of skills, from scripted experts in simulation or from bags."""
    from ros_rl.skills.cloning.demonstrations import FORMAT
    from ros_rl.skills.cloning.recording import record_bags, record_scripts

    if arguments.sources:
        refuse_flags(arguments, "episodes views", "with --from, which takes what the bags hold")
    scope = effects.BAG if arguments.sources else f"{effects.SIMULATOR} {effects.SKILLS}"
    settings = command_settings(arguments, {"sim.mishaps": True}, f"{scope} -task.name cloning.sees")
    check_count("--episodes", arguments.episodes, 1, _MAX_EPISODES)
    check_count("--views", arguments.views, 1, _MAX_VIEWS)
    if arguments.skill and not arguments.sources:
        raise RosRlError("--skill names what a bag shows. Give the bag with --from.")
    check_model_output(arguments, FORMAT)
    if arguments.sources:
        demos = record_bags(settings, arguments.sources, arguments.skill, print_progress)
    else:
        demos = record_scripts(settings, arguments.episodes, arguments.views, print_progress)
    back_up_file(arguments.out)
    write_atomically(arguments.out, demos.to_bytes(arguments.command))
    steps, episodes = len(demos.skill), len(set(demos.episode.tolist()))
    text = f"{arguments.out}: {steps} steps of {', '.join(demos.names)}, in {episodes} episodes."
    print_result(arguments, {"steps": steps, "episodes": episodes, "skills": demos.names}, text)


def clone(arguments: Namespace) -> None:
    """Train one policy for all the demonstrated skills, by behaviour cloning."""
    from ros_rl.skills.cloning.dataset import Dataset
    from ros_rl.skills.cloning.demonstrations import Demonstrations
    from ros_rl.skills.cloning.policy import FORMAT, BehaviorCloningPolicy
    from ros_rl.skills.cloning.training import create_skill_network, fit

    settings = command_settings(arguments, {}, _CLONING_SCOPE)
    check_model_output(arguments, FORMAT)
    cloning, seed = settings.cloning, settings.run.seed
    data = Dataset(Demonstrations.read(arguments.demonstrations), cloning, arguments.flat, seed)
    network = create_skill_network(data, cloning, seed)
    metrics = fit(network, data, cloning, seed, print_progress)
    back_up_file(arguments.out)
    write_atomically(arguments.out, BehaviorCloningPolicy(network).to_bytes(arguments.command))
    assignment = shlex.quote(f"skills.cloned={arguments.out}")
    text = f"{arguments.out}: {', '.join(data.names)}. Try it with `ros-rl skill run bowl --set {assignment}`."
    print_result(arguments, {"skills": data.names, "held_out": metrics}, text)


def locate(arguments: Namespace) -> None:
    """Measure how well depth augmentation transfers to another sensor (sim-to-real).

    It trains a regressor of the cube's position on one file, and prints its median error on the file of --test.
    """
    from ros_rl.skills.cloning.training import validate

    _, regressor, _, test = _train_regressor(arguments)
    error_cm = validate(regressor, test, held_out=False)["error_cm"]
    print_result(arguments, {"error_cm": error_cm}, f"The median error of the cube's position is {error_cm:.2f} cm.")


def search(arguments: Namespace) -> None:
    """Search for the depth augmentations that minimise the error of `ros-rl skill locate`."""
    import numpy as np

    from ros_rl.skills.cloning.search import error_after_tuning_cm, error_to_score, search

    check_count("--rounds", arguments.rounds, 1, _MAX_ROUNDS)
    settings, regressor, data, test = _train_regressor(arguments)
    errors_cm: dict[str, float] = {}

    def score(pipeline: str) -> float:
        errors_cm[pipeline] = error_after_tuning_cm(
            regressor, data, test, settings.cloning, pipeline, settings.run.seed
        )
        print_progress(f"{errors_cm[pipeline]:.2f} cm: {pipeline or 'none'}")
        return error_to_score(errors_cm[pipeline])

    best, _ = search(score, arguments.rounds, np.random.default_rng(settings.run.seed))
    assignment = shlex.quote(f"cloning.augment={best}")
    text = f"{errors_cm[best]:.2f} cm, against {errors_cm['']:.2f} with none: --set {assignment}"
    print_result(arguments, {"augment": best, "error_cm": errors_cm[best], "plain_error_cm": errors_cm[""]}, text)


def _train_regressor(arguments: Namespace) -> "tuple[Settings, SkillNetwork, Dataset, Dataset]":
    """Train a regressor of the cube's position, and return the settings, it, and the training and test data."""
    from ros_rl.skills.cloning.dataset import Dataset
    from ros_rl.skills.cloning.demonstrations import Demonstrations
    from ros_rl.skills.cloning.training import create_skill_network, fit

    settings = command_settings(
        arguments, {"cloning.updates": 1000}, f"{_CLONING_SCOPE} -cloning.sees -cloning.held_out"
    )
    settings = settings.updated({"cloning.sees": "depth", "cloning.held_out": 0})
    cloning, seed = settings.cloning, settings.run.seed
    data, test = (Dataset(Demonstrations.read(path), cloning) for path in (arguments.demonstrations, arguments.test))
    if not (data.demonstrations.located.all() and test.demonstrations.located.all() and data.names == test.names):
        raise RosRlError("Both files must show the same skills, and say where the cube is. See docs/formats.md.")
    regressor = create_skill_network(data, cloning, seed)
    fit(regressor, data, cloning, seed, print_progress, learn_actions=False)
    return settings, regressor, data, test
