"""The latent model and its planner."""

import json
from dataclasses import replace

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from scenes import configured

from ros_rl.foresight.lookahead.explorer import explorer
from ros_rl.foresight.lookahead.learner import LookaheadLearner, reward_errors
from ros_rl.foresight.lookahead.losses import Gates, losses_of, q_targets, two_hot, with_history_reversed
from ros_rl.foresight.lookahead.model import LatentModel, LatentModelConfig, ramps
from ros_rl.foresight.lookahead.planner import History, LookaheadPlanner, menu
from ros_rl.learning.episode_recording import RecordEpisode
from ros_rl.learning.rollouts import play
from ros_rl.skills.evaluation import SimulatedTrials
from ros_rl.store.run import Run


class Lock(gymnasium.Env):
    """The keys 2, 0, 1 pay 1 and end it. A wrong one begins again, so no held action earns anything."""

    action_space = spaces.Discrete(3)

    def __init__(self, pixels=False):
        self.observation_space = spaces.Box(0, 255, (8, 8), np.uint8) if pixels else spaces.Box(0, 1, (4,))

    def reset(self, *, seed=None, options=None):
        self.turned = self.steps = 0
        return self.seen(), {}

    def step(self, action):
        self.turned, self.steps = (self.turned + 1) * (action == (2, 0, 1)[self.turned]), self.steps + 1
        return self.seen(), float(self.turned == 3), self.turned == 3, self.steps == 12, {}

    def seen(self):
        one_hot = np.eye(4, dtype=np.float32)[self.turned]
        return (
            one_hot
            if self.observation_space.shape == (4,)
            else np.tile(255 * one_hot.repeat(2), (8, 1)).astype(np.uint8)
        )


def taught(updates, pixels=False, **changes):
    own = {"horizon": 3, "bins": 3, "updates": updates, "imagine_after": 0, "joint_after": 0, "held_out": 0.2} | changes
    settings = configured(
        **{f"lookahead__{name}": each for name, each in own.items()},
        agent__width=24,
        agent__discount=0.8,
        agent__learning_rate=0.01,
        agent__batch_size=32,
    )
    learner = LookaheadLearner(LatentModelConfig.of(env := RecordEpisode(Lock(pixels)), settings), settings)
    env.action_space.seed(0)
    learner.add(each.track for each in play(env, lambda: lambda _: env.action_space.sample(), 80, 0))
    learner.learn(updates)
    return learner, settings.lookahead


@pytest.fixture(scope="module")
def lock():
    return taught(300)


def first_history(model):
    (history := History(model)).see(Lock().reset()[0])
    return history.chain()


def test_the_menu_is_the_originals():
    assert menu(9, 10).shape == (369, 10)


def test_it_learns_the_value_of_the_best_next_action_and_opens_the_lock(lock):
    model, settings = lock[0].model, lock[1]
    with torch.no_grad():
        values = model.values(model.encode(chain := first_history(model), model.taken(chain)))[0, 0]
    assert values[2] == pytest.approx(0.8**2, abs=0.08)
    assert 0.25 < values[:2].min() <= values[:2].max() < values[2]  # the value of holding any key would be 0
    for horizon in (0, 1, 2):  # no plan of the menu has three different keys
        assert play(Lock(), LookaheadPlanner(model, replace(settings, horizon=horizon)).actor, 1, 0)[0].steps == 3


def test_a_plan_says_what_it_expects_and_is_the_same_each_time(lock):
    planner, history = LookaheadPlanner(lock[0].model, lock[1]), History(lock[0].model)
    history.see((env := Lock()).reset()[0])
    history.see(env.step(history.take(2))[0])
    plan = planner.plan(history.chain())
    assert (plan.choices[:2], plan.expected["seen"][:2].argmax(1).tolist()) == ([0, 1], [2, 3])
    assert plan.rewards[:2] + plan.endings[:2] == pytest.approx([0, 1, 0, 1], abs=0.15)
    assert plan.score == planner.plan(history.chain()).score == pytest.approx(0.8, abs=0.1)


@torch.no_grad()
def test_the_tree_scores_each_plan_as_if_it_were_imagined_alone(lock):
    model, alone = lock[0].model, []
    state = model.encode(chain := first_history(model), model.taken(chain))[:, 0]
    for plan in menu(3, 3):
        states = model.imagine(state, torch.eye(3)[plan][None])[0]
        rewards, endings = model.expected(states)
        weights = torch.cat([torch.ones(1), (0.8 * (1 - endings)).cumprod(0)])
        alone.append(float(weights @ torch.cat([rewards, model.values(states[-1]).max()[None]])))
    assert LookaheadPlanner(model, lock[1]).scores(state).tolist() == pytest.approx(alone, abs=1e-5)


@pytest.mark.parametrize(("commit", "plans"), [(1, 4), (3, 2)])
def test_it_plans_anew_as_often_as_it_is_told(lock, commit, plans):
    act = LookaheadPlanner(lock[0].model, configured(lookahead__commit=commit).lookahead).actor((made := []).append)
    for _ in range(4):
        act(Lock().reset()[0])
    assert len(made) == plans


def test_a_blind_successor_cannot_tell_the_rewards(lock):
    blind = taught(60, blind=True)[0]
    assert reward_errors(lock[0].model, lock[0].held_out)[2] < 0.3 * reward_errors(blind.model, blind.held_out)[2]


def test_a_target_ends_with_the_episode_and_trusts_later_steps_only_where_there_are_any():
    rewards, goes_on, best, valid = torch.tensor([[[1.0, 2, 0]], [[1, 0, 1]], [[10, 20, 30]], [[1, 1, 0]]])
    assert q_targets(rewards, goes_on, best, valid, 0.5, 0.0)[0, :2].tolist() == [6, 2]
    assert q_targets(rewards, torch.ones(1, 3), best, valid, 0.5, 1.0)[0, :2].tolist() == [7, 12]
    assert (two_hot(torch.tensor([0.3, 9.0]), centres := torch.linspace(-1, 1, 5)) @ centres).tolist() == pytest.approx(
        [0.3, 1]
    )


@pytest.mark.parametrize("joint", [False, True])
def test_the_successors_gradient_reaches_the_encoder_only_through_its_gate(joint):
    learner, _ = taught(1, pixels=True)
    learner.model.zero_grad()
    chain = learner.taught.sample(1, np.random.default_rng(0))
    losses_of(learner.model, learner.target, chain, Gates(joint=joint, thawed=False), 0.0)["successor"].backward()
    assert (learner.model.encoder[0].weight.grad is not None) == joint
    assert all(each.grad is None for each in [*learner.model.pixels.parameters(), *learner.target.parameters()])
    assert not learner.target.training


def test_pretraining_teaches_the_encoder_alone_and_can_tell_a_reversed_history():
    learner, _ = taught(60, pixels=True, pretrain=60)
    model, fresh = learner.model, LatentModel.untrained(learner.model.blueprint, 0)
    assert torch.equal(model.q[0].weight, fresh.q[0].weight)
    chain = learner.taught.sample(16, np.random.default_rng(0))
    with torch.no_grad():
        drawn = model.seen_in(model.encode(chain, model.taken(chain))[:, 0])["seen"]
    assert (drawn - chain.read("seen")[0][:, chain.now]).square().mean() < 0.03
    backwards = with_history_reversed(chain, torch.ones(16, dtype=torch.bool))
    assert (backwards.signals["seen"][:, :3] == chain.signals["seen"][:, [1, 0, 2]]).all()
    assert ramps(2, 3).tolist() == [[[-1, -1, -1], [1, 1, 1]], [[-1, 0, 1], [-1, 0, 1]]]


def test_a_straying_action_mostly_stays_as_it_was(lock):
    act = explorer(lock[0].model, lambda _: 0, 1.0, 0.85, np.random.default_rng(0))
    assert np.mean(np.diff([act(Lock().reset()[0]) for _ in range(1000)]) == 0) == pytest.approx(0.9, abs=0.03)


def test_it_learns_from_another_agents_run_resumes_to_the_same_weights_and_is_measured(cli, tmp_path, monkeypatch):
    def train(name, *more):
        sets = [word for each in ("updates=6", "workers=1") for word in ("--set", f"lookahead.{each}")]
        return cli("train", "--env", "CartPole-v1", "--algorithm", "lookahead", "--out", tmp_path / name, *sets, *more)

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
        assert [len(each["reward"]) - 1 for each in run.tracks()] == [each.steps for each in source.episodes()]
    assert (
        json.loads(cli("eval", "--env", "CartPole-v1", "--policy", tmp_path / "whole", "--trials", 2, "--json")[1])[
            "trials"
        ]
        == 2
    )
    status, _, error = cli(
        "train", "--env", "Acrobot-v1", "--algorithm", "lookahead", "--from", tmp_path / "dqn", "--out", tmp_path / "no"
    )
    assert (status, "not those of 'Acrobot-v1'" in error, (tmp_path / "no").exists()) == (2, True, False)


def test_it_logs_and_learns_from_heightmaps_with_every_augmentation(cli, tmp_path):
    sets = ["lookahead.updates=2", "lookahead.pretrain=1", "lookahead.augment=turn spin warp pixels", "agent.width=8"]
    words = "--env", "ros_rl/PushOnHeightmap-v0", "--algorithm", "lookahead", "--actions", 1, "--out", tmp_path
    assert cli("train", *words, *(word for each in sets for word in ("--set", each)))[0] == 0
    with Run(tmp_path) as run:
        (track,) = run.tracks()
    for channel, name in enumerate(("achieved_goal", "desired_goal")):
        middle = np.argwhere(track["seen/table"][0, channel] > 0.6)[:, ::-1] * 0.014 - 0.217
        assert np.linalg.norm(middle - track[f"seen/{name}"][0], axis=1).min() < 0.015


def test_the_bundled_planner_pushes_the_cube_to_its_goal():
    episode = SimulatedTrials(configured(skills__name="push-ahead")).run(0)
    assert (episode.success, episode.track["terminated"][-2]) == (True, 1)
