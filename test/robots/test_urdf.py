"""Arms from other people's URDFs, and URDFs as they are really saved."""

import itertools
import math
import re
from xml.etree import ElementTree

import mujoco
import numpy as np
import pytest
import trimesh
from hypothesis import given
from hypothesis import strategies as st
from urdf_arms import URDFS, settings_of, urdf_of

from ros_rl.core.errors import RosRlError
from ros_rl.core.poses import pose_difference
from ros_rl.core.settings import Settings
from ros_rl.robots.arms import kinematics_of
from ros_rl.robots.efforts import ForceEstimator
from ros_rl.robots.urdf.documents import read_description
from ros_rl.sim.world import World

# The origin and the axis of each joint of an arm that is like no vendor's.
JOINTS = [("0 0 0.2", "0 0 1"), ("0 0 0.1", "0 1 0"), ("0 0 0.45", "0 1 0"), ("0 0 0.2", "0 0 1")]
JOINTS += [("0 0 0.25", "0 1 0"), ("0 0 0.1", "0 0 1")]
BOX = '<box size="0.06 0.06 0.06"/>'


def urdf_text(joints=JOINTS, geometry=BOX, kind="revolute"):
    body = f"<collision><geometry>{geometry}</geometry></collision>"
    lines = ['<?xml version="1.0"?>', '<robot name="arm">', f'<link name="l0">{body}</link>']
    for n, (origin, axis) in enumerate(joints, 1):
        lines += [
            f'<link name="l{n}">{body}</link>',
            f'<joint name="j{n}" type="{kind}"><parent link="l{n - 1}"/><child link="l{n}"/><origin xyz="{origin}"/>',
            f'<axis xyz="{axis}"/><limit lower="-3.1" upper="3.1" velocity="2" effort="90"/></joint>',
        ]
    return "\n".join([*lines, "</robot>"])


def load(path, text=None, **settings):
    if text is not None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
    arm = kinematics_of(Settings().updated({"robot.urdf": str(path), **settings}).robot)
    assert arm.hulls
    return arm


@pytest.mark.parametrize("name", URDFS)
def test_forward_kinematics_equal_those_of_mujocos_own_urdf_importer(name):
    arm = kinematics_of(settings_of(name).robot)
    robot, _ = read_description(str(urdf_of(name)))
    bare = ElementTree.fromstring(
        '<robot name="r"><mujoco><compiler fusestatic="false" boundmass="1" boundinertia="1"/></mujoco></robot>'
    )
    bare.extend(ElementTree.Element("link", name=link.get("name")) for link in robot.findall("link"))
    bare.extend(robot.findall("joint"))
    model = mujoco.MjModel.from_xml_string(ElementTree.tostring(bare, "unicode"))
    data, worst_m = mujoco.MjData(model), 0.0

    def pose(link):
        body = data.body(link)
        return np.block([[body.xmat.reshape(3, 3), body.xpos[:, None]], [np.eye(4)[3]]])

    for joints in np.random.default_rng(0).uniform(*arm.limits_rad.T, (200, len(arm.joint_names))):
        data.qpos[[model.joint(each).qposadr[0] for each in arm.joint_names]] = joints
        mujoco.mj_kinematics(model, data)
        theirs = np.linalg.inv(pose(arm.chain.base_frame)) @ pose(arm.chain.flange_frame) @ arm.link_from_flange
        error_m, error_rad = pose_difference(arm.link_poses(joints[None])[0, -1], theirs)
        worst_m = max(worst_m, error_m, error_rad)
    print(name, worst_m)
    assert worst_m < 1e-6


@pytest.mark.parametrize("name", URDFS)
@given(st.tuples(*[st.floats(0, 1)] * 3), st.floats(-1.5, 1.5))
def test_the_whole_workspace_is_reached_pointing_down_within_the_limits(name, fractions, yaw):
    settings = settings_of(name)
    arm, (low, high) = kinematics_of(settings.robot), np.reshape(settings.workspace.bounds_m, (3, 2)).T
    pose = [*(low + (high - low) * fractions), yaw]
    joints = arm.inverse(np.array(pose))[0]
    np.testing.assert_allclose(arm.tool_pose(joints), pose, atol=1e-4)
    assert arm.forward(joints)[2, 2] < -0.99999
    assert ((arm.limits_rad[:, 0] <= joints) & (joints <= arm.limits_rad[:, 1]))[:-1].all()


def test_an_arm_with_no_closed_form_is_solved_numerically_and_without_jumps(tmp_path):
    skewed = [*JOINTS[:2], ("0.02 0.03 0.45", "0.1 1 0"), *JOINTS[3:4], ("0.03 0 0.25", "0 0.87 0.5"), JOINTS[5]]
    arm = load(tmp_path / "arm.urdf", urdf_text(skewed))
    path = np.linspace([0.35, -0.2, 0.05, -0.5], [0.55, 0.2, 0.25, 0.5], 60)
    joints = arm.inverse(path)
    np.testing.assert_allclose([arm.tool_pose(each) for each in joints], path, atol=1e-6)
    assert np.abs(np.diff(joints, axis=0)).max() < 0.1


def as_xacro(text):
    header = '<robot xmlns:xacro="http://www.ros.org/wiki/xacro" name="arm"><xacro:arg name="up" default="9"/>'
    return text.replace('<robot name="arm">', header).replace("0 0 0.45", "0 0 ${$(arg up) / 2}")


@pytest.mark.parametrize(
    ("name", "text", "settings"),
    [
        ("arm.urdf", urdf_text().replace("\n", "\r\n").encode("utf-8-sig"), {}),
        ("my arm é.URDF", "\n  " + urdf_text().replace("</robot>", "<!-- 90° --><sensor:x/></robot>"), {}),
        ("arm.urdf", urdf_text().replace('"0 0 0.2"', '" 0  0\t2e-1 "').replace('"0 1 0"', '"0 2.0 0"'), {}),
        ("arm.urdf", urdf_text().replace("collision", "visual"), {}),
        ("arm.urdf", urdf_text(kind="continuous"), {}),
        ("arm.urdf.xacro", as_xacro(urdf_text()), {"robot.xacro_args": "up:=0.9"}),
    ],
)
def test_a_urdf_as_users_save_it_gives_the_same_arm(tmp_path, name, text, settings):
    clean, arm = load(tmp_path / "clean.urdf", urdf_text()), load(tmp_path / name, text, **settings)
    np.testing.assert_allclose(arm.origins, clean.origins, atol=1e-12)
    np.testing.assert_allclose([each.radius_m for each in arm.capsules], [each.radius_m for each in clean.capsules])


@pytest.mark.parametrize(("suffix", "unit"), [("stl", 1000), ("dae", 1), ("obj", 1)])
def test_meshes_are_found_in_a_package_that_is_not_installed(tmp_path, suffix, unit):
    (tmp_path / "my_arm/meshes").mkdir(parents=True)
    trimesh.creation.box([0.06 * unit] * 3).export(tmp_path / f"my_arm/meshes/link.{suffix}")
    mesh = f'<mesh filename="package://my_arm/meshes/link.{suffix}" scale="{f"{1 / unit} " * 3}"/>'
    arm = load(tmp_path / "my_arm/urdf/arm.urdf", urdf_text(geometry=mesh))
    for hull in arm.hulls:
        np.testing.assert_allclose(np.ptp(hull.points_m, axis=0), 0.06, atol=1e-6)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (urdf_text()[:-20], "is not valid XML"),
        ("<launch/>", "no <robot>"),
        (urdf_text(JOINTS[:5]), "no single chain of six or seven"),
        (urdf_text().replace('"j3" type="revolute"', '"j3" type="prismatic"'), "six or seven"),
        (urdf_text().replace("0 0 0.45", "0 0 450"), "in metres"),
        (urdf_text().replace("3.1", "178"), "in radians"),
        (urdf_text().replace("0 0 0.45", "0 0 0,45"), "not a valid URDF"),
        (urdf_text(geometry='<mesh filename="package://gone/a.stl"/>'), "'package://gone/a.stl', which was not found"),
        (re.sub("<collision>.*</collision>", "", urdf_text()), "has no geometry"),
        (as_xacro(urdf_text()).replace("$(arg up)", "height"), "xacro cannot expand"),
    ],
)
def test_a_bad_urdf_gets_one_error_with_its_cause(tmp_path, text, message):
    with pytest.raises(RosRlError, match=message):
        load(tmp_path / "arm.urdf", text)


@pytest.mark.parametrize("name", ["panda", "xarm7"])
def test_the_force_on_the_tool_is_estimated_from_joint_torques_that_include_gravity(name):
    world = World(settings_of(name))
    estimator = ForceEstimator(world.kinematics)
    world.advance(0.3)
    tare_n = estimator.force_n(world.joints_rad, world.joint_torques_nm)
    assert np.abs(world.joint_torques_nm).max() > 10
    assert math.hypot(*tare_n) < 20  # The gripper's weight.
    for force_n in itertools.permutations((30.0, -10.0, 0.0)):
        palm = world.model.body("palm").id
        lever_m = world.kinematics.forward(world.joints_rad)[:3, 3] - world.data.xipos[palm]
        world.data.xfrc_applied[palm] = [*force_n, *np.cross(lever_m, force_n)]
        world.advance(0.5)
        np.testing.assert_allclose(
            estimator.force_n(world.joints_rad, world.joint_torques_nm) - tare_n, force_n, atol=1
        )


def test_a_flange_whose_x_points_outwards_gives_the_same_tool(tmp_path):
    rpy = f"0 {-math.pi / 2} 0"
    flange = '<link name="flange"/><joint name="f" type="fixed"><parent link="l6"/><child link="flange"/>'
    flange += f'<origin rpy="{rpy}"/></joint></robot>'
    clean = load(tmp_path / "clean.urdf", urdf_text())
    arm = load(tmp_path / "arm.urdf", urdf_text().replace("</robot>", flange))
    np.testing.assert_allclose(arm.forward(np.ones(6))[:3, 2:], clean.forward(np.ones(6))[:3, 2:], atol=1e-9)
