"""Commands on the predictor of frames, and on sequence replay."""

import math
from argparse import Namespace

from ros_rl.cli import effects
from ros_rl.cli.output import progress, show
from ros_rl.cli.outputs import check_flag_output, check_model_output
from ros_rl.cli.parser import refuse_flags
from ros_rl.cli.settings import settings_of
from ros_rl.core.errors import RosRlError
from ros_rl.core.files import keep_a_copy, write_atomically

KINDS = ("balls", "primitives")
_MAX_EPISODES, _MAX_CHAINS = 100_000, 64
_TRAINING = "dynamics.* -dynamics.moving -dynamics.primitives -dynamics.surprise -dynamics.alarm_m -dynamics.lead_s"


def record(arguments: Namespace) -> None:
    """log what the simulated table does: balls that bounce, or pushes, grasps and places"""
    settings = settings_of(arguments, {}, f"{effects.POLICY} {effects.SIMULATOR} {effects.RUN}")
    if not 1 <= arguments.episodes <= _MAX_EPISODES:
        raise RosRlError(f"Ask for 1 to {_MAX_EPISODES:,} episodes.")

    from ros_rl.foresight.data_collection import ball_clips, primitive_chains
    from ros_rl.store.run_writer import RunWriter

    make = ball_clips if arguments.kind == "balls" else primitive_chains
    with RunWriter(settings, arguments.command) as run:
        if run.transition_count or any(kind != arguments.kind for kind in run.notes("recorded")):
            raise RosRlError(f"The run '{run.folder}' holds something else. Name another folder.")
        run.note("recorded", arguments.kind)
        for track in make(settings, range(run.track_count, arguments.episodes)):
            run.record_tracks([track])
            progress(f"{run.track_count} of {arguments.episodes} episodes")
        show(arguments, {"episodes": run.track_count}, f"{run.folder}: {run.track_count} episodes.")


def train(arguments: Namespace) -> None:
    """train a predictor of frames, on generated clips of bouncing shapes or on runs and bags"""
    scope = f"{_TRAINING} run.seed" + f" {effects.SOURCES}" * bool(arguments.sources)
    settings = settings_of(arguments, {"dynamics.augment": ""} if arguments.with_actions else {}, scope)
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
    logged = (as_frames(each, arguments.with_actions) for each in episodes_in(arguments.sources, settings, progress))
    tracks = logged if arguments.sources else generated_clips(settings.run.seed, channels=3 if arguments.rgb else 1)
    predictor, errors = train_predictor(settings, tracks, start, arguments.partly, progress)
    keep_a_copy(arguments.out)
    write_atomically(arguments.out, predictor.to_bytes(arguments.command))
    text = "Too few episodes were held out to judge it."
    if errors:
        text = "Its held-out squared error is {error:.3g}, and the last frame's {last_frame_error:.3g}.".format(
            **errors
        )
    show(arguments, errors, f"{arguments.out}: {text}")


def preview(arguments: Namespace) -> None:
    """draw what a push is expected to do to a heightmap"""
    import numpy as np

    from ros_rl.core.actions import Action, Primitive
    from ros_rl.foresight.dynamics.primitives import ActionOutcomePredictor
    from ros_rl.foresight.height_frames import frame_of, heightmap_of
    from ros_rl.perception.pictures import captioned, draw_action, encode_png, height_view
    from ros_rl.store.heightmap_file import read_heightmap
    from ros_rl.store.outputs import PICTURE

    check_flag_output(arguments, "out", PICTURE)
    settings = settings_of(arguments, {}, "dynamics.primitives primitives.* gripper.*_gap_m")
    before, (x_m, y_m, yaw_deg) = read_heightmap(arguments.heightmap), arguments.push
    action = Action(Primitive.PUSH, x_m, y_m, 0.0, math.radians(yaw_deg))
    expected = ActionOutcomePredictor(settings).expected(before, action)
    views = [height_view(each, before.top_m) for each in (heightmap_of(frame_of(before), before.workspace), expected)]
    draw_action(views[0], action, before.workspace)
    write_atomically(arguments.out, encode_png(np.hstack(list(map(captioned, views, ("before", "expected"))))))
    show(arguments, {"picture": str(arguments.out)}, f"Wrote {arguments.out}.")


def batch(arguments: Namespace) -> None:
    """draw a batch of chains from runs and bags, as a learner would get it"""
    settings = settings_of(arguments, {}, f"{effects.SOURCES} lookahead.* wrappers.* agent.env run.seed")
    if not 1 <= arguments.chains <= _MAX_CHAINS:
        raise RosRlError(f"Ask for 1 to {_MAX_CHAINS} chains.")

    import numpy as np

    from ros_rl.envs.suites import wrapped_env
    from ros_rl.foresight.batch_picture import chain_picture
    from ros_rl.foresight.episode_sources import episodes_in
    from ros_rl.foresight.settings import augmentations
    from ros_rl.learning.augmentation import augmented
    from ros_rl.learning.sequence_buffer import SequenceReplayBuffer
    from ros_rl.perception.pictures import encode_png
    from ros_rl.store.outputs import PICTURE

    check_flag_output(arguments, "out", PICTURE)
    own, rng = settings.lookahead, np.random.default_rng(settings.run.seed)
    chains = SequenceReplayBuffer(max(own.history, default=0), own.horizon, own.capacity)
    for track in episodes_in(arguments.sources, settings, progress):
        chains.add(track)
    mover = getattr(wrapped_env(settings, True).unwrapped, "move_signals", None) if settings.agent.env else None
    chain = augmented(chains.sample(arguments.chains, rng), augmentations(own.augment), rng, mover)
    write_atomically(arguments.out, encode_png(chain_picture(chain)))
    show(arguments, {"picture": str(arguments.out), "chains": len(chains)}, f"Wrote {arguments.out}.")
