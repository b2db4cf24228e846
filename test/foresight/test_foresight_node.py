"""The foresight node and the look-ahead planner on a running ROS graph."""

import numpy as np
import pytest
from std_srvs.srv import Trigger

from ros_rl import msg, srv
from ros_rl.conversions.stamps import seconds
from ros_rl.core.settings import Settings
from ros_rl.foresight.episode_sources import episodes_in
from ros_rl.foresight.height_frames import HEIGHT_UNIT_M, highest_object_m
from ros_rl.nodes.base import latched
from ros_rl.nodes.convert import from_message
from ros_rl.store.run import Run

QUICK = {"camera__latency_s": 0, "sim__real_time": False}


def test_a_forecast_is_stamped_with_its_time_and_has_the_ball_where_it_will_be(graph):
    graph.start("simulator", "foresight", **QUICK, sim__frame_rate_hz=5)
    assert graph.call(srv.ResetScene, "scene/reset", task="intercept", objects=1, seed=1).error == ""
    forecasts = graph.listen(msg.Forecast, "foresight/forecast")
    graph.until(lambda: len(forecasts) >= 16)

    def ball_m(heightmap):
        return highest_object_m(from_message(heightmap).height_m[None] / HEIGHT_UNIT_M, Settings().workspace)

    assert np.diff([seconds(each.header.stamp) for each in forecasts[0].heightmaps]) == pytest.approx(
        [0.2, 0.2], abs=1e-6
    )
    pairs = [(early.heightmaps, late.heightmaps[0]) for early, late in zip(forecasts[4:], forecasts[6:], strict=False)]
    error_m, moved_m = (
        np.median([np.linalg.norm(ball_m(early[step]) - ball_m(late)) for early, late in pairs]) for step in (2, 0)
    )
    assert error_m < moved_m / 2


def test_the_coordinator_pauses_on_an_alarm_and_resumes_on_request(graph):
    nodes = "simulator", "heightmap", "affordance", "executor", "logger", "coordinator", "foresight"
    always_alarm = {"dynamics__surprise": "pause", "dynamics__alarm_m": 1e-6}
    graph.start(*nodes, **QUICK, **always_alarm, run__autostart=True, run__mode="eval", run__actions=2)
    surprises, previews = (
        graph.listen(kind, f"foresight/{name}", latched(10))
        for kind, name in ((msg.Surprise, "surprise"), (msg.Heightmap, "preview"))
    )
    graph.until(lambda: graph.figure("coordinator", "holding still") == "True" and surprises and previews)
    assert "off what was expected" in graph.says("coordinator")
    assert (len(surprises), previews[0].rows, surprises[0].error_m < 0.02) == (1, 32, True)
    assert graph.call(Trigger, "coordinator/start").success
    assert graph.exit_status("coordinator") == 0
    with Run(graph.folder / "run") as run:
        assert run.transition_count == 2


@pytest.mark.slow
def test_the_lookahead_planner_publishes_its_plans_and_its_steps_reach_the_run_and_the_bag_alike(graph):
    trial = {"skills__name": "push-ahead", "run__autostart": True, "run__trials": 1, "run__mode": "eval"}
    plans = graph.listen(msg.Plan, "skills/plan")
    graph.start("recorder", "simulator", "heightmap", "executor", "skills", **QUICK, **trial)
    assert (graph.exit_status("skills"), graph.interrupt("recorder")) == (0, 0)
    (logged,), (bagged,) = (
        list(episodes_in([graph.folder / "run" / each], Settings(), print)) for each in ("", "bags")
    )
    np.testing.assert_equal(bagged, logged)
    assert [plan.choices[0] for plan in plans] == (logged["action"][:-1] @ [2, 1]).tolist()
    expected = [next(each.values[:2] for each in plan.expected if each.name == "seen/achieved_goal") for plan in plans]
    assert np.median(np.linalg.norm(expected - logged["seen/achieved_goal"][1:], axis=1)) < 0.025
