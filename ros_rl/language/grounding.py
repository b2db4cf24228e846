"""What a command means on this table, or why the arm must stay still."""

import math
from dataclasses import dataclass, replace

import cv2
import numpy as np
import torch

from ros_rl.affordance.grid import POOLING, pooled
from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError
from ros_rl.core.heightmap import OCCUPIED_M, Heightmap
from ros_rl.core.settings import Settings
from ros_rl.language.examples import ObjectFeatures
from ros_rl.language.model import BUNDLED, MOVED, REFERENCE, RELATION, GroundingModel, words_of
from ros_rl.language.relations import ON, RELATIONS, features_about
from ros_rl.language.segmentation import CELL_M, Segment, layers_of
from ros_rl.store.model_paths import resolve_model

MAX_CHARACTERS, MAX_THINGS = 400, 200
_SURE = 0.6  # of the sentence, and of the thing that is acted on
_RIVAL = 0.3  # a second thing with this chance makes a command ambiguous
_CLEAR_M, _INSIDE_M = 0.004, 0.008  # from a placed block to any other, and to the workspace's edge
_EXAMPLE = "Ask for one move, as in 'put the red block on the green one'."


@dataclass(frozen=True, eq=False)
class Grounding:
    """With no refusal, there is one thing of each kind, and the masks over the action grid are not empty."""

    heightmap: Heightmap
    answer: str
    refusal: str = ""  # not understood, absent, ambiguous or no room
    moved: tuple[Segment, ...] = ()
    references: tuple[Segment, ...] = ()
    others: tuple[Segment, ...] = ()
    relation: int = ON
    place_mask: Array | None = None


@dataclass(frozen=True, eq=False)
class _Sentence:
    numbers: torch.Tensor
    roles: torch.Tensor
    relation: int
    phrases: list[str]  # for what is moved, and the reference
    strange: list[str]  # their words that the model does not know


def load_model(name: str) -> GroundingModel:
    return GroundingModel.read(
        resolve_model("bundled" if name == "random" else name, BUNDLED, "language.model", ["random"])
    )


class Grounder:
    def __init__(self, settings: Settings, model: GroundingModel | None = None) -> None:
        self._model = model or load_model(settings.language.model)
        self._facing_rad = math.radians(settings.language.viewpoint_deg)
        self._baseline = np.random.default_rng(settings.run.seed) if settings.language.model == "random" else None
        check_resolution(settings.workspace.resolution_m)

    def objection(self, text: str) -> str:
        """Why the words are no command on any table; empty if they are one."""
        sentence = self._read(text)
        return sentence if isinstance(sentence, str) else ""

    @torch.inference_mode()
    def ground(self, text: str, heightmap: Heightmap) -> Grounding:
        check_resolution(heightmap.workspace.resolution_m)
        if isinstance(sentence := self._read(text), str):
            return Grounding(heightmap, sentence, "not understood")
        things = self._model.outliner.things(layers_of(heightmap))
        if len(things) > MAX_THINGS:
            raise RosRlError(
                f"Over {MAX_THINGS} things seem to be in view. Check workspace.z_min_m and the background."
            )
        chances = self._chances(sentence, things)
        if (chances[0] > _RIVAL).sum() == 1:  # nothing is put beside itself
            chances[1, chances[0].argmax()] = 0
        moved, references = (tuple(things[at] for at in np.flatnonzero(row > _RIVAL)) for row in chances)
        others = tuple(each for each in things if each not in (*moved, *references))
        found = Grounding(heightmap, "", "", moved, references, others, sentence.relation)
        for row, phrase in zip(chances, sentence.phrases, strict=True):
            if row.max(initial=0) < _SURE:
                other = " else" * (row is not chances[0] and sentence.phrases[0] == phrase and len(moved) == 1)
                strange = "".join(f" The word '{word}' is not known." for word in sentence.strange if word in phrase)
                return replace(found, answer=f"Nothing{other} in view is '{phrase}'.{strange}", refusal="absent")
        for meant, phrase in zip((moved, references), sentence.phrases, strict=True):
            if len(meant) > 1:
                answer = f"{len(meant)} things in view could be '{phrase}'. Name one by its colour and its shape."
                return replace(found, answer=answer, refusal="ambiguous")
        where = f"{RELATIONS[sentence.relation]} '{sentence.phrases[1]}'"
        if not (mask := self._place_mask(found)).any():
            return replace(
                found, answer=f"There is no room {where}. Clear some, or name another place.", refusal="no room"
            )
        return replace(found, answer=f"'{sentence.phrases[0]}' goes {where}.", place_mask=mask)

    @torch.inference_mode()
    def _read(self, text: str) -> _Sentence | str:
        if len(text) > MAX_CHARACTERS:
            return f"A step has {len(text)} characters, and the limit is {MAX_CHARACTERS}. {_EXAMPLE}"
        if not (words := words_of(text)):
            return f"A step has no words. {_EXAMPLE}"
        numbers = self._model.encode([words])
        parsed, strange = self._model.parse(numbers), [word for word in words if word not in self._model.numbers]
        tags, relations = parsed.roles[0].argmax(dim=1), parsed.relations[0].softmax(dim=0)
        phrases = [
            " ".join(word for word, tag in zip(words, tags.tolist(), strict=True) if tag == role)
            for role in (MOVED, REFERENCE, RELATION)
        ]
        if not all(phrases) or min(parsed.understood.sigmoid().item(), relations.max().item()) < _SURE:
            unknown = f" These words are not known: {', '.join(dict.fromkeys(strange))}." * bool(strange)
            return f"'{' '.join(text.split())}' was not understood.{unknown} {_EXAMPLE}"
        roles = torch.nn.functional.one_hot(tags, 4)[None].float()  # so that the answer shows what was heeded
        return _Sentence(numbers, roles, int(relations.argmax()), phrases[:2], strange)

    def _chances(self, sentence: _Sentence, things: list[Segment]) -> Array:
        if not things:
            return np.zeros((2, 0))
        if self._baseline:
            return np.eye(len(things))[self._baseline.permutation(len(things))[[0, -1]]]
        sights = ObjectFeatures.of(things)
        looks = self._model.look(*map(torch.from_numpy, (sights.rgb, sights.patches, sights.top_m)))
        return np.array(self._model.matches(sentence.numbers, sentence.roles, looks[None])[0].exp().numpy())

    def _place_mask(self, found: Grounding) -> Array:
        (moved,), (reference,) = found.moved, found.references
        features = torch.from_numpy(features_about(reference, moved.radius_m, self._facing_rad))
        mask = (self._model.places(features)[..., found.relation] > 0).numpy()
        if found.relation == ON:
            return np.asarray(mask & reference.cells)
        return np.asarray(mask & (room_m(found.heightmap, moved) > moved.radius_m + _CLEAR_M))


def room_m(heightmap: Heightmap, moved: Segment) -> Array:
    """From each cell to the nearest object or edge, once that thing has been lifted."""
    height_m = pooled(heightmap.surface_m)
    taken = cv2.morphologyEx((height_m > OCCUPIED_M).astype(np.uint8), cv2.MORPH_OPEN, np.ones((2, 2), np.uint8)) > 0
    if moved.top_m < 3 * moved.radius_m:  # or else it stands on something
        taken &= cv2.dilate(moved.cells.astype(np.uint8), np.ones((5, 5), np.uint8)) == 0
    rim = round(_INSIDE_M / CELL_M)
    taken[:rim] = taken[-rim:] = taken[:, :rim] = taken[:, -rim:] = True
    return np.asarray(cv2.distanceTransform((~taken).astype(np.uint8), cv2.DIST_L2, 5) * CELL_M)


def check_resolution(resolution_m: float) -> None:
    if not math.isclose(resolution_m * POOLING, CELL_M):
        raise RosRlError(
            f"Commands need a resolution of {CELL_M / POOLING:g} m, not {resolution_m:g} m. Project at that."
        )
