"""The MuJoCo model of the cell: a table, an arm built from its kinematic table, a gripper and the blocks."""

import itertools
from collections.abc import Iterable, Sequence

import mujoco
import numpy as np
from scipy.spatial import ConvexHull

from ros_rl.core.arrays import Array
from ros_rl.core.poses import quaternion_of
from ros_rl.core.settings import Settings
from ros_rl.core.workspace import Workspace
from ros_rl.robots.arms import kinematics_of
from ros_rl.robots.chain import Kinematics
from ros_rl.robots.gripper import GripperShape
from ros_rl.sim.blocks import Block, vertices_m

STEP_S = 0.004
FRICTION = 0.8
NO_DEPTH_GROUP = 2  # MuJoCo's group of the geoms that give no depth readings
TABLE_HEIGHT_M = 0.5
TABLE_MARGIN_M = 0.06  # beyond the workspace
DAMPING_S = 0.03  # each joint servo's velocity gain over its position gain
_STIFFNESS = (20_000, 2000)  # of the arm's joints, and of the wrist's three
# The servos are integrated explicitly, which the geared rotors' inertia keeps stable. Integrated implicitly, the arm
# accelerates less than the contact solver assumes, and a held cube slides a centimetre ahead of the fingers.
_ROTOR_KG_M2 = (3.0, 0.4)
_RIM_M, _SPRINGY = 0.03, 'condim="1" solref="-4000 0" solimp="0.99 0.99 0.001"'
_METAL, _BLUE, _DARK, _WOOD = "0.78 0.8 0.82 1", "0.45 0.65 0.82 1", "0.2 0.21 0.23 1", "0.76 0.7 0.62 1"


def build_model(settings: Settings, blocks: Sequence[Block], friction: float) -> mujoco.MjModel:
    """The coordinates are the arm's joints, the two fingers, then a free joint for each block that is not fixed.

    Where there are balls the table is a rink: they glide as pucks do on air, and bounce off a rim and each other.
    """
    balls = [index for index, block in enumerate(blocks) if block.shape[0].kind == "sphere"]
    pairs = "".join(f'<pair geom1="{a}.0" geom2="{b}.0" {_SPRINGY}/>' for a, b in itertools.combinations(balls, 2))
    kinematics, z0, grip_n = kinematics_of(settings.robot), settings.workspace.z_min_m, settings.gripper.force_n / 2
    servos = "".join(
        f'<position joint="{index}" kp="{kp}" kv="{kp * DAMPING_S}" forcerange="{-limit} {limit}"/>'
        for index, limit in enumerate(kinematics.torque_limits_nm)
        for kp in [_STIFFNESS[_in_wrist(index, kinematics)]]
    )
    tables = "".join(_table(region, bool(balls)) for region in (settings.workspace, settings.tray) if region)
    tables += _rim(settings.workspace) * bool(balls)
    meshes = "".join(
        f'<mesh name="{index}.{part}" vertex="{_text(piece.dimensions_m.flat)}"/>'
        for index, block in enumerate(blocks)
        for part, piece in enumerate(block.shape)
        if piece.kind == "mesh"
    )
    return mujoco.MjModel.from_xml_string(f"""
        <mujoco>
          <compiler angle="radian"/>
          <option timestep="{STEP_S}" integrator="Euler" cone="elliptic" impratio="10" sleep_tolerance="0.002">
            <flag sleep="enable" eulerdamp="disable"/>
          </option>
          <default>
            <geom condim="4" solref="0.008 1" friction="{friction} 0.005 0.0001" density="600" conaffinity="3"/>
            <default class="robot">
              <geom contype="2" conaffinity="0" density="1000" rgba="{_METAL}"/>
            </default>
          </default>
          <asset>{meshes}</asset>
          <worldbody>
            <geom type="plane" size="0 0 1" pos="0 0 {z0 - TABLE_HEIGHT_M}" rgba="0.93 0.94 0.96 1"/>
            {tables}{_keep_out_boxes(settings)}
            <geom type="cylinder" size="0.085" fromto="0 0 {min(z0, 0) - TABLE_HEIGHT_M} 0 0 0.01" rgba="{_DARK}"
                  contype="0" conaffinity="0"/>
            {_capsules(kinematics, 0, 'contype="0" conaffinity="0"')}
            {_arm(kinematics, _gripper(kinematics.flange_from_tool, GripperShape.of(settings.gripper)))}
            {"".join(_block(index, block) for index, block in enumerate(blocks))}
          </worldbody>
          <contact>{pairs}</contact>
          <tendon>
            <fixed name="jaws"><joint joint="left" coef="1"/><joint joint="right" coef="1"/></fixed>
          </tendon>
          <equality><joint joint1="left" joint2="right" solref="0.008 1"/></equality>
          <actuator>
            {servos}
            <position tendon="jaws" kp="4000" forcerange="{-grip_n} {grip_n}"/>
          </actuator>
        </mujoco>""")


def _table(region: Workspace, slick: bool) -> str:
    x0, x1, y0, y1, z0, _ = region.bounds_m
    size = _text([(x1 - x0) / 2 + TABLE_MARGIN_M, (y1 - y0) / 2 + TABLE_MARGIN_M, TABLE_HEIGHT_M / 2])
    place, surface = _text([*region.centre_m, z0 - TABLE_HEIGHT_M / 2]), 'priority="1" condim="1"' * slick
    return f'<geom type="box" size="{size}" pos="{place}" rgba="{_WOOD}" {surface}/>'


def _keep_out_boxes(settings: Settings) -> str:
    """Nothing collides with them and no ray meets them. Only distances to them are measured."""
    return "".join(
        f'<geom name="keep-out {index}" type="box" pos="{_text(box.mean(axis=1))}" '
        f'size="{_text(np.ptp(box, axis=1) / 2)}" contype="0" conaffinity="0" rgba="0 0 0 0"/>'
        for index, box in enumerate(np.reshape(settings.safety.keep_out_m, (-1, 3, 2)))
    )


def _rim(region: Workspace) -> str:
    """Just outside it."""
    x0, x1, y0, y1, z0, _ = region.bounds_m
    (x, y), half, out = region.centre_m, _RIM_M / 2, _RIM_M / 2 + 0.005
    rails = [(at, y, half, (y1 - y0) / 2 + _RIM_M) for at in (x0 - out, x1 + out)]
    rails += [(x, at, (x1 - x0) / 2 + _RIM_M, half) for at in (y0 - out, y1 + out)]
    return "".join(
        f'<geom type="box" pos="{_text([*rail[:2], z0 + half])}" size="{_text([*rail[2:], half])}" rgba="{_METAL}" '
        f'priority="1" {_SPRINGY}/>'
        for rail in rails
    )


def _in_wrist(joint: int, kinematics: Kinematics) -> bool:
    return joint >= len(kinematics.joint_names) - 3


def _capsules(kinematics: Kinematics, link: int, attributes: str = "") -> str:
    return "".join(
        f'<geom type="capsule" size="{each.radius_m}" fromto="{_text([*each.start_m, *each.end_m])}" '
        f'rgba="{_BLUE if each.housing else _METAL}" {attributes}/>'
        for each in kinematics.body
        if each.link == link
    )


def _arm(kinematics: Kinematics, gripper: str) -> str:
    inner = f'<body {_placed(kinematics.origins[-1])} gravcomp="1"><site name="flange"/>{gripper}</body>'
    for index in reversed(range(len(kinematics.joint_names))):
        inner = f"""
            <body {_placed(kinematics.origins[index])} childclass="robot" gravcomp="1">
              <joint name="{index}" range="{_text(kinematics.limits_rad[index])}"
                     armature="{_ROTOR_KG_M2[_in_wrist(index, kinematics)]}"/>
              {_capsules(kinematics, index + 1)}{inner}
            </body>"""
    return inner


def _gripper(flange_from_tool: Array, shape: GripperShape) -> str:
    """In the tool's frame, whose origin is between the fingertips."""
    palm_m = flange_from_tool[2, 3] - shape.finger_length_m
    finger_size = _text([shape.finger_thickness_m / 2, shape.finger_width_m / 2, shape.finger_length_m / 2])
    fingers = "".join(
        f"""<body name="{name}" pos="{side * shape.finger_thickness_m / 2} 0 {-shape.finger_length_m / 2}" gravcomp="1">
              <joint name="{name}" type="slide" axis="{side} 0 0" damping="60" armature="0.5"
                     range="{shape.closed_gap_m / 2} {shape.open_gap_m / 2}"/>
              <geom type="box" size="{finger_size}" rgba="{_DARK}"/>
            </body>"""
        for name, side in (("left", 1), ("right", -1))
    )
    palm_size = _text([shape.palm_thickness_m / 2, shape.palm_width_m / 2, palm_m / 2])
    palm = f'<geom type="box" size="{palm_size}" pos="0 0 {-shape.finger_length_m - palm_m / 2}" rgba="{_DARK}"/>'
    return f'<body name="palm" {_placed(flange_from_tool)} gravcomp="1">{palm}{fingers}</body>'


def _placed(pose: Array) -> str:
    return f'pos="{_text(pose[:3, 3])}" quat="{_text(quaternion_of(pose)[[3, 0, 1, 2]])}"'


def _block(index: int, block: Block) -> str:
    material = "" if block.gives_depth else f'group="{NO_DEPTH_GROUP}" '
    if block.mass_kg:
        material += f'density="{block.mass_kg / sum(ConvexHull(vertices_m(piece)).volume for piece in block.shape)}" '
    geoms = "".join(
        f'<geom name="{index}.{part}" type="{piece.kind}" rgba="{_text([*block.rgb, 1])}" {material}'
        + (f'mesh="{index}.{part}"/>' if piece.kind == "mesh" else f'size="{_text(piece.dimensions_m)}"/>')
        for part, piece in enumerate(block.shape)
    )
    quaternion_wxyz = block.turn.as_quat()[[3, 0, 1, 2]]
    joint = "" if block.fixed else "<freejoint/>"
    return f'<body pos="{_text(block.position_m)}" quat="{_text(quaternion_wxyz)}">{joint}{geoms}</body>'


def _text(numbers: Iterable[float]) -> str:
    return " ".join(f"{number:.9g}" for number in numbers)
