"""Labelling grasps with the floating gripper, and training the grasp network on them."""

import json
import math

import numpy as np
import pytest
from scenes import cell_of_scene

from ros_rl.affordance.grasps.network import grasp_network
from ros_rl.sim.floating_gripper import FloatingGripper
from ros_rl.store.checkpoint import Checkpoint
from ros_rl.training.pretraining.fitting import fit, read_examples, validation_loss
from ros_rl.training.pretraining.labelling import label_heap, write_views


def test_the_floating_gripper_labels_by_physics_and_restores_the_heap():
    world, _ = cell_of_scene({"box": [0.04, 0.12, 0.04], "at": [0.5, 0.0]})
    gripper = FloatingGripper(world)
    grasps = {
        "across the bar": ([0.5, 0.0, 0.015, 0.0], 0.06, True),
        "beside it": ([0.6, 0.0, 0.015, 0.0], 0.06, False),
        "onto it": ([0.5, 0.0, 0.015, math.pi / 2], 0.06, False),
        "too narrow": ([0.5, 0.0, 0.015, 0.0], 0.02, False),
        "across it again": ([0.5, 0.0, 0.015, 0.0], 0.06, True),
    }
    for name, (tool, opening_m, held) in grasps.items():
        assert gripper.try_grasp(np.array(tool), opening_m) == held, name


def test_the_network_fits_labelled_grasps(tmp_path):
    write_views(file := tmp_path / "labels.npz", label_heap(0, None) + label_heap(1, None))
    examples, network = read_examples([file]), grasp_network(0)
    assert 0.3 < examples.labels.mean() < 1
    before = validation_loss(network, examples)
    assert fit(network, examples, examples, 30, lambda message: None) < 0.6 * before


@pytest.mark.slow
def test_pretraining_resumes_to_the_same_weights(cli, tmp_path):
    command = "pretrain", "--out", tmp_path, "--heaps", 20, "--json"
    path = tmp_path / json.loads(cli(*command)[1])["checkpoint"]
    first, labelled_at = Checkpoint.read(path), (tmp_path / "labels-00000.npz").stat().st_mtime_ns
    path.unlink()
    (tmp_path / "labels-00001.npz").unlink()
    assert cli(*command)[0] == 0
    assert (tmp_path / "labels-00000.npz").stat().st_mtime_ns == labelled_at
    np.testing.assert_equal(Checkpoint.read(path).tensors, first.tensors)
