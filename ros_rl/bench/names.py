"""Objects that were named by showing each once: picking one among five, and refusing one that is not there."""

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_expit

from ros_rl.arrangement.segmentation import separate_objects, surface_of
from ros_rl.arrangement.simulation.geometry import resting, scattered
from ros_rl.arrangement.templates import Template
from ros_rl.bench.common import TEST_TRIALS, VALIDATION_SEED, Overrides, Report, at_least, measurement
from ros_rl.bench.language import language_settings
from ros_rl.bench.language_scenes import CommandWorkcell
from ros_rl.core.colors import COLORS
from ros_rl.core.protocols import ProgressCallback
from ros_rl.language.encoders import ImageEncoder
from ros_rl.language.executor import InstructionExecutor, preview
from ros_rl.language.interpreter import Interpreter
from ros_rl.language.names import NamedObjects, View, differences, embed
from ros_rl.sim.blocks import Block
from ros_rl.sim.object_sets import ObjectSet, read_object_set

_NAMES = ("widget", "gadget", "gizmo", "sprocket", "doodad")  # They say nothing about the objects.
_GAP_M = 0.025
_FITTED_OBJECTS = 160
_VIEWS = 3  # Of each of them.
_OTHERS_PER_SCENE = 2  # The prior odds against two views being of one object.


def measure_names(on_progress: ProgressCallback, retrain: bool = False, objects: str = "generated") -> Report:
    """Pick named objects of a set, with and without the image encoder. With `retrain`, fit the model's weights too."""
    details: dict[str, Any] = {"weights": fit_weights()} if retrain else {}
    for name, overrides in (("ours", {}), ("without the encoder", {"language.image_encoder": ""})):
        details[name] = pick_named({"sim.objects": objects, **overrides}, TEST_TRIALS, on_progress)
    return {
        "checks": [at_least("a named object among five is picked", details["ours"]["picked"], 0.85)],
        "measurements": [measurement("the same, without the encoder", details["without the encoder"]["picked"])],
        "details": details,
    }


def pick_named(
    overrides: Overrides, trials: int, on_progress: ProgressCallback, one_color: bool = False
) -> dict[str, Any]:
    """Show five different objects once each, lay all out anew on any of their faces, and ask for one by its name.

    Before that, the same is asked with that object left out. With `one_color`, all objects are painted alike.

    Returns:
        The fraction of trials in which it was `picked`, in which a `wrong` one was, and in which the arm would have
        moved although it was `absent`. And the counts of the `outcomes`.
    """
    settings = language_settings(overrides)
    objects, workspace = read_object_set(settings), settings.workspace
    assert objects is not None
    workcell, outcomes, absent = CommandWorkcell(settings), Counter[str](), 0
    for trial in range(trials):
        rng = np.random.default_rng([settings.run.seed, trial])
        blocks = _distinct(objects, len(_NAMES), rng)
        blocks = [replace(each, rgb=COLORS["orange"]) for each in blocks] if one_color else blocks
        named = NamedObjects()
        for name, block in zip(_NAMES, blocks, strict=True):
            named = workcell.show(named, name, resting(block, workspace, rng), rng)
        interpreter, command = Interpreter(settings, named=named), [f"pick up the {_NAMES[0]}"]
        table = scattered([[resting(each, workspace, rng)] for each in blocks], [], _GAP_M, _GAP_M, workspace, rng)
        workcell.lay_out(table[1:], rng)
        absent += not preview(settings, command, workcell.cell.observe(), interpreter).refusal
        workcell.lay_out(table, rng)
        result = InstructionExecutor(settings, workcell.cell, interpreter=interpreter).follow(command)
        held = [workcell.is_held(index) for index in range(len(blocks))]
        outcomes[outcome := "wrong" if any(held[1:]) else "picked" if held[0] else result.refusal or "dropped"] += 1
        if outcome != "picked":
            on_progress(f"trial {trial}, {outcome}: {result.text}")
    rates = {"picked": outcomes["picked"] / trials, "wrong": outcomes["wrong"] / trials, "absent": absent / trials}
    return rates | {"outcomes": dict(outcomes)}


def fit_weights() -> dict[str, list[float]]:
    """Fit the logistic model of `language.names`, with and without the encoder, to pairs of views of generated objects.

    Half of the objects share a few colours, as the things in a real set do.
    """
    settings = language_settings({"run.seed": VALIDATION_SEED})
    workcell, rng = CommandWorkcell(settings), np.random.default_rng(VALIDATION_SEED)
    views, owners = list[View](), list[int]()
    for number, block in enumerate(ObjectSet(("generated",), settings.gripper).draw(_FITTED_OBJECTS, rng)):
        block = replace(block, rgb=list(COLORS.values())[number % 8 // 2]) if number % 2 else block
        for _ in range(_VIEWS):
            workcell.lay_out(
                scattered([[resting(block, settings.workspace, rng)]], [], 0, _GAP_M, settings.workspace, rng), rng
            )
            surface = surface_of(workcell.cell.observe())
            if masks := separate_objects(surface):
                views.append(View.of(Template(surface, max(masks, key=np.count_nonzero))))
                owners.append(number)
    embeddings = embed(views, ImageEncoder(settings.language.image_encoder))
    pairs = np.triu_indices(len(views), 1)
    inputs, same = differences(views, views, embeddings @ embeddings.T)[pairs], np.equal.outer(owners, owners)[pairs]

    def loss(weights: np.ndarray) -> float:
        logits = inputs[:, : len(weights)] @ weights
        return float(-log_expit(logits[same]).mean() - _OTHERS_PER_SCENE * log_expit(-logits[~same]).mean())

    def fitted(count: int) -> list[float]:
        bounds = [(None, None), *[(None, 0)] * (count - 1)]  # No difference makes a match more likely.
        return list(minimize(loss, np.zeros(count), bounds=bounds, options={"ftol": 1e-12}).x.round(1).tolist())

    return {"with the encoder": fitted(inputs.shape[1]), "without": fitted(inputs.shape[1] - 1)}


def _distinct(objects: ObjectSet, count: int, rng: np.random.Generator) -> list[Block]:
    drawn: dict[Block, None] = {}
    while len(drawn) < min(
        count, len(objects.entries) if all(isinstance(each, Block) for each in objects.entries) else count
    ):
        drawn |= dict.fromkeys(objects.draw(1, rng))
    return list(drawn)
