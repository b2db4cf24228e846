"""Grounds a command in a heightmap: finds the object to move and where it may go, or why the arm must stay still."""

import math
from dataclasses import dataclass, replace

import cv2
import numpy as np
import torch

from ros_rl.affordance.grid import POOLING, pooled
from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError
from ros_rl.core.heightmap import MIN_OBJECT_HEIGHT_M, Heightmap
from ros_rl.core.settings import Settings
from ros_rl.language.examples import ObjectFeatures
from ros_rl.language.model import BUNDLED, MOVED, REFERENCE, RELATION, ROLE_COUNT, GroundingModel, tokenize
from ros_rl.language.relations import ON, RELATIONS, relation_features
from ros_rl.language.segmentation import GRID_PIXEL_M, Segment, segmenter_input
from ros_rl.store.model_paths import resolve_model

MAX_CHARACTERS = 400  # in one step of a command
MAX_OBJECTS = 200  # More than this means that the table itself is being segmented.
_MIN_CONFIDENCE = 0.6  # needed of the parse, and of the best match for each description
_CANDIDATE_PROBABILITY = 0.3  # A second object that matches better than this makes a command ambiguous.
_OBJECT_MARGIN_M = 0.004  # from a placed block to any other
_EDGE_MARGIN_M = 0.008  # The strip along the workspace's edge that counts as occupied.
_USAGE_HINT = "Ask for one move, as in 'put the red block on the green one'."


@dataclass(frozen=True, eq=False)
class Grounding:
    """What a command refers to in one heightmap.

    Without a refusal, `moved` and `references` hold exactly one segment each, and `place_mask` is not empty.
    """

    heightmap: Heightmap
    answer: str  # for the user: what was understood, or why it is refused
    refusal: str = ""  # "not understood", "absent", "ambiguous" or "no room"
    moved: tuple[Segment, ...] = ()  # the candidates for the object to move
    references: tuple[Segment, ...] = ()  # the candidates for the object that the place is relative to
    others: tuple[Segment, ...] = ()
    relation: int = ON  # an index into RELATIONS
    place_mask: Array | None = None  # bool (rows, columns), on the action grid


@dataclass(frozen=True, eq=False)
class _ParsedCommand:
    tokens: torch.Tensor  # (1, words)
    roles: torch.Tensor  # one-hot (1, words, ROLE_COUNT)
    relation: int
    phrases: list[str]  # the descriptions of the object to move and of the reference
    unknown_words: list[str]


def load_model(name: str) -> GroundingModel:
    """Load the model that `language.model` names. The `random` baseline uses the bundled model."""
    return GroundingModel.read(
        resolve_model("bundled" if name == "random" else name, BUNDLED, "language.model", ["random"])
    )


class Grounder:
    """Runs the grounding model on commands. With `language.model=random` it picks any two objects, as a baseline."""

    def __init__(self, settings: Settings, model: GroundingModel | None = None) -> None:
        self._model = model or load_model(settings.language.model)
        self._facing_rad = math.radians(settings.language.viewpoint_deg)
        self._baseline_rng = np.random.default_rng(settings.run.seed) if settings.language.model == "random" else None
        check_resolution(settings.workspace.resolution_m)

    def parse_error(self, text: str) -> str:
        """Return why the text is not a command in any scene, or an empty string if it is one."""
        command = self._parse(text)
        return command if isinstance(command, str) else ""

    @torch.inference_mode()
    def ground(self, text: str, heightmap: Heightmap) -> Grounding:
        """Find what one step of a command refers to. A step that cannot be done gives a Grounding with a refusal.

        Raises:
            RosRlError: If the heightmap has the wrong resolution, or shows more than MAX_OBJECTS objects.
        """
        check_resolution(heightmap.workspace.resolution_m)
        if isinstance(command := self._parse(text), str):
            return Grounding(heightmap, command, "not understood")
        segments = self._model.outliner.segment(segmenter_input(heightmap))
        if len(segments) > MAX_OBJECTS:
            raise RosRlError(
                f"{len(segments)} objects seem to be in view, and the limit is {MAX_OBJECTS}. "
                "Check workspace.z_min_m and the background."
            )
        probabilities = self._match_probabilities(command, segments)
        if (probabilities[0] > _CANDIDATE_PROBABILITY).sum() == 1:  # An object cannot be its own reference.
            probabilities[1, probabilities[0].argmax()] = 0
        moved, references = (
            tuple(segments[index] for index in np.flatnonzero(row > _CANDIDATE_PROBABILITY)) for row in probabilities
        )
        others = tuple(segment for segment in segments if segment not in (*moved, *references))
        grounding = Grounding(heightmap, "", "", moved, references, others, command.relation)

        for row, phrase in zip(probabilities, command.phrases, strict=True):
            if row.max(initial=0) < _MIN_CONFIDENCE:
                repeated = row is not probabilities[0] and command.phrases[0] == phrase and len(moved) == 1
                answer = f"{'Nothing else' if repeated else 'Nothing'} in view is '{phrase}'."
                answer += "".join(
                    f" The word '{word}' is not known." for word in command.unknown_words if word in phrase
                )
                return replace(grounding, answer=answer, refusal="absent")
        for candidates, phrase in zip((moved, references), command.phrases, strict=True):
            if len(candidates) > 1:
                answer = f"{len(candidates)} objects in view could be '{phrase}'. Name one by its colour and its shape."
                return replace(grounding, answer=answer, refusal="ambiguous")
        where = f"{RELATIONS[command.relation]} '{command.phrases[1]}'"
        if not (place_mask := self._place_mask(grounding)).any():
            answer = f"There is no room {where}. Clear some space, or name another place."
            return replace(grounding, answer=answer, refusal="no room")
        return replace(grounding, answer=f"'{command.phrases[0]}' goes {where}.", place_mask=place_mask)

    @torch.inference_mode()
    def _parse(self, text: str) -> _ParsedCommand | str:
        """Return the parsed command, or a message that says why the text is not one."""
        if len(text) > MAX_CHARACTERS:
            return f"A step has {len(text)} characters, and the limit is {MAX_CHARACTERS}. {_USAGE_HINT}"
        if not (words := tokenize(text)):
            return f"A step has no words. {_USAGE_HINT}"
        tokens = self._model.encode([words])
        logits = self._model.parse(tokens)
        unknown_words = [word for word in words if word not in self._model.token_ids]
        tags, relations = logits.roles[0].argmax(dim=1), logits.relations[0].softmax(dim=0)
        phrases = [
            " ".join(word for word, tag in zip(words, tags.tolist(), strict=True) if tag == role)
            for role in (MOVED, REFERENCE, RELATION)
        ]
        if not all(phrases) or min(logits.is_command.sigmoid().item(), relations.max().item()) < _MIN_CONFIDENCE:
            unknown = f" These words are not known: {', '.join(dict.fromkeys(unknown_words))}." if unknown_words else ""
            return f"'{' '.join(text.split())}' was not understood.{unknown} {_USAGE_HINT}"
        # With hard roles, the phrases that the answer quotes are exactly the words that are matched.
        roles = torch.nn.functional.one_hot(tags, ROLE_COUNT)[None].float()
        return _ParsedCommand(tokens, roles, int(relations.argmax()), phrases[:2], unknown_words)

    def _match_probabilities(self, command: _ParsedCommand, segments: list[Segment]) -> Array:
        """Return (2, segments): the probability that each is the object to move, and that it is the reference."""
        if not segments:
            return np.zeros((2, 0))
        if self._baseline_rng:
            return np.eye(len(segments))[self._baseline_rng.permutation(len(segments))[[0, -1]]]
        objects = ObjectFeatures.from_segments(segments)
        embeddings = self._model.embed_objects(*map(torch.from_numpy, (objects.rgb, objects.patches, objects.top_m)))
        return np.array(self._model.match_log_probs(command.tokens, command.roles, embeddings[None])[0].exp().numpy())

    def _place_mask(self, grounding: Grounding) -> Array:
        (moved,), (reference,) = grounding.moved, grounding.references
        features = torch.from_numpy(relation_features(reference, moved.radius_m, self._facing_rad))
        mask = (self._model.places(features)[..., grounding.relation] > 0).numpy()
        if grounding.relation == ON:
            return np.asarray(mask & reference.mask)
        return np.asarray(mask & (clearance_map_m(grounding.heightmap, moved) > moved.radius_m + _OBJECT_MARGIN_M))


def clearance_map_m(heightmap: Heightmap, moved: Segment) -> Array:
    """Return each action-grid pixel's distance to the nearest object or workspace edge, once `moved` is lifted."""
    raised = (pooled(heightmap.surface_m) > MIN_OBJECT_HEIGHT_M).astype(np.uint8)
    occupied = cv2.morphologyEx(raised, cv2.MORPH_OPEN, np.ones((2, 2), np.uint8)) > 0
    if moved.top_m < 3 * moved.radius_m:  # A higher one stands on another object, which stays.
        occupied &= cv2.dilate(moved.mask.astype(np.uint8), np.ones((5, 5), np.uint8)) == 0
    edge_px = round(_EDGE_MARGIN_M / GRID_PIXEL_M)
    occupied[:edge_px] = occupied[-edge_px:] = occupied[:, :edge_px] = occupied[:, -edge_px:] = True
    return np.asarray(cv2.distanceTransform((~occupied).astype(np.uint8), cv2.DIST_L2, 5) * GRID_PIXEL_M)


def check_resolution(resolution_m: float) -> None:
    """Raise RosRlError unless heightmaps of this resolution give the pixel size that the model works at."""
    if not math.isclose(resolution_m * POOLING, GRID_PIXEL_M):
        raise RosRlError(
            f"Language commands need a heightmap resolution of {GRID_PIXEL_M / POOLING:g} m, not {resolution_m:g} m. "
            "Change workspace.resolution_m, or --resolution of `ros-rl heightmap`."
        )
