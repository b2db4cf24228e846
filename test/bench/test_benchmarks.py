"""The benchmarks' methods: fair baselines, and nothing chosen on the test scenes."""

import json
from types import SimpleNamespace

import pytest
from scenes import act, table

from ros_rl.affordance.networks.rotating import RotatingNetwork
from ros_rl.bench import imitation, latency, learn, surprise
from ros_rl.bench.common import TEST_SEED, VALIDATION_SEED
from ros_rl.bench.surprise import FrameDifference, SurpriseCase
from ros_rl.core.actions import Primitive

NEAR, FAR = (0.4, -0.1, 0.05), (0.6, 0.12, 0.05)
CASES = {
    "grasp": SurpriseCase("undisturbed", table(NEAR, FAR), act("grasp", 0.4, -0.1), table(FAR)),
    "place": SurpriseCase("undisturbed", table(FAR), act("place", 0.4, -0.1), table(NEAR, FAR)),
    "push": SurpriseCase("undisturbed", table(NEAR, FAR), act("push", 0.35, -0.1), table((0.48, -0.1, 0.05), FAR)),
    "move": SurpriseCase("moved", table(NEAR, FAR), act("grasp", 0.4, -0.1), table((0.6, 0.05, 0.05))),
    "slip": SurpriseCase("slipped", table(NEAR, FAR), act("grasp", 0.4, -0.1), table(NEAR, FAR)),
}


@pytest.mark.slow
def test_the_latency_benchmark_reports_what_it_measured(cli, monkeypatch):
    monkeypatch.setattr(latency, "_densenet_latency_s", lambda: 60.0)  # It takes both cores for minutes.
    report = json.loads(cli("bench", "latency", "--json")[1])
    checks, speed_up = report["checks"], report["measurements"][-1]
    (stack,) = (check["value"] for check in checks if check["name"].startswith("stack"))
    assert (len(checks), speed_up["value"]) == (6, round(60_000 / stack))
    assert "target" not in speed_up
    assert all(check["met"] == (check["value"] <= check["target"]) and check["value"] > 0 for check in checks)


def test_the_densenet_is_timed_only_on_the_primitives_that_an_empty_gripper_allows(monkeypatch):
    asked = []

    def values(network, state, masks):
        asked.append(masks.any(axis=(1, 2)).tolist())
        return masks[:, None].repeat(16, axis=1).astype("f4")

    monkeypatch.setattr(RotatingNetwork, "values", values)
    latency._densenet_latency_s()
    assert asked == [[primitive != Primitive.PLACE for primitive in Primitive]] * 3


def test_frame_difference_allows_for_the_action_and_catches_a_move_and_a_slip():
    detector = FrameDifference.fitted(list(CASES.values()), push_length_m=0.1)
    assert [name for name, case in CASES.items() if detector.score_m(case) > detector.threshold_m] == ["move", "slip"]


def test_no_surprise_threshold_is_fitted_on_the_test_cases(monkeypatch):
    # A threshold that was fitted on these test cases would count the move as normal, and give no false alarm.
    mislabelled = SurpriseCase("undisturbed", CASES["move"].before, CASES["move"].action, CASES["move"].after)
    cases = {VALIDATION_SEED: list(CASES.values()), TEST_SEED: [mislabelled, CASES["move"], CASES["slip"]]}
    monkeypatch.setattr(surprise, "_cases", lambda settings, count: cases[settings.run.seed])
    rates = surprise.measure_surprise({}, 1)
    for detector in ("ours", "frame difference"):
        assert (rates[detector]["false alarms"], rates[detector]["detected"]) == (1, 1)


def test_training_stops_by_validation_and_is_tested_once(monkeypatch):
    results = iter([0.5, 0.96, 0.8])
    seeds = []

    def evaluate(settings, cell):
        seeds.append(settings.run.seed)
        return SimpleNamespace(completion=next(results), efficiency=1.0)

    monkeypatch.setattr(learn, "timed_command", lambda *arguments: (10.0, 0.0))
    monkeypatch.setattr(learn, "evaluate", evaluate)
    success_rate, seconds = learn.measure_learn(print, seeds=[0])["checks"]
    assert seeds == [VALIDATION_SEED, VALIDATION_SEED, TEST_SEED]
    assert (success_rate["value"], success_rate["met"], seconds["value"]) == (0.8, False, 20)


@pytest.mark.slow
def test_seeding_stops_by_validation_and_is_tested_once(monkeypatch):
    evaluated = []

    def evaluate(settings, cell, after_trial=None):
        evaluated.append((settings.run.seed, settings.run.policy))
        return SimpleNamespace(completion=0.5, efficiency=1.0)

    monkeypatch.setattr(imitation, "_VALIDATION_INTERVAL", 1)
    monkeypatch.setattr(imitation, "evaluate", evaluate)
    report = imitation.measure_seeding(print)
    seeds, checkpoints = zip(*evaluated, strict=True)
    assert seeds == (VALIDATION_SEED, TEST_SEED) * 2
    assert checkpoints[0::2] == checkpoints[1::2]
    assert (report["details"]["with"]["actions"], report["details"]["without"]["actions"]) == (31, 1)
    assert not report["checks"][1]["met"]


def test_a_benchmark_is_given_the_users_objects_or_refuses_them(cli, tmp_path):
    for name, message in (("gym", "takes no --objects"), ("names", "no file or folder")):
        status, _, err = cli("bench", name, "--objects", tmp_path / "missing")
        assert (status, message in err) == (2, True)
