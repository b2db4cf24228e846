"""The MJCF model of the workcell: a table, an arm built from its kinematic parameters, a gripper and the blocks."""

import itertools
from collections.abc import Iterable, Sequence

import mujoco
import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.core.poses import quaternion_of
from ros_rl.core.settings import Settings
from ros_rl.core.workspace import Workspace
from ros_rl.robots.arms import kinematics_of
from ros_rl.robots.gripper import GripperShape
from ros_rl.robots.kinematics import Kinematics
from ros_rl.sim.blocks import Block, volume_m3
from ros_rl.sim.suction_cup import LIP_ANCHORS

STEP_S = 0.004  # Of the physics.
FLOATING_AXES = 4  # The x, y, z and yaw of a gripper without an arm.
FINGER_STIFFNESS_N_M = 4000  # Of the servo on the gap between the fingers.
NO_DEPTH_GROUP = 2  # MuJoCo's group of the geoms that give no depth readings.
TABLE_HEIGHT_M = 0.5
TABLE_MARGIN_M = 0.06  # How far the table extends beyond the workspace.
DAMPING_S = 0.03  # Each joint servo's velocity gain over its position gain.
# A UR5's servos: the stiffness in N m/rad, the rotor's inertia in kg m², and the torque in N m.
# The servos are integrated explicitly, which the geared rotors' inertia keeps stable. Integrated implicitly, the arm
# accelerates less than the contact solver assumes, and a held cube slides a centimetre ahead of the fingers.
_ARM_SERVO = 20_000, 3.0, 150
_WRIST_SERVO = 2000, 0.4, 28  # Of the last three joints.
_SERVO_SCALES = 0.3, 2.5
_GYRATION_M = 0.06  # Of a URDF's link, about its centre of mass.
_RIM_M = 0.03  # The height and the thickness of the rim that keeps balls on the table.
_ELASTIC_CONTACT = 'condim="1" solref="-4000 0" solimp="0.99 0.99 0.001"'
_METAL_RGBA = "0.78 0.8 0.82 1"
_BLUE_RGBA = "0.45 0.65 0.82 1"
_DARK_RGBA = "0.2 0.21 0.23 1"
_WOOD_RGBA = "0.76 0.7 0.62 1"
_TOTE_RGBA = "0.42 0.5 0.6 1"
# A pen has almost no inertia about its axis, and without this its spin can make the integration diverge.
_STEADIED_JOINT = '<joint type="free" armature="0.000002"/>'
# MuJoCo scales a contact's stiffness with the object's mass. By default the fingers sink 6 mm into a part of 10 g.
_STIFF_CONTACT = 'priority="1" condim="6" solimp="0.98 0.998 0.001"'
# As soft as bellows: an object sags by under a millimetre, and tilts by some degrees if it is held off its centre.
_LIP_CONSTRAINT = 'body2="palm" anchor="0 0 0" active="false" solref="0.015 1" solimp="0.7 0.7 0.001"'


def build_model(settings: Settings, blocks: Sequence[Block], friction: float, floating: bool = False) -> mujoco.MjModel:
    """Compile the workcell with these objects in it.

    `qpos` holds the arm's joints, the two fingers, and then a free joint for each block that is not fixed. `ctrl` holds
    the joints' set points and then the gripper's gap. With `floating`, the TCP's x, y, z and yaw replace the arm.

    If any toy block is a ball, the table is frictionless and has a rim: balls glide as pucks do on an air table, and
    bounce off the rim and each other.
    """
    kinematics = kinematics_of(settings.robot)
    table_z_m = settings.workspace.z_min_m
    floor_z_m = table_z_m - TABLE_HEIGHT_M
    pedestal_z_m = min(table_z_m, 0) - TABLE_HEIGHT_M
    finger_force_n = settings.gripper.force_n / 2
    balls = [index for index, block in enumerate(blocks) if block.shape[0].kind == "sphere" and not block.material]
    ball_pairs = "".join(
        f'<pair geom1="{a}.0" geom2="{b}.0" {_ELASTIC_CONTACT}/>' for a, b in itertools.combinations(balls, 2)
    )
    tables = "".join(_table(region, bool(balls)) for region in (settings.workspace, settings.tray) if region)
    if balls:
        tables += _rim(settings.workspace)
    meshes = "".join(
        f'<mesh name="{index}.{part}" vertex="{_text(piece.dimensions_m.flat)}"/>'
        for index, block in enumerate(blocks)
        for part, piece in enumerate(block.shape)
        if piece.kind == "mesh"
    )
    gripper = GripperShape.of(settings.gripper)
    movable = [index for index, block in enumerate(blocks) if gripper.suction and not block.fixed]
    lips = "".join(f'<connect body1="object {index}" {_LIP_CONSTRAINT}/>' * LIP_ANCHORS for index in movable)
    if floating:
        robot, servos = _floating_gripper(settings.robot.tool_length_m, gripper)
    else:
        hand = _gripper(kinematics.flange_from_tool, gripper)
        meshes += "".join(
            f'<mesh name="hull {index}" vertex="{_text(hull.points_m.flat)}"/>'
            for index, hull in enumerate(kinematics.hulls)
        )
        robot = _link_geoms(kinematics, 0, 'contype="0" conaffinity="0"') + _arm(kinematics, hand)
        servos = _joint_servos(kinematics)
    return mujoco.MjModel.from_xml_string(f"""
        <mujoco>
          <compiler angle="radian"/>
          <size nuser_geom="1"/>
          <option timestep="{STEP_S}" integrator="Euler" cone="elliptic" impratio="10" sleep_tolerance="0.002">
            <flag sleep="enable" eulerdamp="disable"/>
          </option>
          <default>
            <geom condim="4" solref="0.008 1" friction="{friction} 0.005 0.0001" density="600" conaffinity="3"/>
            <default class="robot">
              <geom contype="2" conaffinity="0" density="1000" rgba="{_METAL_RGBA}"/>
            </default>
          </default>
          <asset>{meshes}</asset>
          <worldbody>
            <geom type="plane" size="0 0 1" pos="0 0 {floor_z_m}" rgba="0.93 0.94 0.96 1"/>
            {tables}{_tote(settings)}{_keep_out_boxes(settings)}
            <geom type="cylinder" size="0.085" fromto="0 0 {pedestal_z_m} 0 0 0.01" rgba="{_DARK_RGBA}"
                  contype="0" conaffinity="0"/>
            {robot}
            {"".join(_block(index, block, friction) for index, block in enumerate(blocks))}
          </worldbody>
          <contact>{ball_pairs}</contact>
          <tendon>
            <fixed name="jaws"><joint joint="left" coef="1"/><joint joint="right" coef="1"/></fixed>
          </tendon>
          <equality><joint joint1="left" joint2="right" solref="0.008 1"/>{lips}</equality>
          <actuator>
            {servos}
            <position tendon="jaws" kp="{FINGER_STIFFNESS_N_M}" forcerange="{-finger_force_n} {finger_force_n}"/>
          </actuator>
        </mujoco>""")


def _table(region: Workspace, frictionless: bool) -> str:
    x_min, x_max, y_min, y_max, table_z_m, _ = region.bounds_m
    size = _text([(x_max - x_min) / 2 + TABLE_MARGIN_M, (y_max - y_min) / 2 + TABLE_MARGIN_M, TABLE_HEIGHT_M / 2])
    position = _text([*region.centre_m, table_z_m - TABLE_HEIGHT_M / 2])
    surface = 'priority="1" condim="1"' if frictionless else ""
    return f'<geom type="box" size="{size}" pos="{position}" rgba="{_WOOD_RGBA}" {surface}/>'


def _tote(settings: Settings) -> str:
    return "".join(
        f'<geom type="box" pos="{_text(wall.mean(axis=1))}" size="{_text(np.ptp(wall, axis=1) / 2)}" '
        f'rgba="{_TOTE_RGBA}"/>'
        for wall in np.reshape(settings.tote.walls_m(settings.workspace), (-1, 3, 2))
    )


def _keep_out_boxes(settings: Settings) -> str:
    """Return geoms that nothing collides with and no ray hits. `ContactMonitor` measures distances to them."""
    return "".join(
        f'<geom name="keep-out {index}" type="box" pos="{_text(box.mean(axis=1))}" '
        f'size="{_text(np.ptp(box, axis=1) / 2)}" contype="0" conaffinity="0" rgba="0 0 0 0"/>'
        for index, box in enumerate(np.reshape(settings.safety.keep_out_m, (-1, 3, 2)))
    )


def _rim(region: Workspace) -> str:
    """Return four rails just outside the region."""
    x_min, x_max, y_min, y_max, table_z_m, _ = region.bounds_m
    centre_x, centre_y = region.centre_m
    half_m = _RIM_M / 2
    offset_m = half_m + 0.005
    rails = [(x, centre_y, half_m, (y_max - y_min) / 2 + _RIM_M) for x in (x_min - offset_m, x_max + offset_m)]
    rails += [(centre_x, y, (x_max - x_min) / 2 + _RIM_M, half_m) for y in (y_min - offset_m, y_max + offset_m)]
    return "".join(
        f'<geom type="box" pos="{_text([x, y, table_z_m + half_m])}" size="{_text([half_x, half_y, half_m])}" '
        f'rgba="{_METAL_RGBA}" priority="1" {_ELASTIC_CONTACT}/>'
        for x, y, half_x, half_y in rails
    )


def _servo(joint: int, kinematics: Kinematics) -> tuple[float, float]:
    """Return a joint's stiffness in N m/rad and its rotor's inertia in kg m². Those of a URDF scale with its torque."""
    stiffness, armature, torque_nm = _WRIST_SERVO if joint >= len(kinematics.joint_names) - 3 else _ARM_SERVO
    scale = np.clip(kinematics.torque_limits_nm[joint] / torque_nm, *_SERVO_SCALES) if kinematics.hulls else 1.0
    return scale * stiffness, scale * armature


def _joint_servos(kinematics: Kinematics) -> str:
    servos = []
    for joint, limit_nm in enumerate(kinematics.torque_limits_nm):
        kp = _servo(joint, kinematics)[0]
        gains = f'kp="{kp}" kv="{kp * DAMPING_S}"'
        servos.append(f'<position joint="{joint}" {gains} forcerange="{-limit_nm} {limit_nm}"/>')
    return "".join(servos)


def _link_geoms(kinematics: Kinematics, link: int, attributes: str = "") -> str:
    if kinematics.hulls:
        return "".join(
            f'<geom type="mesh" mesh="hull {index}" rgba="{_METAL_RGBA if link % 2 else _BLUE_RGBA}" {attributes}/>'
            for index, hull in enumerate(kinematics.hulls)
            if hull.link == link
        )
    return "".join(
        f'<geom type="capsule" size="{capsule.radius_m}" fromto="{_text([*capsule.start_m, *capsule.end_m])}" '
        f'rgba="{_BLUE_RGBA if capsule.housing else _METAL_RGBA}" {attributes}/>'
        for capsule in kinematics.capsules
        if capsule.link == link
    )


def _inertial(kinematics: Kinematics, joint: int) -> str:
    """Return the mass that a URDF gives a link. A built-in arm's links have the density of water."""
    if kinematics.masses is None:
        return ""
    *centre_m, mass_kg = kinematics.masses[joint]
    mass_kg = max(mass_kg, 0.01)
    inertia = _text([mass_kg * _GYRATION_M**2] * 3)
    return f'<inertial pos="{_text(centre_m)}" mass="{mass_kg}" diaginertia="{inertia}"/>'


def _arm(kinematics: Kinematics, gripper: str) -> str:
    """Return the links as nested bodies, built from the flange back to the base."""
    bodies = f'<body {_pose_attributes(kinematics.origins[-1])} gravcomp="1"><site name="flange"/>{gripper}</body>'
    for index in reversed(range(len(kinematics.joint_names))):
        armature = _servo(index, kinematics)[1]
        bodies = f"""
            <body {_pose_attributes(kinematics.origins[index])} childclass="robot" gravcomp="1">
              <joint name="{index}" range="{_text(kinematics.limits_rad[index])}" armature="{armature}"/>
              {_inertial(kinematics, index)}{_link_geoms(kinematics, index + 1)}{bodies}
            </body>"""
    return bodies


def _floating_gripper(tool_length_m: float, shape: GripperShape) -> tuple[str, str]:
    """Return the body and the servos of a gripper that points down, and moves in x, y, z and yaw."""
    axes = ("slide", "1 0 0"), ("slide", "0 1 0"), ("slide", "0 0 1"), ("hinge", "0 0 1")
    joints = "".join(
        f'<joint name="{index}" type="{kind}" axis="{axis}" armature="10"/>' for index, (kind, axis) in enumerate(axes)
    )
    flange_from_tool = np.eye(4)
    flange_from_tool[2, 3] = tool_length_m
    hand = f'<body pos="0 0 {tool_length_m}" quat="0 1 0 0">{_gripper(flange_from_tool, shape)}</body>'
    gains = f'kp="50000" kv="{50000 * DAMPING_S}"'
    servos = "".join(f'<position joint="{index}" {gains}/>' for index in range(FLOATING_AXES))
    inertia = '<inertial pos="0 0 0" mass="1" diaginertia="0.01 0.01 0.01"/>'
    return f'<body childclass="robot" gravcomp="1">{inertia}{joints}{hand}</body>', servos


def _gripper(flange_from_tool: Array, shape: GripperShape) -> str:
    """Return the palm and the fingers. The palm's body is at the TCP, between the fingertips."""
    palm_length_m = flange_from_tool[2, 3] - shape.finger_length_m
    finger_size = _text([shape.finger_thickness_m / 2, shape.finger_width_m / 2, shape.finger_length_m / 2])
    fingers = "".join(
        f"""<body name="{name}" pos="{side * shape.finger_thickness_m / 2} 0 {-shape.finger_length_m / 2}" gravcomp="1">
              <joint name="{name}" type="slide" axis="{side} 0 0" damping="60" armature="0.5"
                     range="{shape.closed_gap_m / 2} {shape.open_gap_m / 2}"/>
              <geom type="box" size="{finger_size}" rgba="{_DARK_RGBA}"/>
            </body>"""
        for name, side in (("left", 1), ("right", -1))
    )
    palm_size = _text([shape.palm_thickness_m / 2, shape.palm_width_m / 2, palm_length_m / 2])
    palm_z_m = -shape.finger_length_m - palm_length_m / 2
    palm = f'<geom type="box" size="{palm_size}" pos="0 0 {palm_z_m}" rgba="{_DARK_RGBA}"/>'
    return f'<body name="palm" {_pose_attributes(flange_from_tool)} gravcomp="1">{palm}{fingers}</body>'


def _pose_attributes(pose: Array) -> str:
    return f'pos="{_text(pose[:3, 3])}" quat="{_text(quaternion_of(pose)[[3, 0, 1, 2]])}"'


def _block(index: int, block: Block, friction: float) -> str:
    material = "" if block.gives_depth else f'group="{NO_DEPTH_GROUP}" '
    if block.mass_kg:
        material += f'density="{block.mass_kg / sum(map(volume_m3, block.shape))}" '
    if surface := block.material:
        frictions = _text([friction * surface.friction_factor, 0.005, surface.rolling_friction_m])
        material += f'{_STIFF_CONTACT} friction="{frictions}" user="{int(surface.shiny)}" '
    geoms = "".join(
        f'<geom name="{index}.{part}" type="{piece.kind}" rgba="{_text([*block.rgb, 1])}" {material}'
        + (f'mesh="{index}.{part}"/>' if piece.kind == "mesh" else f'size="{_text(piece.dimensions_m)}"/>')
        for part, piece in enumerate(block.shape)
    )
    quaternion_wxyz = block.rotation.as_quat()[[3, 0, 1, 2]]
    joint = "" if block.fixed else _STEADIED_JOINT if block.material else "<freejoint/>"
    pose = f'pos="{_text(block.position_m)}" quat="{_text(quaternion_wxyz)}"'
    return f'<body name="object {index}" {pose}>{joint}{geoms}</body>'


def _text(numbers: Iterable[float]) -> str:
    return " ".join(f"{number:.9g}" for number in numbers)
