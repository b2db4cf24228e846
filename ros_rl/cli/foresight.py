"""The `foresight` commands, for the frame predictor and the sequence replay buffer."""

import math
from argparse import Namespace

from ros_rl.cli import effects
from ros_rl.cli.console import print_progress, print_result
from ros_rl.cli.output_checks import check_flag_output, check_model_output
from ros_rl.cli.parser import check_count, refuse_flags
from ros_rl.cli.settings import command_settings
from ros_rl.core.errors import RosRlError
from ros_rl.core.files import back_up_file, write_atomically

KINDS = ("balls", "primitives")
_MAX_EPISODES = 100_000
_MAX_SEQUENCES = 64
_TRAINING_SCOPE = (
    "dynamics.* -dynamics.moving -dynamics.primitives -dynamics.surprise -dynamics.alarm_m -dynamics.lead_s"
)


def record(arguments: Namespace) -> None:
    """Record simulated episodes to train a frame predictor on."""
    settings = command_settings(arguments, {}, f"{effects.POLICY} {effects.SIMULATOR} {effects.RUN}")
    check_count("--episodes", arguments.episodes, 1, _MAX_EPISODES)

    from ros_rl.foresight.data_collection import ball_clips, primitive_episodes
    from ros_rl.store.run_writer import RunWriter

    simulate = ball_clips if arguments.kind == "balls" else primitive_episodes
    with RunWriter(settings, arguments.command) as run:
        if run.transition_count or any(kind != arguments.kind for kind in run.notes("recorded")):
            raise RosRlError(f"The run '{run.folder}' holds something else. Name another folder.")
        run.note("recorded", arguments.kind)
        for episode in simulate(settings, range(run.episode_data_count, arguments.episodes)):
            run.record_episode_data([episode])
            print_progress(f"{run.episode_data_count} of {arguments.episodes} episodes")
        print_result(
            arguments, {"episodes": run.episode_data_count}, f"{run.folder}: {run.episode_data_count} episodes."
        )


def train(arguments: Namespace) -> None:
    """Train a frame predictor (a video prediction model) on generated clips, or on runs and bags."""
    scope = f"{_TRAINING_SCOPE} run.seed"
    if arguments.sources:
        scope += f" {effects.SOURCES}"
    settings = command_settings(arguments, {"dynamics.augment": ""} if arguments.with_actions else {}, scope)
    if arguments.sources:
        refuse_flags(arguments, "rgb", "with --from, whose frames keep their own channels")
    if not arguments.start:
        refuse_flags(arguments, "partly", "without --start")
    if arguments.with_actions and not arguments.sources:
        raise RosRlError("Generated clips have no actions. Name an environment's run with --from.")

    from ros_rl.foresight.dynamics.predictor import FORMAT, Predictor
    from ros_rl.foresight.dynamics.training import as_frames, generated_clips, train_predictor
    from ros_rl.foresight.episode_sources import episodes_in
    from ros_rl.foresight.files import model_path

    check_model_output(arguments, FORMAT)
    start = Predictor.load(model_path(arguments.start, "prior", "--start")) if arguments.start else None
    logged = (
        as_frames(each, arguments.with_actions) for each in episodes_in(arguments.sources, settings, print_progress)
    )
    episodes = logged if arguments.sources else generated_clips(settings.run.seed, channels=3 if arguments.rgb else 1)
    predictor, errors = train_predictor(settings, episodes, start, arguments.partly, print_progress)
    back_up_file(arguments.out)
    write_atomically(arguments.out, predictor.to_bytes(arguments.command))
    text = "Too few episodes were held out to evaluate it."
    if errors:
        text = (
            f"Its held-out squared error is {errors['error']:.3g}. "
            f"Repeating the last frame gives {errors['last_frame_error']:.3g}."
        )
    print_result(arguments, errors, f"{arguments.out}: {text}")


def preview(arguments: Namespace) -> None:
    """Draw the predicted outcome of a push on a heightmap."""
    import numpy as np

    from ros_rl.core.actions import Action, Primitive
    from ros_rl.foresight.dynamics.primitives import ActionOutcomePredictor
    from ros_rl.foresight.height_frames import frame_to_heightmap, heightmap_to_frame
    from ros_rl.perception.pictures import draw_action, encode_png, height_view, with_caption
    from ros_rl.store.heightmap_file import read_heightmap
    from ros_rl.store.outputs import PICTURE

    check_flag_output(arguments, "out", PICTURE)
    settings = command_settings(arguments, {}, "dynamics.primitives primitives.* gripper.*_gap_m")
    before, (x_m, y_m, yaw_deg) = read_heightmap(arguments.heightmap), arguments.push
    action = Action(Primitive.PUSH, x_m, y_m, 0.0, math.radians(yaw_deg))
    expected = ActionOutcomePredictor(settings).expected(before, action)
    views = [
        height_view(each, before.top_m)
        for each in (frame_to_heightmap(heightmap_to_frame(before), before.workspace), expected)
    ]
    draw_action(views[0], action, before.workspace)
    write_atomically(arguments.out, encode_png(np.hstack(list(map(with_caption, views, ("before", "expected"))))))
    print_result(arguments, {"picture": str(arguments.out)}, f"Wrote {arguments.out}.")


def batch(arguments: Namespace) -> None:
    """Draw a training batch of sequences from runs and bags, after data augmentation."""
    settings = command_settings(arguments, {}, f"{effects.SOURCES} lookahead.* wrappers.* agent.env run.seed")
    check_count("--chains", arguments.sequences, 1, _MAX_SEQUENCES)

    import numpy as np

    from ros_rl.envs.suites import make_wrapped_env
    from ros_rl.foresight.batch_picture import draw_batch
    from ros_rl.foresight.episode_sources import episodes_in
    from ros_rl.foresight.settings import augmentations
    from ros_rl.learning.augmentation import augment_batch
    from ros_rl.learning.sequence_buffer import SequenceReplayBuffer
    from ros_rl.perception.pictures import encode_png
    from ros_rl.store.outputs import PICTURE

    check_flag_output(arguments, "out", PICTURE)
    lookahead, rng = settings.lookahead, np.random.default_rng(settings.run.seed)
    buffer = SequenceReplayBuffer(max(lookahead.history, default=0), lookahead.horizon, lookahead.capacity)
    for episode in episodes_in(arguments.sources, settings, print_progress):
        buffer.add(episode)
    transform = (
        getattr(make_wrapped_env(settings, True).unwrapped, "move_signals", None) if settings.agent.env else None
    )
    sequences = augment_batch(buffer.sample(arguments.sequences, rng), augmentations(lookahead.augment), rng, transform)
    write_atomically(arguments.out, encode_png(draw_batch(sequences)))
    print_result(arguments, {"picture": str(arguments.out), "chains": len(buffer)}, f"Wrote {arguments.out}.")
