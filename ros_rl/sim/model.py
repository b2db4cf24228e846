"""The MuJoCo model of the cell: a table, an arm built from its kinematic table, a gripper and the blocks."""

from collections.abc import Iterable, Sequence

import mujoco

from ros_rl.core.settings import Settings
from ros_rl.robots import gripper
from ros_rl.robots.ur import JOINT_LIMITS_RAD, JOINT_NAMES, TORQUE_LIMITS_NM, TWISTS_RAD, UrKinematics
from ros_rl.sim.blocks import Block

STEP_S = 0.004
FRICTION = 0.8
TABLE_HEIGHT_M = 0.5
TABLE_MARGIN_M = 0.06  # beyond the workspace
DAMPING_S = 0.03  # each joint servo's velocity gain over its position gain
_STIFFNESS = (20_000, 20_000, 20_000, 2000, 2000, 2000)
# The servos are integrated explicitly, which the geared rotors' inertia keeps stable. Integrated implicitly, the arm
# accelerates less than the contact solver assumes, and a held cube slides a centimetre ahead of the fingers.
_ROTOR_KG_M2 = (3.0, 3.0, 3.0, 0.4, 0.4, 0.4)
_GRIP_FORCE_N = 20  # each finger
_METAL, _BLUE, _DARK = "0.78 0.8 0.82 1", "0.45 0.65 0.82 1", "0.2 0.21 0.23 1"


def build_model(settings: Settings, blocks: Sequence[Block], friction: float) -> mujoco.MjModel:
    """The coordinates are the six joints, the two fingers, then a free joint for each block."""
    x0, x1, y0, y1, z0, _ = settings.workspace.bounds_m
    table_size = _text([(x1 - x0) / 2 + TABLE_MARGIN_M, (y1 - y0) / 2 + TABLE_MARGIN_M, TABLE_HEIGHT_M / 2])
    servos = "".join(
        f'<position joint="{name}" kp="{kp}" kv="{kp * DAMPING_S}" forcerange="{-limit} {limit}"/>'
        for name, kp, limit in zip(JOINT_NAMES, _STIFFNESS, TORQUE_LIMITS_NM, strict=True)
    )
    meshes = "".join(
        f'<mesh name="{index}.{part}" vertex="{_text(piece.numbers_m.flat)}"/>'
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
            <geom type="box" size="{table_size}" rgba="0.76 0.7 0.62 1"
                  pos="{_text([*settings.workspace.centre_m, z0 - TABLE_HEIGHT_M / 2])}"/>
            <geom type="cylinder" size="0.085" fromto="0 0 {min(z0, 0) - TABLE_HEIGHT_M} 0 0 0.01" rgba="{_DARK}"
                  contype="0" conaffinity="0"/>
            <body euler="0 0 3.141592653589793" childclass="robot" gravcomp="1">
              {_arm(UrKinematics.of(settings.robot))}
            </body>
            {"".join(_block(index, block) for index, block in enumerate(blocks))}
          </worldbody>
          <tendon>
            <fixed name="jaws"><joint joint="left" coef="1"/><joint joint="right" coef="1"/></fixed>
          </tendon>
          <equality><joint joint1="left" joint2="right" solref="0.008 1"/></equality>
          <actuator>
            {servos}
            <position tendon="jaws" kp="4000" forcerange="{-_GRIP_FORCE_N} {_GRIP_FORCE_N}"/>
          </actuator>
        </mujoco>""")


def _arm(kinematics: UrKinematics) -> str:
    a, d = kinematics.a_m, kinematics.d_m
    shoulder_m, elbow_m = 0.135, 0.015  # how far the two long tubes stand off the arm's plane

    def tube(radius_m: float, ends_m: list[float], rgba: str = _METAL, kind: str = "capsule") -> str:
        return f'<geom type="{kind}" size="{radius_m}" fromto="{_text(ends_m)}" rgba="{rgba}"/>'

    links = [
        tube(0.06, [0, 0, 0.07, 0, 0, d[0] + 0.02], _BLUE),
        tube(0.058, [0, 0, 0.04, 0, 0, shoulder_m], _BLUE) + tube(0.043, [0, 0, shoulder_m, a[1], 0, shoulder_m]),
        tube(0.052, [0, 0, elbow_m, 0, 0, shoulder_m], _BLUE) + tube(0.036, [0, 0, elbow_m, a[2], 0, elbow_m]),
        tube(0.039, [0, 0, 0, 0, 0, d[3]], _BLUE),
        tube(0.039, [0, 0, 0, 0, 0, d[4]], _BLUE),
        tube(0.039, [0, 0, -0.04, 0, 0, d[5]], _BLUE, "cylinder"),
    ]
    inner = _gripper(kinematics.tool_length_m)
    for index in reversed(range(6)):
        limit = JOINT_LIMITS_RAD[index]
        inner = f"""
            <body gravcomp="1">
              <joint name="{JOINT_NAMES[index]}" range="{-limit} {limit}" armature="{_ROTOR_KG_M2[index]}"/>
              {links[index]}
              <body pos="{a[index]} 0 {d[index]}" euler="{TWISTS_RAD[index]} 0 0" gravcomp="1">{inner}</body>
            </body>"""
    return inner


def _gripper(length_m: float) -> str:
    palm_m = length_m - gripper.FINGER_LENGTH_M
    finger_size = _text([gripper.FINGER_THICKNESS_M / 2, gripper.FINGER_WIDTH_M / 2, gripper.FINGER_LENGTH_M / 2])
    fingers = "".join(
        f"""<body pos="{side * gripper.FINGER_THICKNESS_M / 2} 0 {(palm_m + length_m) / 2}" gravcomp="1">
              <joint name="{name}" type="slide" axis="{side} 0 0" range="0 {gripper.OPEN_GAP_M / 2}"
                     damping="60" armature="0.5"/>
              <geom type="box" size="{finger_size}" rgba="{_DARK}"/>
            </body>"""
        for name, side in (("left", 1), ("right", -1))
    )
    palm_size = _text([gripper.PALM_THICKNESS_M / 2, gripper.PALM_WIDTH_M / 2, palm_m / 2])
    return f'<geom type="box" size="{palm_size}" pos="0 0 {palm_m / 2}" rgba="{_DARK}"/>{fingers}'


def _block(index: int, block: Block) -> str:
    geoms = "".join(
        f'<geom type="{piece.kind}" rgba="{_text([*block.rgb, 1])}" '
        + (f'mesh="{index}.{part}"/>' if piece.kind == "mesh" else f'size="{_text(piece.numbers_m)}"/>')
        for part, piece in enumerate(block.shape)
    )
    quaternion_wxyz = block.turn.as_quat()[[3, 0, 1, 2]]
    return f'<body pos="{_text(block.position_m)}" quat="{_text(quaternion_wxyz)}"><freejoint/>{geoms}</body>'


def _text(numbers: Iterable[float]) -> str:
    return " ".join(f"{number:.9g}" for number in numbers)
