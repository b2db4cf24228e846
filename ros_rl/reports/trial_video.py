"""A video of a logged trial: the simulated arm if the trial can be simulated again, and otherwise its heightmaps."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import cv2

from ros_rl.core.action_summary import ActionSummary
from ros_rl.core.arrays import Array
from ros_rl.core.errors import DisturbedError, MotionError, RosRlError
from ros_rl.core.records import Transition
from ros_rl.core.settings import Settings
from ros_rl.core.user_classes import is_class_name
from ros_rl.learning.seeds import scene_seed
from ros_rl.perception.pictures import draw_action, encode_gif, top_view, with_caption
from ros_rl.sim.devices import simulated_cell
from ros_rl.sim.video import PLAYED_FRAME_S, VideoRecorder
from ros_rl.sim.world import World
from ros_rl.store.outputs import MP4_SIGNATURE
from ros_rl.store.run import Run
from ros_rl.tasks import make_task
from ros_rl.tasks.change import scene_changed

_HEIGHTMAP_FRAME_S = 0.8
_MAX_FRAMES = 3000  # Twelve minutes of a trial.


def trial_video(run: Run, number: int, own_task: str) -> tuple[list[Array], float, str]:
    """Return a trial's RGB pictures, the seconds for which each is shown, and words that say what they show.

    `own_task` is the class of a user's task, as the user has named it. Text in a run never causes an import.
    """
    trial = next((each for each in run.trials() if each.number == number), None)
    transitions, intents = run.trial_transitions(number), run.trial_intents(number)
    if not intents or not (transitions or trial):
        last = run.position().next_trial - 1
        raise RosRlError(f"The run '{run.folder}' has no action in trial {number}. It has trials 0 to {last}.")
    stored, known = run.settings, Settings().flat()
    if is_class_name(stored["task.name"]) and stored["task.name"] != own_task:
        reason = f"simulating it needs --task {stored['task.name']}"
    elif stored.get("reset.by") != "service" or (run.command.startswith("the node") and not stored["safety.simulated"]):
        reason = "it did not begin on a simulated scene of its own"
    else:
        try:
            settings = Settings().updated({name: value for name, value in stored.items() if name in known})
            return _simulated(settings, run, number), PLAYED_FRAME_S, "the simulated arm, at four times its speed"
        except RosRlError as error:
            reason = f"it cannot be simulated again ({error})"
    return _heightmaps(transitions), _HEIGHTMAP_FRAME_S, f"the trial's heightmaps, since {reason}"


def encode_video(pictures: Sequence[Array], frame_s: float, suffix: str) -> bytes:
    """Return RGB pictures as a .gif or .mp4 file."""
    if suffix == ".gif":
        return encode_gif(pictures, frame_s)
    with tempfile.TemporaryDirectory(prefix="ros_rl-") as folder:
        path, size = Path(folder, "video.mp4"), pictures[0].shape[1::-1]
        writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), 1 / frame_s, size)
        if not writer.isOpened():
            raise RosRlError("This build of OpenCV cannot write MP4. End the name in .gif.")
        for picture in pictures:
            writer.write(cv2.cvtColor(picture, cv2.COLOR_RGB2BGR))
        writer.release()
        return path.read_bytes() + MP4_SIGNATURE


def _simulated(settings: Settings, run: Run, number: int) -> list[Array]:
    """Execute the logged actions on the trial's seeded scene, and check each outcome against the log."""
    world, task = World(settings), make_task(settings)
    cell = simulated_cell(world)
    cell.reset(task.request(scene_seed(settings.run.mode, settings.run.seed, number), number))
    recorder = VideoRecorder(world, _MAX_FRAMES)
    results = {each.result.sequence: each.result for each in run.trial_transitions(number)}
    try:
        for intent in run.trial_intents(number):
            if scene_changed(intent.before.heightmap, heightmap := cell.observe()):
                raise RosRlError(f"before action {intent.sequence}, the table differs from the log")
            outcome = cell.execute(intent.action, heightmap, not task.places)
            if (result := results.get(intent.sequence)) and outcome.grasped != result.outcome.grasped:
                raise RosRlError(f"action {intent.sequence} ends otherwise than in the log")
    except (DisturbedError, MotionError):
        if intent.sequence in results:  # Otherwise this is the safety stop that ended the trial.
            raise
    world.advance(1.0)
    return recorder.render()


def _heightmaps(transitions: Sequence[Transition]) -> list[Array]:
    if not transitions:
        raise RosRlError("That trial has no finished action to show. Name another.")
    pictures = []
    for each in transitions:
        intent, before = each.intent, top_view(each.intent.before.heightmap)
        draw_action(before, intent.action, intent.before.heightmap.workspace)
        cause = ActionSummary.of(intent, each.result).failure_cause.partition(":")[0]
        pictures.append(with_caption(before, f"{intent.sequence}: {intent.action.primitive.label}"))
        pictures.append(with_caption(top_view(each.result.after.heightmap), cause or "succeeded"))
    return pictures
