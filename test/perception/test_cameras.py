"""Several cameras, and one on the wrist."""

import numpy as np
import pytest
from scenes import CUBE, act, cell_with

from ros_rl import srv
from ros_rl.core.poses import pose_from_rpy
from ros_rl.perception.fusion import fuse
from ros_rl.tasks.towers import find_towers

TOWER = ((0.05, 0.05, 0.2), 0.58, 0.0, 0)


def fused_heightmap(**changes):
    _, cell = cell_with(TOWER, (CUBE, 0.4, 0.12, 0), **changes)
    return fuse({name: camera.capture() for name, camera in cell.cameras.items()}, cell.settings)


def test_a_second_camera_fills_the_shadows_and_a_wrong_pose_gets_a_warning():
    one, two = fused_heightmap(), fused_heightmap(camera2__preset="kinect")
    shadow = np.s_[105:119, 90:130]
    assert np.isnan(one.heightmap.height_m[shadow]).mean() > 0.9
    assert np.isnan(two.heightmap.height_m[shadow]).mean() < 0.2
    assert (two.disagreement, two.heightmap.top_m) == ("", pytest.approx(0.2, abs=0.003))
    assert (
        "'camera' and 'camera2' differ"
        in fused_heightmap(camera2__preset="kinect", sim__pose_error_m=0.02).disagreement
    )


@pytest.mark.slow
def test_a_wrist_camera_from_a_matrix_file_and_a_compressed_fixed_one_agree_through_the_graph(graph):
    wrist = {"camera__on_wrist": True, "robot__home_z_m": 0.42}
    np.savetxt(graph.folder / "wrist.txt", cell_with(**wrist)[1].camera.parent_from_camera)
    topics = {"camera2__depth_topic": "b/depth/compressedDepth", "camera2__color_topic": "b/color/compressed"}
    settings = wrist | topics | {"camera__pose": str(graph.folder / "wrist.txt"), "sim__real_time": False}
    graph.start("simulator", "heightmap", "executor", **settings, camera__latency_s=0, camera2__latency_s=0)
    graph.call(srv.ResetScene, "scene/reset", task="stack", objects=2, seed=2)
    seen = graph.observe()
    first, _ = find_towers(seen, 0.0).all
    assert graph.execute(act("grasp", *first.centre_m.tolist()), seen).outcome.holding
    assert len(find_towers(graph.observe(), 0.0).all) == 1
    assert graph.says("heightmap") == "ready"

    np.savetxt(graph.folder / "wrist.txt", pose_from_rpy((0.02, 0, 0.02)) @ np.loadtxt(graph.folder / "wrist.txt"))
    graph.interrupt("heightmap")
    graph.start("heightmap", **settings)
    graph.says("heightmap")
    graph.observe()
    graph.until(lambda: "Calibrate both again" in graph.says("heightmap"))
