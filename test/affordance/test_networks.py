"""The Q-networks: symmetry, agreement of training and inference, checkpoints, and converted snapshots."""

import json
import math
import os
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scenes import act, configured, table, transition
from scipy.ndimage import gaussian_filter

from ros_rl.affordance.grid import ActionIndex, Grid
from ros_rl.affordance.learner import QLearner
from ros_rl.affordance.networks import create_network, restore_network, trunks
from ros_rl.affordance.networks.pyramid import crop
from ros_rl.affordance.networks.rotating import RotatingNetwork
from ros_rl.core.errors import RosRlError
from ros_rl.core.heightmap import Heightmap
from ros_rl.store.checkpoint import Checkpoint
from ros_rl.tasks import make_task


def small_workspace(side_m, length_m=None, **changes):
    bounds = {"x_min_m": 0.4, "x_max_m": 0.4 + (length_m or side_m), "y_min_m": 0, "y_max_m": side_m}
    return configured(**{f"workspace__{name}": value for name, value in bounds.items()}, **changes)


def random_heightmap(settings, seed=0):
    height = gaussian_filter(np.random.default_rng(seed).normal(0.03, 0.3, settings.workspace.shape), 4).clip(0, 0.1)
    return Heightmap(
        settings.workspace, height.astype(np.float32), np.repeat(height[..., None] * 2000, 3, 2).astype("u1")
    )


def values(network, settings, heightmap, mask=None):
    grid = Grid.of(heightmap, make_task(settings))
    return network.values(network.encode(grid), np.ones_like(grid.masks) if mask is None else mask)


def q_value(network, settings, heightmap, index):
    state = network.encode(Grid.of(heightmap, make_task(settings)))
    return network.value(network([state], [index], None), index.primitive).item()


@pytest.mark.parametrize(
    ("name", "resolution_m", "history"),
    [("pyramid", 0.002, False), ("pyramid", 0.002, True), ("equivariant", 0.004, True)],
)
def test_one_action_and_the_whole_map_give_the_same_values(name, resolution_m, history):
    # At 4 mm the equivariant network computes every pixel, and interpolates none.
    settings = small_workspace(
        0.148, 0.244, network__name=name, workspace__resolution_m=resolution_m, network__depth_history=history
    )
    network, heightmap = create_network(settings), random_heightmap(settings)
    q_maps = values(network, settings, heightmap)
    indices = [ActionIndex(*map(int, each)) for each in np.random.default_rng(0).integers(q_maps.shape, size=(30, 4))]
    indices += [ActionIndex(0, 0, 0, 0), ActionIndex(*(size - 1 for size in q_maps.shape))]
    singles = [q_value(network, settings, heightmap, index) for index in indices]
    np.testing.assert_allclose(singles, [q_maps[index] for index in indices], atol=0.02 * np.std(singles))


def test_the_equivariant_network_gives_the_same_values_inside_a_mask_when_it_skips_the_rest():
    settings = small_workspace(0.148, 0.244)
    network, heightmap = create_network(settings), random_heightmap(settings)
    mask = np.random.default_rng(0).random((3, 37, 61)) < 0.01
    whole, part = (values(network, settings, heightmap, each).swapaxes(0, 1) for each in (None, mask))
    np.testing.assert_allclose(part[:, mask], whole[:, mask], atol=1e-6)
    assert (part == 0).mean() > 0.5


@pytest.mark.parametrize(("name", "equivariant"), [("equivariant", True), ("pyramid", False), ("efficientnet", True)])
def test_rotating_the_heightmap_rotates_the_q_maps(name, equivariant):
    settings = small_workspace(0.064, network__name=name, task__name="clear")
    network, heightmap = create_network(settings), random_heightmap(settings)
    rotated = Heightmap(
        settings.workspace, *(np.rot90(each, -1).copy() for each in (heightmap.height_m, heightmap.color))
    )
    mask = np.broadcast_to(np.array([True, name != "efficientnet", name != "efficientnet"])[:, None, None], (3, 16, 16))
    plain = values(network, settings, heightmap, mask)
    expected = np.roll(np.rot90(plain, -1, axes=(2, 3)), 4, axis=1)  # +x becomes +y
    assert (np.abs(values(network, settings, rotated, mask) - expected).mean() < 0.2 * plain[0].std()) == equivariant


@pytest.mark.parametrize("name", ["equivariant", "pyramid", "efficientnet"])
@pytest.mark.parametrize("symmetric", [True, False])
def test_grasps_half_a_turn_apart_share_a_value_on_request_and_pushes_never(name, symmetric):
    settings = small_workspace(0.064, network__name=name, network__symmetric_grasps=symmetric)
    network, heightmap = create_network(settings), random_heightmap(settings)

    def same_after_half_turn(primitive):
        one, other = (
            q_value(network, settings, heightmap, ActionIndex(primitive, rotation, 5, 9)) for rotation in (3, 11)
        )
        return one == pytest.approx(other, abs=5e-5)  # Samples are rounded to uint8.

    assert (same_after_half_turn(0), same_after_half_turn(1)) == (False, symmetric)
    assert same_after_half_turn(2) == (symmetric and name != "efficientnet")


@given(st.integers(0, 15), st.integers(0, 15), st.booleans())
def test_an_augmented_action_still_points_at_the_same_thing(rotation, crop_rotations, mirrored):
    heights, angle = np.zeros((1, 80, 80), np.float32), rotation * math.tau / 16
    row, column = round(40 + 15 * math.sin(angle)), round(30 + 15 * math.cos(angle))
    heights[0, row - 1 : row + 2, column - 1 : column + 2] = 1
    (patch,), patch_rotation = crop(heights, ActionIndex(0, rotation, 40, 30), 23, crop_rotations, mirrored)
    found = (np.indices(patch.shape) * patch).sum(axis=(1, 2)) / patch.sum() - 23
    np.testing.assert_allclose(
        found,
        15 * np.array([math.sin(patch_rotation * math.tau / 16), math.cos(patch_rotation * math.tau / 16)]),
        atol=1,
    )


def test_the_trunks_have_the_published_sizes_and_dilation_doubles_the_resolution():
    def size(trunk):
        return sum(each.numel() for each in trunk.parameters()), tuple(trunk(torch.zeros(1, 3, 64, 64)).shape[1:])

    assert size(trunks.densenet121()) == (7_978_856 - 1_025_000, (1024, 2, 2))  # Without the classifier.
    assert size(trunks.efficientnet_b0(False)) == (5_288_548 - 1_281_000, (1280, 2, 2))
    assert size(trunks.efficientnet_b0(True)) == (5_288_548 - 1_281_000, (1280, 4, 4))


def test_a_rotating_network_learns_and_its_checkpoint_gives_the_same_values():
    changes = {
        "learner__batch_size": 1,
        "learner__updates_per_action": 6,
        "learner__averaging": 1,
        "task__pushes": False,
    }
    settings = small_workspace(0.064, network__name="efficientnet", learner__learning_rate=3e-4, **changes)
    learner, cube, index = (
        QLearner(settings),
        table((0.432, 0.032, 0.05), workspace=settings.workspace),
        ActionIndex(1, 0, 8, 8),
    )
    first = q_value(learner.average, settings, cube, index)
    learner.learn(transition(cube, act("grasp", 0.433, 0.033), cube, first + 1, succeeded=True, finished=True))
    loaded = restore_network(Checkpoint.from_bytes(learner.checkpoint(1, "").to_bytes(), ""), small_workspace(0.064))
    assert q_value(loaded, settings, cube, index) == q_value(learner.average, settings, cube, index) > first + 0.3


def test_imagenet_weights_load_into_every_trunk_and_those_of_another_architecture_are_refused(tmp_path):
    tensors = {f"features.{name}": tensor for name, tensor in trunks.efficientnet_b0(False).state_dict().items()}
    torch.save(tensors | {"classifier.1.bias": torch.zeros(1000)}, tmp_path / "b0.pth")
    settings = configured(network__name="efficientnet", network__imagenet=str(tmp_path / "b0.pth"))
    for trunk in create_network(settings).trunks.values():
        assert all(torch.equal(tensor, tensors[f"features.{name}"]) for name, tensor in trunk.state_dict().items())
    with pytest.raises(RosRlError, match="torchvision's weights for densenet"):
        create_network(settings.updated({"network.name": "densenet"}))


@pytest.fixture(scope="module")
def snapshot():
    """A network, and its weights as VPG's old PyTorch named them. It has no place branch."""
    network = RotatingNetwork(
        configured(network__name="densenet", network__marks=False, network__symmetric_grasps=False)
    )
    tensors = {"push_color_trunk.classifier.bias": torch.zeros(1000)}
    for name, tensor in network.state_dict().items():
        kind, part, rest = name.split(".", 2)
        if kind == "heads" and part != "place":
            tensors[f"{part}net.{part}-{rest}"] = tensor
        elif not part.startswith("place"):
            old = rest.replace(".norm1", ".norm.1").replace(".conv2", ".conv.2")
            tensors[f"{part}_trunk.features.{old}"] = tensor
    return network, tensors


@pytest.mark.parametrize("reactive", [False, True])
def test_an_upstream_snapshot_converts(cli, tmp_path, snapshot, reactive):
    network, tensors = snapshot
    if reactive:
        last = [name for name in tensors if name.endswith("-conv1.weight")]
        tensors = tensors | {name: torch.cat([3 * tensors[name], 2 * tensors[name], tensors[name]]) for name in last}
    torch.save(tensors, tmp_path / "snapshot.pth", _use_new_zipfile_serialization=reactive)
    args = "convert", tmp_path / "snapshot.pth", "--out", tmp_path / "policy.safetensors", "--task"
    assert "convert it for the task 'clear'" in cli(*args, "stack")[2]
    assert cli(*args, "clear")[0] == 0
    settings, index = small_workspace(0.064, task__name="clear"), ActionIndex(1, 3, 5, 9)
    converted = restore_network(Checkpoint.read(tmp_path / "policy.safetensors"), settings)
    output = q_value(network, settings, random_heightmap(settings), index)
    expected = 1 / (1 + math.exp(-output)) if reactive else output
    assert q_value(converted, settings, random_heightmap(settings), index) == pytest.approx(expected, abs=1e-4)


def test_a_snapshot_is_never_run_as_code_nor_written_over(cli, tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    path = tmp_path / "snapshot.pth"
    torch.save({"weight": Trap()}, path)
    status, _, err = cli("convert", path, "--task", "clear", "--out", tmp_path / "policy.safetensors")
    assert (status, list(tmp_path.iterdir())) == (2, [path])
    assert "never run" in err
    assert "would be lost" in cli("convert", path, "--task", "clear", "--out", path)[2]


def test_the_cost_report_counts_parameters_and_operations(cli):
    pyramid = json.loads(cli("network", "pyramid", "--set", "network.marks=false", "--device", "cpu", "--json")[1])
    levels = [(2, 16, 156), (16, 32, 152), (32, 32, 144), (32, 32, 128), (32, 32, 112)]
    products = sum(9 * a * b * side**2 for a, b, side in levels) + (144 * 96 + 96 * 32) * 112**2 + 96
    assert (pyramid["operations"], pyramid["device"]) == (2 * products, "cpu")
    assert pyramid["parameters"] == sum(9 * a * b + b for a, b, _ in levels) + 145 * 96 + 96 + 97 * 32


def test_a_checkpoint_of_an_unknown_network_is_refused():
    checkpoint = QLearner(configured()).checkpoint(0, "")
    for name, message in (("transformer", "not in this release"), ("pyramid", "do not fit")):
        with pytest.raises(RosRlError, match=message):
            restore_network(replace(checkpoint, network=name), configured())
