"""Our kinematic tables against example-robot-data's URDFs, and against ur_calibration's files."""

import math
from importlib.metadata import PackageNotFoundError, distribution
from xml.etree import ElementTree

import numpy as np
import pytest
import transforms3d
import yaml
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from ros_rl.core.errors import RosRlError
from ros_rl.core.poses import pose_difference
from ros_rl.core.robot_settings import RobotSettings
from ros_rl.robots.arms import kinematics_of
from ros_rl.robots.baxter import mount_pose, mount_setting
from ros_rl.robots.ur import UrKinematics

QUARTER = math.pi / 2
UR5 = {
    "shoulder": (0, 0, 0.089159, 0, 0, 0),
    "upper_arm": (0, 0, 0, QUARTER, 0, 0),
    "forearm": (-0.425, 0, 0, 0, 0, 0),
    "wrist_1": (-0.39225, 0, 0.10915, 0, 0, 0),
    "wrist_2": (0, -0.09465, 0, QUARTER, 0, 0),
    "wrist_3": (0, 0.0823, 0, QUARTER, math.pi, math.pi),
}


def urdf_pose(urdf, base, link, angles):
    if link == base:
        return np.eye(4)
    joint = next(each for each in urdf.findall("joint") if each.find("child").get("link") == link)
    xyz, rpy = ([float(word) for word in joint.find("origin").get(key, "0 0 0").split()] for key in ("xyz", "rpy"))
    pose = transforms3d.affines.compose(xyz, transforms3d.euler.euler2mat(*rpy), np.ones(3))
    if joint.get("type") != "fixed":
        axis = [float(word) for word in joint.find("axis").get("xyz").split()]
        pose = pose @ transforms3d.axangles.axangle2aff(axis, angles[joint.get("name")])
    return urdf_pose(urdf, base, joint.find("parent").get("link"), angles) @ pose


@pytest.mark.parametrize(
    ("robot", "file", "base", "flange"),
    [
        (RobotSettings(), "ur_description/urdf/ur5_robot.urdf", "base_link", "tool0"),
        (RobotSettings(model="baxter"), "baxter_description/urdf/baxter.urdf", "base", "left_hand_link"),
        (RobotSettings(model="baxter", side="right"), "baxter_description/urdf/baxter.urdf", "base", "right_hand_link"),
    ],
)
def test_forward_kinematics_agree_with_an_independent_model(robot, file, base, flange):
    try:
        path = distribution("example-robot-data").locate_file(f"cmeel.prefix/share/example-robot-data/robots/{file}")
    except PackageNotFoundError:
        pytest.skip("example-robot-data is not installed; ./run test installs it")
    urdf, arm = ElementTree.parse(path).getroot(), kinematics_of(robot)
    joints = np.random.default_rng(0).uniform(*arm.limits_rad.T, (100, len(arm.joint_names)))
    theirs = [urdf_pose(urdf, base, flange, dict(zip(arm.joint_names, each, strict=True))) for each in joints]
    worst = np.max([pose_difference(*pair) for pair in zip(arm.link_poses(joints)[:, -1], theirs, strict=True)], axis=0)
    print(f"{flange}: {worst[0] * 1000:.5f} mm")
    assert (worst < 1e-4).all()


@given(st.floats(0.385, 0.833), st.floats(0.036, 0.484), st.floats(-0.12, 0.14), st.floats(-1.5, 1.5), st.booleans())
def test_baxter_reaches_its_whole_workspace_with_either_arm(x_m, y_m, z_m, yaw_rad, right):
    arm = kinematics_of(RobotSettings(model="baxter", side="right" if right else "left", tool_length_m=0.158))
    pose = np.array([x_m, -y_m if right else y_m, z_m, yaw_rad])
    joints = arm.inverse(pose)[0]
    np.testing.assert_allclose(arm.tool_pose(joints), pose, atol=1e-6)
    assert ((arm.limits_rad[:-1, 0] < joints[:-1]) & (joints[:-1] < arm.limits_rad[:-1, 1])).all()


@given(st.lists(st.floats(-0.4, 0.4), min_size=7, max_size=7))
def test_all_seven_joints_solve_for_a_tilted_pose(offsets_rad):
    arm = kinematics_of(RobotSettings(model="baxter"))
    seed = arm.inverse(np.array([0.6, 0.26, 0.05, 0]))
    flange = arm.link_poses(seed + offsets_rad)[:, -1]
    np.testing.assert_allclose(arm.link_poses(arm.solve(flange, seed))[:, -1], flange, atol=1e-7)


@pytest.mark.parametrize("mount", ["0.031 0.212 0.124 0 0 0.8", "[0.031, 0.212, 0.124, 0.012, -0.009, 0.8]"])
def test_a_baxter_is_solved_for_its_own_arm_mount(mount):
    robot, nominal_robot = RobotSettings(model="baxter", arm_mount=mount), RobotSettings(model="baxter")
    arm, pose = kinematics_of(robot), np.array([0.6, 0.1, 0.05, 0.3])
    joints = arm.inverse(pose)[0]
    np.testing.assert_allclose(arm.tool_pose(joints), pose, atol=1e-7)
    assert arm.forward(joints)[2, 2] == pytest.approx(-1)
    mount_from_tool = np.linalg.inv(mount_pose(nominal_robot)) @ kinematics_of(nominal_robot).forward(joints)
    np.testing.assert_allclose(arm.forward(joints), mount_pose(robot) @ mount_from_tool, atol=1e-9)
    np.testing.assert_allclose(np.array(mount_setting(mount_pose(robot)).split(), float)[[0, 5]], [0.031, 0.8])


@pytest.mark.parametrize(
    ("robot", "message"),
    [
        ({"arm_mount": "0.02 0.22 0.12"}, "x y z roll pitch yaw"),
        ({"arm_mount": "0.02 0.22 0.12 0 0 nan"}, "x y z roll pitch yaw"),
        ({"arm_mount": "from tf"}, "x y z roll pitch yaw"),
        ({"arm_mount": "24.6 219.6 118.6 0 0 0.785"}, "from the nominal"),
        ({"arm_mount": "0.025 0.22 0.119 0 0 45"}, "from the nominal"),
        ({"arm_mount": "0.025 0.22 0.119 0 0 0.785", "side": "right"}, "robot.side"),
        ({"arm_mount": "0.025 0.22 0.119 0 0 0.785", "model": "ur5"}, "is for Baxter"),
    ],
)
def test_a_malformed_or_implausible_arm_mount_is_refused(robot, message):
    with pytest.raises(RosRlError, match=message):
        kinematics_of(RobotSettings(**{"model": "baxter"} | robot))


def calibration_file(folder, **links):
    content = {
        name: dict(zip(("x", "y", "z", "roll", "pitch", "yaw"), row, strict=True)) for name, row in links.items()
    }
    (folder / "kinematics.yaml").write_text(yaml.safe_dump({"kinematics": content | {"hash": "calib_1"}}))
    return str(folder / "kinematics.yaml")


def test_a_calibrated_ur_is_solved_for_its_own_lengths(tmp_path):
    pose, nominal = np.array([0.6, 0.1, 0.05, 0.3]), kinematics_of(RobotSettings())
    joints = nominal.inverse(pose)[0]
    same = UrKinematics(RobotSettings(kinematics=calibration_file(tmp_path, **UR5)))
    np.testing.assert_allclose(same.forward(joints), nominal.forward(joints), atol=1e-9)
    links = UR5 | {"forearm": (-0.423, 0, 0, 0.002, 0, 0)}
    arm = UrKinematics(RobotSettings(kinematics=calibration_file(tmp_path, **links)))
    assert 0.001 < pose_difference(arm.forward(joints), nominal.forward(joints))[0] < 0.004
    np.testing.assert_allclose(arm.tool_pose(arm.inverse(pose)[0]), pose, atol=1e-7)
    assert Rotation.from_matrix(arm.forward(arm.inverse(pose)[0])[:3, :3]).apply([0, 0, 1])[2] == pytest.approx(-1)


def test_a_kinematics_file_of_another_model_or_with_a_link_missing_is_refused(tmp_path):
    with pytest.raises(RosRlError, match="of another model"):
        UrKinematics(RobotSettings(model="ur5e", kinematics=calibration_file(tmp_path, **UR5)))
    with pytest.raises(RosRlError, match="ur_calibration writes"):
        UrKinematics(RobotSettings(kinematics=calibration_file(tmp_path, shoulder=UR5["shoulder"])))
