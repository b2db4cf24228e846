"""The task `arrange` on the graph."""

import json

import pytest
import yaml

from ros_rl import srv
from ros_rl.store.heightmap_file import read_heightmap
from ros_rl.store.run import Run

pytestmark = pytest.mark.slow
OBJECTS = [
    {"box": [0.08, 0.04, 0.02], "at": [0.5, 0.0], "yaw": 0.4, "color": "blue"},
    {"box": [0.03, 0.03, 0.03], "at": [0.5, 0.0], "color": "red"},
]
FAST = {"task__name": "arrange", "sim__real_time": False, "camera__latency_s": 0}


def scene(path, objects):
    path.write_text(yaml.safe_dump({"objects": objects}))
    return str(path)


def test_a_captured_goal_is_rebuilt_after_the_arm_has_scattered_it_and_the_trainer_learns(graph, tmp_path):
    built = scene(tmp_path / "built.yaml", OBJECTS)
    graph.start("simulator", task__goal=built, sim__scenes=built, reset__by="arm", **FAST)
    graph.start("heightmap", "executor", **FAST)
    graph.until(lambda: graph.figure("executor", "enabled") == "True")
    status, out, err = graph.tool("goal", "--out", tmp_path / "goal.npz", "--json")
    assert status == 0, err
    assert {part.split()[0] for part in json.loads(out)["parts"]} == {"blue", "red"}
    assert read_heightmap(tmp_path / "goal.npz").top_m == pytest.approx(0.05, abs=0.003)

    run = {"task__goal": str(tmp_path / "goal.npz"), "reset__by": "arm", "run__trials": 2, "run__autostart": True}
    graph.start("logger", "trainer", "affordance", "coordinator", **run, **FAST)
    assert graph.exit_status("coordinator") == 0
    assert graph.call(srv.JudgeScene, "scene/judge").verdict.completed
    with Run(tmp_path / "run") as log:
        assert [(trial.seen.completed, trial.actions >= 4) for trial in log.trials()] == [(True, True)] * 2
        assert log.latest_checkpoint().loss != 0


def test_a_missing_object_is_named_to_the_operator(graph, tmp_path):
    files = {
        "task__goal": scene(tmp_path / "goal.yaml", OBJECTS),
        "sim__scenes": scene(tmp_path / "start.yaml", OBJECTS[:1]),
    }
    names = "simulator", "heightmap", "executor", "logger", "affordance", "coordinator"
    graph.start(*names, run__mode="eval", run__autostart=True, **files, **FAST)
    graph.until(lambda: "is missing: the red object" in graph.output("coordinator"))
    graph.until(lambda: graph.figure("coordinator", "state") == "paused")
