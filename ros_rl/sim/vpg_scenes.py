"""The scene files of VPG (Zeng et al., 2018): a line for each block, with its mesh, colour and pose."""

import re
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from ros_rl.core.errors import RosRlError
from ros_rl.core.files import read_text
from ros_rl.sim.blocks import SHAPES, Block

MAX_OBJECTS = 40
_LOW_M, _HIGH_M = (-0.724, -0.224, -0.02), (-0.276, 0.224, 0.4)  # VPG's workspace; unused blocks are parked outside
_TABLE_M = 0.001
_ZYX, _ZXY = (Rotation.from_matrix(rows) for rows in ([[0, 0, 1], [0, 1, 0], [-1, 0, 0]], np.eye(3)[[2, 0, 1]]))
# The files' poses are of the frames that VPG's simulator gave the meshes. These turn our shapes into those frames.
_MESHES = {
    "0.obj": ("triangle", _ZYX),
    "1.obj": ("arch", _ZYX),
    "2.obj": ("half cube", Rotation.identity()),
    "3.obj": ("plank", Rotation.identity()),
    "4.obj": ("cube", Rotation.identity()),
    "6.obj": ("cuboid", Rotation.identity()),
    "7.obj": ("half cylinder", _ZXY),
    "8.obj": ("cylinder", _ZXY),
}
_FORM = "A line is a mesh such as 4.obj, then r, g, b, x, y, z (metres) and three angles (radians)."


def read_vpg_scene(path: Path) -> list[Block]:
    """The blocks that are on VPG's table, standing on z = 0."""
    lines = [line.partition("#")[0].strip() for line in read_text(path, "scene file").splitlines()]
    blocks = [_block(line, f"Line {at} of the scene file '{path}'") for at, line in enumerate(lines, 1) if line]
    blocks = [block for block in blocks if ((block.position_m > _LOW_M) & (block.position_m < _HIGH_M)).all()]
    if not 1 <= len(blocks) <= MAX_OBJECTS:
        raise RosRlError(
            f"The scene file '{path}' has {len(blocks)} blocks in VPG's workspace (x {_LOW_M[0]} to {_HIGH_M[0]} m, "
            f"y {_LOW_M[1]} to {_HIGH_M[1]} m). Put 1 to {MAX_OBJECTS} there."
        )
    return blocks


def _block(line: str, source: str) -> Block:
    words = re.split(r"[\s;]+", line)
    if len(words) != 10:  # then commas are separators, and not decimal marks
        words = re.split(r"[\s;,]+", line)
    mesh, *fields = [word.strip("\"',").replace(",", ".") for word in words if word] or [""]
    try:
        numbers = np.array(fields, float).reshape(9)
    except ValueError:
        raise RosRlError(f"{source} is not a mesh and nine numbers. {_FORM}") from None
    if not np.isfinite(numbers).all():
        raise RosRlError(f"{source} holds NaN or an infinity. {_FORM}")
    if mesh.lower() not in _MESHES:
        raise RosRlError(f"{source} names the mesh '{mesh[:40]}'. Use one of {', '.join(_MESHES)}.")
    name, frame = _MESHES[mesh.lower()]
    red, green, blue = np.clip(numbers[:3] / (255 if numbers[:3].max() > 1 else 1), 0, 1).tolist()
    position_m = numbers[3:6] - (0, 0, _TABLE_M)
    return Block(SHAPES[name], (red, green, blue), position_m, Rotation.from_euler("XYZ", numbers[6:]) * frame)
