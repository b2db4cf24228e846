"""Each vendor's interface, between the executor and the simulated driver."""

import math

import numpy as np
import pytest
from scenes import act, configured, table
from scipy.spatial.transform import Rotation
from tf2_msgs.msg import TFMessage

from ros_rl import srv
from ros_rl.tasks.towers import find_towers

RIGS = {
    "robotiq": {"robot__joint_prefix": "left_", "camera__preset": "kinect"},
    "parallel": {"robot__model": "ur5e", "sim__parallel_gripper": True, "camera__preset": "zed"},
    "rg2": {
        "gripper__model": "rg2",
        "workspace__z_max_m": 0.25,
        "gripper__closes_high": False,
        "camera__preset": "orbbec",
    },
    "baxter": {"robot__model": "baxter", "robot__side": "right", "camera__preset": "zed4"},
}


@pytest.mark.parametrize("rig", RIGS)
def test_a_grasp_is_judged_by_where_the_fingers_settle(graph, rig):
    graph.start("simulator", "executor", "heightmap", **RIGS[rig], sim__real_time=False, camera__latency_s=0)
    graph.call(srv.ResetScene, "scene/reset", task="stack", objects=1, seed=2)
    seen = graph.observe()
    (cube,) = find_towers(seen, 0.0).all
    assert seen.color[cube.pixels].std(axis=1).mean() > 20
    x_m, y_m = (cube.centre_m + 0.1 * np.sign(seen.workspace.centre_m - cube.centre_m)).tolist()

    def holds(*what):
        done = graph.execute(act(*what), graph.observe())
        assert (done.error, done.outcome.refusal) == ("", "")
        return done.outcome.holding

    assert not holds("grasp", x_m, y_m)
    assert holds("grasp", *cube.centre_m.tolist())
    assert not holds("place", x_m, y_m)
    np.testing.assert_allclose(find_towers(graph.observe(), 0.0).all[0].centre_m, [x_m, y_m], atol=0.02)


@pytest.mark.parametrize(("rig", "jaws_in_flange"), [("robotiq", [1, 0, 0]), ("baxter", [0, 1, 0])])
def test_the_jaws_close_along_the_yaw_at_each_of_16_angles(graph, rig, jaws_in_flange):
    near = {"robot__home_x_m": 0.45, "robot__home_y_m": -0.62 if rig == "baxter" else -0.35, "robot__home_z_m": 0.05}
    graph.start("simulator", "executor", **RIGS[rig], **near, sim__real_time=False, safety__look_again=False)
    workspace, poses = configured(**RIGS[rig]).workspace, graph.listen(TFMessage, "tf", 1000)
    x_m, y_m = 0.5, workspace.y_min_m + 0.02
    for yaw in np.arange(16) * math.tau / 16:
        poses.clear()
        assert graph.execute(act("grasp", x_m, y_m, yaw), table(workspace=workspace)).error == ""
        lowest = min((each.transforms[0].transform for each in poses), key=lambda pose: pose.translation.z)
        jaws = Rotation.from_quat([getattr(lowest.rotation, axis) for axis in "xyzw"]).apply(jaws_in_flange)
        assert abs(jaws @ [math.cos(yaw), math.sin(yaw), 0]) > math.cos(0.02)
        assert math.dist((lowest.translation.x, lowest.translation.y), (x_m, y_m)) < 0.003
