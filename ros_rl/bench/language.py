"""Language commands on the arm: free-form sentences, and stacks and rows in a given order."""

import itertools
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from ros_rl.bench.common import TEST_SEED, TEST_TRIALS, Overrides, Report, at_least, at_most, measurement
from ros_rl.bench.language_scenes import NAMED, SCENES, CommandWorkcell
from ros_rl.core.colors import COLORS
from ros_rl.core.files import parse_yaml
from ros_rl.core.protocols import ProgressCallback
from ros_rl.core.settings import Settings
from ros_rl.language.executor import InstructionExecutor
from ros_rl.language.interpreter import Interpreter
from ros_rl.language.model import LanguageModel
from ros_rl.language.names import NamedObjects
from ros_rl.language.training import FROM_SCRATCH, train_from_scratch
from ros_rl.learning.seeds import scene_seed
from ros_rl.sim.devices import simulated_cell
from ros_rl.sim.world import World
from ros_rl.tasks import make_task

COMMANDS = Path(__file__).with_name("commands.yaml")
_IDEAL_ACTIONS = 6  # Three grasps and three places build a structure of four.


def measure_language(on_progress: ProgressCallback, retrain: bool = False) -> Report:
    """Carry out the test sentences with and without the encoders, and build stacks and rows in a commanded order.

    With `retrain`, the model is trained first, in place of the bundled one.
    """
    model = train_from_scratch(Settings(), FROM_SCRATCH, on_progress) if retrain else None
    sentences = parse_yaml(COMMANDS.read_text(), "The test commands")
    details = {
        "ours": follow_sentences(sentences, {}, model, on_progress),
        "without encoders": follow_sentences(
            sentences, {"language.text_encoder": "", "language.image_encoder": ""}, model, on_progress
        ),
    }
    checks = [
        at_least("free-form commands done", details["ours"]["done"], 0.85),
        at_most("sentences with a wrong motion", details["ours"]["wrong motion"], 0.02),
    ]
    for task in ("stack", "row"):
        details[task] = build_in_order(task, {}, model, TEST_TRIALS, on_progress)
        checks.append(at_least(f"a {task} of four in the commanded order", details[task]["completion"], 0.9))
    measurements = [measurement("free-form commands done, without encoders", details["without encoders"]["done"])]
    return {"checks": checks, "measurements": measurements, "details": details}


def language_settings(overrides: Overrides) -> Settings:
    """Return the settings of the benchmarks: the test seed, and a light that varies."""
    return Settings().updated(
        {"task.name": "shown", "run.mode": "eval", "run.seed": TEST_SEED, "sim.light_spread": 1, **overrides}
    )


def follow_sentences(
    sentences: dict[str, Any], overrides: Overrides, model: LanguageModel | None, on_progress: ProgressCallback
) -> dict[str, Any]:
    """Give each sentence of a file like commands.yaml to the arm, in its own scene.

    Returns:
        The fraction of the commands that were `done`, by the true poses. The fraction of all sentences with a `wrong
        motion`: any motion for one that must be refused, moving an object that was not to move, or reporting success
        with a wrong result. And the counts of the `outcomes`.
    """
    settings = language_settings(overrides)
    workcell, rng = CommandWorkcell(settings), np.random.default_rng(settings.run.seed)
    interpreters = {}
    for scene, objects in SCENES.items():
        named = NamedObjects()
        for name in filter(NAMED.__contains__, objects):
            named = workcell.show(named, name, NAMED[name], rng)
        interpreters[scene] = Interpreter(settings, model, named)
    outcomes = Counter[str]()
    for number, entry in enumerate([*sentences["commands"], *sentences["refusals"]]):
        workcell.lay_out_scene(entry["scene"], np.random.default_rng([settings.run.seed, number]))
        result = InstructionExecutor(settings, workcell.cell, interpreter=interpreters[entry["scene"]]).follow(
            [entry["say"]]
        )
        workcell.world.advance(1.0)
        facts = entry.get("expect", [])
        achieved = bool(facts) and all(map(workcell.holds, facts))
        if (
            (result.actions and not facts)
            or workcell.displaced() - workcell.subjects(facts)
            or not (achieved or result.refusal)
        ):
            outcome = "wrong motion"
        else:
            outcome = "done" if achieved else result.refusal if facts else "rightly refused"
        outcomes[outcome] += 1
        if outcome not in ("done", "rightly refused"):
            on_progress(f"{number}, {outcome}: '{entry['say']}' {result.text}")
    done = outcomes["done"] / max(len(sentences["commands"]), 1)
    return {"done": done, "wrong motion": outcomes["wrong motion"] / outcomes.total(), "outcomes": dict(outcomes)}


def build_in_order(
    task_name: str, overrides: Overrides, model: LanguageModel | None, trials: int, on_progress: ProgressCallback
) -> dict[str, float]:
    """Command each cube on or next to the one before, in a random order of colours. Check by the true poses."""
    settings = language_settings({"task.name": task_name, **overrides})
    world, task = World(settings), make_task(settings)
    cell = simulated_cell(world)
    relation = "on" if task_name == "stack" else "next to"
    executor = InstructionExecutor(settings, cell, interpreter=Interpreter(settings, model))
    successes = total_actions = 0
    for trial in range(trials):
        cell.reset(task.request(scene_seed("eval", settings.run.seed, trial), trial))
        colors = [name for block in world.blocks for name, rgb in COLORS.items() if rgb == block.rgb]
        result = executor.follow([f"put the {b} cube {relation} the {a} one" for a, b in itertools.pairwise(colors)])
        verdict, centres_m = cell.ground_truth(), world.block_positions_m
        ordered = (np.diff(centres_m, axis=0) @ (centres_m[-1] - centres_m[0]) > 0).all()
        success = bool(
            verdict and verdict.completed and ordered and (relation != "on" or centres_m[-1, 2] > centres_m[0, 2])
        )
        successes += success
        total_actions += result.actions
        if not success:
            on_progress(f"{task_name} {trial}: not completed in {result.actions}. {result.text}")
    return {
        "completion": successes / trials,
        "efficiency": round(_IDEAL_ACTIONS * successes / max(total_actions, 1), 3),
    }
