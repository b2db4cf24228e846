"""The latent model and the look-ahead planner."""

import json
from dataclasses import replace

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from scenes import configured

from ros_rl.foresight.lookahead.exploration import exploration_actor
from ros_rl.foresight.lookahead.learner import LookaheadLearner, reward_errors
from ros_rl.foresight.lookahead.losses import GradientGates, model_losses, q_targets, two_hot, with_history_reversed
from ros_rl.foresight.lookahead.model import LatentModel, LatentModelConfig, coordinate_channels
from ros_rl.foresight.lookahead.planner import History, LookaheadPlanner, candidate_sequences
from ros_rl.learning.episode_recording import RecordEpisode
from ros_rl.learning.rollouts import run_episodes
from ros_rl.skills.evaluation import SimulatedTrials
from ros_rl.store.run import Run
from ros_rl.training.agents import evaluate_agent


class Lock(gymnasium.Env):
    """A combination lock. The keys 2, 0, 1 earn 1 and end it; a wrong key resets it, so no constant action works."""

    action_space = spaces.Discrete(3)

    def __init__(self, pixels=False):
        self.observation_space = spaces.Box(0, 255, (8, 8), np.uint8) if pixels else spaces.Box(0, 1, (4,))

    def reset(self, *, seed=None, options=None):
        self.correct_keys = self.steps = 0
        return self.observe(), {}

    def step(self, action):
        self.correct_keys, self.steps = (
            (self.correct_keys + 1) * (action == (2, 0, 1)[self.correct_keys]),
            self.steps + 1,
        )
        return self.observe(), float(self.correct_keys == 3), self.correct_keys == 3, self.steps == 12, {}

    def observe(self):
        one_hot = np.eye(4, dtype=np.float32)[self.correct_keys]
        return (
            one_hot
            if self.observation_space.shape == (4,)
            else np.tile(255 * one_hot.repeat(2), (8, 1)).astype(np.uint8)
        )


def trained_learner(updates, pixels=False, **changes):
    lookahead = {
        "horizon": 3,
        "bins": 3,
        "updates": updates,
        "imagine_after": 0,
        "joint_after": 0,
        "held_out": 0.2,
    }
    lookahead |= changes
    settings = configured(
        **{f"lookahead__{name}": each for name, each in lookahead.items()},
        agent__width=24,
        agent__discount=0.8,
        agent__learning_rate=0.01,
        agent__batch_size=32,
    )
    learner = LookaheadLearner(LatentModelConfig.of(env := RecordEpisode(Lock(pixels)), settings), settings)
    env.action_space.seed(0)
    learner.add(each.data for each in run_episodes(env, lambda: lambda _: env.action_space.sample(), 80, 0))
    learner.learn(updates)
    return learner, settings.lookahead


@pytest.fixture(scope="module")
def lock():
    return trained_learner(300)


def first_history(model):
    (history := History(model)).add_observation(Lock().reset()[0])
    return history.as_batch()


def test_there_are_as_many_candidates_as_in_self_driving_truck():
    assert candidate_sequences(9, 10).shape == (369, 10)


def test_it_learns_the_value_of_the_best_next_action_and_opens_the_lock(lock):
    model, settings = lock[0].model, lock[1]
    with torch.no_grad():
        values = model.q_values(model.encode(batch := first_history(model), model.one_hot_actions(batch)))[0, 0]
    assert values[2] == pytest.approx(0.8**2, abs=0.08)
    assert 0.25 < values[:2].min() <= values[:2].max() < values[2]  # The value of repeating any key would be 0.
    for horizon in (0, 1, 2):  # No candidate has three different keys.
        assert (
            run_episodes(Lock(), LookaheadPlanner(model, replace(settings, horizon=horizon)).actor, 1, 0)[0].steps == 3
        )


def test_a_plan_holds_its_predictions_and_is_deterministic(lock):
    planner, history = LookaheadPlanner(lock[0].model, lock[1]), History(lock[0].model)
    history.add_observation((env := Lock()).reset()[0])
    history.add_observation(env.step(history.add_action(2))[0])
    plan = planner.plan(history.as_batch())
    assert (plan.choices[:2], plan.expected["seen"][:2].argmax(1).tolist()) == ([0, 1], [2, 3])
    assert plan.rewards[:2] + plan.endings[:2] == pytest.approx([0, 1, 0, 1], abs=0.15)
    assert plan.score == planner.plan(history.as_batch()).score == pytest.approx(0.8, abs=0.1)


@torch.no_grad()
def test_the_tree_scores_each_plan_as_if_it_were_imagined_alone(lock):
    model, alone = lock[0].model, []
    state = model.encode(batch := first_history(model), model.one_hot_actions(batch))[:, 0]
    for plan in candidate_sequences(3, 3):
        states = model.imagine(state, torch.eye(3)[plan][None])[0]
        rewards, endings = model.predict_outcome(states)
        weights = torch.cat([torch.ones(1), (0.8 * (1 - endings)).cumprod(0)])
        q_values = model.q_values(torch.cat([state, states]))
        values = [*q_values[range(3), plan], q_values[3].max()]
        alone.append(
            np.mean([weights[:depth] @ rewards[:depth] + weights[depth] * values[depth] for depth in range(4)])
        )
    assert LookaheadPlanner(model, lock[1]).scores(state).tolist() == pytest.approx(alone, abs=1e-5)


@pytest.mark.parametrize(("commit", "plans"), [(1, 4), (3, 2)])
def test_it_replans_after_the_committed_steps(lock, commit, plans):
    act = LookaheadPlanner(lock[0].model, configured(lookahead__commit=commit).lookahead).actor(
        (published := []).append
    )
    for _ in range(4):
        act(Lock().reset()[0])
    assert len(published) == plans


def test_a_blind_transition_model_cannot_predict_the_rewards(lock):
    blind = trained_learner(60, blind=True)[0]
    assert (
        reward_errors(lock[0].model, lock[0].validation_buffer)[2]
        < 0.3 * reward_errors(blind.model, blind.validation_buffer)[2]
    )


def test_a_q_target_stops_at_termination_and_uses_only_valid_later_steps():
    rewards, continues, next_values, valid = torch.tensor([[[1.0, 2, 0]], [[1, 0, 1]], [[10, 20, 30]], [[1, 1, 0]]])
    assert q_targets(rewards, continues, next_values, valid, 0.5, 0.0)[0, :2].tolist() == [6, 2]
    assert q_targets(rewards, torch.ones(1, 3), next_values, valid, 0.5, 1.0)[0, :2].tolist() == [7, 12]
    assert (two_hot(torch.tensor([0.3, 9.0]), centres := torch.linspace(-1, 1, 5)) @ centres).tolist() == pytest.approx(
        [0.3, 1]
    )


@pytest.mark.parametrize("joint", [False, True])
def test_the_transition_gradient_reaches_the_encoder_only_through_its_gate(joint):
    learner, _ = trained_learner(1, pixels=True)
    learner.model.zero_grad()
    batch = learner.training_buffer.sample(1, np.random.default_rng(0))
    gates = GradientGates(joint=joint, image_encoder=False)
    model_losses(learner.model, learner.target, batch, gates, 0.0)["transition"].backward()
    assert (learner.model.encoder[0].weight.grad is not None) == joint
    assert all(each.grad is None for each in [*learner.model.pixels.parameters(), *learner.target.parameters()])
    assert not learner.target.training


def test_pretraining_trains_only_the_encoder_and_reverses_only_the_history():
    learner, _ = trained_learner(60, pixels=True, pretrain=60)
    model, fresh = learner.model, LatentModel.untrained(learner.model.config, 0)
    assert torch.equal(model.q[0].weight, fresh.q[0].weight)
    batch = learner.training_buffer.sample(16, np.random.default_rng(0))
    with torch.no_grad():
        decoded = model.decode(model.encode(batch, model.one_hot_actions(batch))[:, 0])["seen"]
    assert (decoded - batch.read("seen")[0][:, batch.now]).square().mean() < 0.03
    backwards = with_history_reversed(batch, torch.ones(16, dtype=torch.bool))
    assert (backwards.signals["seen"][:, :3] == batch.signals["seen"][:, [1, 0, 2]]).all()
    assert coordinate_channels(2, 3).tolist() == [[[-1, -1, -1], [1, 1, 1]], [[-1, 0, 1], [-1, 0, 1]]]


def test_sticky_exploration_mostly_repeats_the_last_action(lock):
    act = exploration_actor(lock[0].model, lambda _: 0, 1.0, 0.85, np.random.default_rng(0))
    assert np.mean(np.diff([act(Lock().reset()[0]) for _ in range(1000)]) == 0) == pytest.approx(0.9, abs=0.03)


def test_it_learns_from_another_agents_run_resumes_to_the_same_weights_and_is_evaluated(cli, tmp_path, monkeypatch):
    def train(name, *more):
        overrides = [word for each in ("updates=6", "workers=1") for word in ("--set", f"lookahead.{each}")]
        return cli(
            "train", "--env", "CartPole-v1", "--algorithm", "lookahead", "--out", tmp_path / name, *overrides, *more
        )

    logging = "--algorithm", "dqn", "--actions", 120, "--set", "agent.log_steps=true"
    assert cli("train", "--env", "CartPole-v1", *logging, "--out", tmp_path / "dqn")[0] == 0
    assert train("whole", "--from", tmp_path / "dqn")[0] == 0
    learn = LookaheadLearner.learn

    def interrupted(self, _):
        if self.updates:
            raise KeyboardInterrupt
        learn(self, 3)

    with monkeypatch.context() as patch:
        patch.setattr(LookaheadLearner, "learn", interrupted)
        assert train("halves", "--from", tmp_path / "dqn")[0] == 130
    assert train("halves", "--from", tmp_path / "dqn")[0] == 0
    whole, halves = (LatentModel.load(tmp_path / name).state_dict() for name in ("whole", "halves"))
    assert all(torch.equal(whole[name], halves[name]) for name in whole)
    with Run(tmp_path / "dqn") as source, Run(tmp_path / "halves") as run:
        assert [len(each["reward"]) - 1 for each in run.episode_data()] == [each.steps for each in source.episodes()]
    _, out, _ = cli("eval", "--env", "CartPole-v1", "--policy", tmp_path / "whole", "--trials", 2, "--json")
    assert json.loads(out)["trials"] == 2
    status, _, error = cli(
        "train", "--env", "Acrobot-v1", "--algorithm", "lookahead", "--from", tmp_path / "dqn", "--out", tmp_path / "no"
    )
    assert (status, "not those of 'Acrobot-v1'" in error, (tmp_path / "no").exists()) == (2, True, False)


def test_it_logs_and_learns_from_heightmaps_with_every_augmentation(cli, tmp_path):
    overrides = [
        "lookahead.updates=2",
        "lookahead.pretrain=1",
        "lookahead.augment=turn spin warp pixels",
        "agent.width=8",
    ]
    arguments = "--env", "ros_rl/PushOnHeightmap-v0", "--algorithm", "lookahead", "--actions", 1, "--out", tmp_path
    assert cli("train", *arguments, *(word for each in overrides for word in ("--set", each)))[0] == 0
    with Run(tmp_path) as run:
        (episode,) = run.episode_data()
    for channel, name in enumerate(("achieved_goal", "desired_goal")):
        offsets_m = np.argwhere(episode["seen/table"][0, channel] > 0.6)[:, ::-1] * 0.014 - 0.217
        assert np.linalg.norm(offsets_m - episode[f"seen/{name}"][0], axis=1).min() < 0.015


@pytest.mark.slow
def test_the_planner_balances_the_pole_and_keeps_the_cart_on_its_track(cli, tmp_path):
    """Seed 12's cart drifts off the track if the planner scores a plan only by its last predicted state."""
    assert cli("train", "--env", "CartPole-v1", "--algorithm", "lookahead", "--seed", 12, "--out", tmp_path)[0] == 0
    episodes = evaluate_agent(configured(agent__env="CartPole-v1", run__policy=str(tmp_path), run__trials=5))
    assert np.mean([each.reward for each in episodes]) >= 475


def test_the_bundled_lookahead_planner_pushes_the_cube_to_its_goal():
    episode = SimulatedTrials(configured(skills__name="push-ahead")).run(0)
    assert (episode.success, episode.data["terminated"][-2]) == (True, 1)
