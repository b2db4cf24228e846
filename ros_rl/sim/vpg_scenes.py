"""Reading the test scenes of VPG (Zeng et al., 2018): a line for each block, with its mesh, colour and pose."""

import re
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from ros_rl.core.errors import RosRlError
from ros_rl.core.files import read_text
from ros_rl.sim.blocks import SHAPES, Block

MAX_OBJECTS = 40  # In a scene of any kind.
_WORKSPACE_MIN_M = (-0.724, -0.224, -0.02)  # VPG's own. Its files park unused blocks outside it.
_WORKSPACE_MAX_M = (-0.276, 0.224, 0.4)
_TABLE_Z_M = 0.001
# The files give the poses of the frames that VPG's simulator gave the meshes. These rotate our shapes into them.
_ZYX = Rotation.from_matrix([[0, 0, 1], [0, 1, 0], [-1, 0, 0]])
_ZXY = Rotation.from_matrix([[0, 0, 1], [1, 0, 0], [0, 1, 0]])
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
_FORMAT_HINT = "A line is a mesh such as 4.obj, then r, g, b, x, y, z (metres) and three angles (radians)."


def read_vpg_scene(path: Path) -> list[Block]:
    """Return the blocks in VPG's workspace, in VPG's frame but with the table at z = 0."""
    lines = [line.partition("#")[0].strip() for line in read_text(path, "scene file").splitlines()]
    listed = [
        _parse_block(line, f"Line {number} of the scene file '{path}'") for number, line in enumerate(lines, 1) if line
    ]
    low_m, high_m = _WORKSPACE_MIN_M, _WORKSPACE_MAX_M
    blocks = [block for block in listed if ((block.position_m > low_m) & (block.position_m < high_m)).all()]
    if not 1 <= len(blocks) <= MAX_OBJECTS:
        raise RosRlError(
            f"The scene file '{path}' has {len(blocks)} blocks in VPG's workspace (x {low_m[0]} to {high_m[0]} m, "
            f"y {low_m[1]} to {high_m[1]} m). Put 1 to {MAX_OBJECTS} there."
        )
    return blocks


def _parse_block(line: str, source: str) -> Block:
    words = re.split(r"[\s;]+", line)
    if len(words) != 10:  # Then commas are separators, and not decimal marks.
        words = re.split(r"[\s;,]+", line)
    mesh, *fields = [word.strip("\"',").replace(",", ".") for word in words if word] or [""]
    try:
        numbers = np.array(fields, float).reshape(9)
    except ValueError:
        raise RosRlError(f"{source} is not a mesh and nine numbers. {_FORMAT_HINT}") from None
    if not np.isfinite(numbers).all():
        raise RosRlError(f"{source} holds NaN or an infinity. {_FORMAT_HINT}")
    if mesh.lower() not in _MESHES:
        raise RosRlError(f"{source} names the mesh '{mesh[:40]}'. Use one of {', '.join(_MESHES)}.")
    name, mesh_from_shape = _MESHES[mesh.lower()]
    red, green, blue = np.clip(numbers[:3] / (255 if numbers[:3].max() > 1 else 1), 0, 1).tolist()
    position_m = numbers[3:6] - (0, 0, _TABLE_Z_M)
    rotation = Rotation.from_euler("XYZ", numbers[6:]) * mesh_from_shape
    return Block(SHAPES[name], (red, green, blue), position_m, rotation)
