"""The sequence replay buffer, its augmentation and its prefetching."""

import threading
from collections import deque

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ros_rl.core.errors import RosRlError
from ros_rl.core.settings import Settings
from ros_rl.foresight.batch_picture import draw_batch, tile_captions
from ros_rl.foresight.height_frames import gaussian_blob
from ros_rl.learning.augmentation import augment_batch
from ros_rl.learning.episode_recording import EpisodeBuffer
from ros_rl.learning.sequence_buffer import SequenceReplayBuffer, is_held_out, prefetch_batches
from ros_rl.store.run_writer import RunWriter


def timestamped_episode(first, rows):
    """Return an episode whose pixels, actions and rewards all equal the time step."""
    times = np.arange(first, first + rows, dtype=np.float32)
    acted = np.append(times[:-1], np.float32(np.nan))
    return {"frame": np.tile(times[:, None, None, None], (1, 1, 6, 8)), "action": acted[:, None], "reward": acted}


def filled_buffer(lengths, *window, **options):
    buffer = SequenceReplayBuffer(*window, **options)
    for number, rows in enumerate(lengths):
        buffer.add(timestamped_episode(100 * number, rows))
    return buffer


@given(st.lists(st.integers(2, 9), min_size=1, max_size=5), st.integers(0, 3), st.integers(0, 4), st.integers(1, 3))
def test_all_signals_share_one_time_axis_and_no_sequence_crosses_a_reset(lengths, before, after, count):
    batch = filled_buffer(lengths, before, after).sample(count, np.random.default_rng(0))
    (frames, _), (rewards, valid), (actions, _) = (batch.read(name) for name in ("frame", "reward", "action"))
    assert frames.shape == (count, before + 1 + after, 1, 6, 8)
    times, now = frames[:, :, 0, 0, 0].numpy(), frames[:, batch.now, 0, 0, 0].numpy()[:, None]
    expected, rows = now + np.arange(-before, after + 1), np.array(lengths)[now.astype(int) // 100]
    assert (batch.inside == ((expected // 100 == now // 100) & (expected % 100 < rows))).all()
    assert (times // 100 == now // 100).all()
    assert (times == expected)[batch.inside].all()
    assert (rewards.numpy() == expected)[valid.numpy()].all()
    assert (actions[..., 0].numpy() == expected)[valid.numpy()].all()
    assert valid[:, batch.now].all()


def test_a_missing_reading_is_flagged_and_a_zero_is_not():
    (buffer := SequenceReplayBuffer(0, 2)).add({"speed": np.array([0, np.nan, 3], np.float32)})
    values, valid = buffer.gather(np.array([0])).read("speed")
    assert (values.tolist(), valid.tolist()) == ([[0, 0, 3]], [[True, False, True]])


@given(st.lists(st.integers(2, 6), min_size=1, max_size=12))
def test_replay_keeps_the_latest_episodes_as_a_bounded_deque_would(lengths):
    kept = deque(enumerate(lengths))
    while sum(rows for _, rows in kept) > 10:
        kept.popleft()
    (batch,) = filled_buffer(lengths, 0, 0, capacity=10).iter_batches(100)
    assert batch.signals["reward"][:, 0].tolist() == [
        100 * index + row for index, rows in kept for row in range(rows - 1)
    ]


def test_episodes_of_two_kinds_are_refused():
    with pytest.raises(RosRlError, match="of one kind"):
        filled_buffer([3], 0, 1).add({"frame": np.zeros((3, 1, 4, 4))})


def test_whole_episodes_are_held_out_at_the_requested_fraction():
    assert [index for index in range(30) if is_held_out(index, 0.1)] == [9, 19, 29]


@pytest.mark.parametrize("kinds", [["turn"], ["spin"], ["warp"], ["turn", "spin", "warp", "pixels"]])
def test_one_augmentation_serves_a_whole_sequence_and_moves_points_with_the_image(kinds):
    point = np.array([0.4, -0.15], np.float32)
    (buffer := SequenceReplayBuffer(2, 1)).add(
        {"frame": np.array([[gaussian_blob(point, (32, 32))]] * 4), "goal_xy": np.array([point] * 4)}
    )
    batch = augment_batch(buffer.sample(24, rng := np.random.default_rng(0)), kinds, rng)
    frames, points = np.nan_to_num(batch.signals["frame"][:, :, 0]), batch.signals["goal_xy"][:, 0]
    assert (frames == frames[:, :1]).all()
    peaks = np.array([np.unravel_index(each.argmax(), each.shape)[::-1] for each in frames[:, 0]])
    assert np.median(np.abs((peaks + 0.5) / 16 - 1 - points).max(1)) < 0.05
    assert "pixels" in kinds or np.abs((peaks + 0.5) / 16 - 1 - points).max() < 0.05
    assert len(np.unique(points.round(2), axis=0)) >= 6


def test_a_mirrored_push_is_the_push_that_the_script_makes_on_the_mirrored_table():
    from ros_rl.skills.envs import skill_env

    env = skill_env("PushToGoal", draft=True)
    episode = EpisodeBuffer(env.observation_space, observation := env.reset(seed=2)[0])
    for _ in range(6):
        observation, reward, ended, *_ = env.step(action := env.script(observation))
        episode.add(action, reward, observation, ended)
    (buffer := SequenceReplayBuffer(0, 0)).add(episode.episode_data())
    plain = buffer.sample(40, rng := np.random.default_rng(0))
    signals = {name: each[:, 0] for name, each in augment_batch(plain, ["turn"], rng, env.move_signals).signals.items()}
    assert (signals["action"] != plain.signals["action"][:, 0]).any()
    for row, action in enumerate(signals["action"]):
        observation = {name: signals[f"seen/{name}"][row] for name in env.observation_space}
        np.testing.assert_allclose(
            env.with_goal(observation, observation["desired_goal"])["observation"],
            observation["observation"],
            atol=1e-4,
        )
        assert env.script(observation).tolist() == action.tolist()


def test_prefetch_threads_give_the_same_batches_stop_when_closed_and_report_errors():
    buffer, threads = filled_buffer([5, 7], 1, 1), threading.active_count()

    def rewards(workers):
        return [
            each.signals["reward"][:, 1].tolist()
            for each in prefetch_batches(lambda rng: buffer.sample(3, rng), 1, range(2, 9), workers)
        ]

    assert rewards(3) == rewards(0)
    next(endless := prefetch_batches(lambda rng: buffer.sample(1, rng), 0, range(10**6), 2))
    endless.close()
    assert threading.active_count() == threads
    with pytest.raises(RosRlError, match="loader has died"):
        list(prefetch_batches(lambda rng: 1 / 0, 0, range(3), 1))


def test_the_picture_labels_each_time_with_its_own_numbers(cli, tmp_path):
    batch = filled_buffer([9], 1, 2).gather(np.array([4]))
    assert [tile_captions(batch, 0, time) for time in (1, 3)] == [
        ["now", "action 4", "reward 4"],
        ["+2", "action 6", "reward 6"],
    ]
    assert draw_batch(batch).shape[1] > 2 * draw_batch(batch).shape[0]
    with RunWriter(Settings(), "", tmp_path / "run") as run:
        run.record_episode_data([timestamped_episode(0, 9), timestamped_episode(0, 9)])
    assert '"chains": 8' in cli("foresight", "batch", tmp_path / "run", "--out", tmp_path / "a.png", "--json")[1]
