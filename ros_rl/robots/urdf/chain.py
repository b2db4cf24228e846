"""Extracts an arm's serial chain from a URDF: its joints, and the links that move with each."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np
from scipy.spatial.transform import Rotation

from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError, unknown_name_error
from ros_rl.core.poses import inverse
from ros_rl.robots.urdf.meshes import numbers_of, origin_of

DEFAULT_BASE = "base_link"
DEFAULT_FLANGE = "tool0"
_JOINT_COUNTS = (6, 7)
_ROTARY = ("revolute", "continuous")
_FLANGE_NAMES = (r"tool0$", r"link_?8$", r"link_eef$", r"end_effector", r"link_ee$", r"flange$")  # The best first.
_DEFAULT_SPEED_RAD_S = 1.0  # For a joint that gives none, or 0, as CAD exporters write.
_DEFAULT_TORQUE_NM = 100.0
_MAX_REACH_M = 5.0
_MAX_FINGER_RANGE_RAD = 2.1
_ON_AXIS_M = 0.005

PlacedLink = tuple[Element, Array]  # A <link>, and its 4 x 4 pose in the frame of the body that it is fixed to.


@dataclass(frozen=True, eq=False)
class Chain:
    """A serial chain whose frames are turned so that each joint's axis is z. Body 0 is the base.

    Attributes:
        path: The file that it came from.
        base_frame: The link in whose frame it is given.
        flange_frame: The link at which it ends.
        names: Of the joints, from the base outwards.
        link_from_flange: The rotation of that link, 4 x 4, after which its z points out along the last joint's axis.
        origins: Each joint's 4 x 4 pose in the body before it, and then the flange's in the last body.
        limits: (joints, 4): the lower and upper angle in rad, the speed in rad/s and the torque in N m.
        bodies: For the base and for each joint, the links that are rigidly joined to it.
    """

    path: Path
    base_frame: str
    flange_frame: str
    names: list[str]
    link_from_flange: Array
    origins: list[Array]
    limits: Array
    bodies: list[list[PlacedLink]]


def read_chain(robot: Element, path: Path, base: str, flange: str) -> Chain:
    """Return the chain between two links. If the URDF lacks `DEFAULT_BASE` or `DEFAULT_FLANGE`, that end is sought."""
    try:
        return _chain(_LinkTree(robot, path), base, flange)
    except (AttributeError, LookupError, RecursionError, ValueError) as error:
        raise RosRlError(f"'{path}' is not a valid URDF ({error!r}). Check it with `check_urdf`.") from None


class _LinkTree:
    def __init__(self, robot: Element, path: Path) -> None:
        self.path = path
        self.links = {link.attrib["name"]: link for link in robot.findall("link")}
        self.joint_above = {_link_name(joint, "child"): joint for joint in robot.findall("joint")}

    def joints_to(self, link: str) -> list[Element]:
        """Return the joints from the root down to a link."""
        joint = self.joint_above.get(link)
        return [] if joint is None else [*self.joints_to(_link_name(joint, "parent")), joint]

    def rotary_joints_to(self, link: str) -> list[Element]:
        """Return the joints down to a link that could be an arm's. One that turns only a little is a finger's."""
        rotary = [joint for joint in self.joints_to(link) if joint.get("type") in _ROTARY]
        return [joint for joint in rotary if not 0 < np.diff(_range_rad(joint))[0] < _MAX_FINGER_RANGE_RAD]

    def fixed_below(self, link: str, pose: Array) -> Iterator[PlacedLink]:
        """Yield a link and all that hang from it by fixed joints."""
        yield self.links[link], pose
        for child, joint in self.joint_above.items():
            if _link_name(joint, "parent") == link and joint.get("type") == "fixed":
                yield from self.fixed_below(child, pose @ origin_of(joint))

    def find_flange(self) -> str:
        """Return the link that ends the arm, by the usual names; or else the child of its last joint."""
        counts = {name: len(self.rotary_joints_to(name)) for name in self.links}
        ends = [name for name, count in counts.items() if count in _JOINT_COUNTS]
        named = next(filter(None, ([name for name in ends if re.search(each, name)] for each in _FLANGE_NAMES)), [])
        last = [name for name in ends if self.joint_above[name] is self.rotary_joints_to(name)[-1]]
        found = named or [name for name in last if counts[name] == max(counts.values())]
        if len(found) != 1:
            raise RosRlError(
                f"'{self.path}' has no single chain of six or seven revolute joints with a recognisable end. Name "
                f"the arm's last link as robot.flange_frame{': ' + ', '.join((found or ends)[:12]) if ends else ''}."
            )
        return found[0]


def _chain(tree: _LinkTree, base: str, flange: str) -> Chain:
    if flange == DEFAULT_FLANGE and flange not in tree.links:
        flange = tree.find_flange()
    if flange not in tree.links:
        raise unknown_name_error(f"robot.flange_frame of '{tree.path}'", flange, tree.links)
    joints = tree.joints_to(flange)
    moving = [joint for joint in joints if joint.get("type") != "fixed"]
    if base == DEFAULT_BASE and base not in tree.links and moving:
        base = _link_name(moving[0], "parent")
    if base not in tree.links:
        raise unknown_name_error(f"workspace.frame of '{tree.path}'", base, tree.links)
    above_base = tree.joints_to(base)
    pose = np.eye(4)
    for joint in (each for each in above_base if each not in joints):  # The base may be on a side branch.
        if joint.get("type") != "fixed":
            raise RosRlError(f"'{base}' is not fixed to the arm's base in '{tree.path}'. Correct workspace.frame.")
        pose = inverse(origin_of(joint)) @ pose
    joints = [joint for joint in joints if joint not in above_base]
    _check_joints([joint for joint in joints if joint.get("type") != "fixed"], tree.path, base, flange)

    names, origins, limits, bodies = [], [], [], list[list[PlacedLink]]()
    on_last: list[PlacedLink] = []
    for joint in joints:
        if joint.get("type") == "fixed":
            pose = pose @ origin_of(joint)
        else:
            # Only the base's own link counts, since a table or a wall may be fixed to it too.
            bodies = bodies or [[(tree.links[_link_name(joint, "parent")], pose)]]
            link_from_body = _z_onto(numbers_of(joint.find("axis"), "xyz", "1 0 0"))
            names.append(joint.attrib["name"])
            origins.append(pose @ origin_of(joint) @ link_from_body)
            limits.append(_limits(joint, tree.path))
            pose, on_last = link_from_body.T, []
            bodies.append(list(tree.fixed_below(_link_name(joint, "child"), pose)))
        on_last.append((tree.links[_link_name(joint, "child")], pose))
    bodies[-1] = on_last  # What else is fixed to the last link is the end effector, which the settings describe.
    if (reach_m := sum(np.linalg.norm(each[:3, 3]) for each in origins[1:])) > _MAX_REACH_M:
        raise RosRlError(f"The links of '{tree.path}' are {reach_m:.0f} m long. Give its lengths in metres.")
    link_from_flange = _pointing_out(origins[-1], pose)
    origins.append(pose @ link_from_flange)
    return Chain(tree.path, base, flange, names, link_from_flange, origins, np.array(limits), bodies)


def _pointing_out(last_joint: Array, body_from_link: Array) -> Array:
    """Return the rotation that turns a link's z along the last joint's axis, away from the joint before that."""
    out_m = last_joint[:3, 3] @ last_joint[:3, 2] + body_from_link[2, 3]
    axis = body_from_link[2, :3] * math.copysign(1, out_m if abs(out_m) > _ON_AXIS_M else body_from_link[2, 2])
    return np.eye(4) if axis[2] > 0.999 else _z_onto(axis.tolist())


def _check_joints(joints: list[Element], path: Path, base: str, flange: str) -> None:
    for joint in joints:
        if joint.get("type") not in _ROTARY or joint.find("mimic") is not None:
            raise RosRlError(
                f"The joint '{joint.get('name')}' of '{path}' is not an independent revolute or continuous one. Name "
                "links on the arm's side of it as workspace.frame and robot.flange_frame."
            )
    if len(joints) not in _JOINT_COUNTS:
        raise RosRlError(
            f"'{path}' has {len(joints)} joints from '{base}' to '{flange}', but an arm must have six or seven. "
            "Check workspace.frame and robot.flange_frame."
        )


def _range_rad(joint: Element) -> list[float]:
    if joint.get("type") == "continuous":  # Some drivers wrap its angle, so it never crosses half a turn.
        return [-math.pi, math.pi]
    return [numbers_of(joint.find("limit"), key, "0")[0] for key in ("lower", "upper")]


def _limits(joint: Element, path: Path) -> list[float]:
    lower, upper = _range_rad(joint)
    speed, torque = (numbers_of(joint.find("limit"), key, "0")[0] for key in ("velocity", "effort"))
    if not 0 < upper - lower <= 10 * math.tau:
        raise RosRlError(
            f"The joint '{joint.get('name')}' of '{path}' runs from {lower:g} to {upper:g}. Give its limits in radians."
        )
    return [lower, upper, speed if speed > 0 else _DEFAULT_SPEED_RAD_S, torque if torque > 0 else _DEFAULT_TORQUE_NM]


def _z_onto(axis: list[float]) -> Array:
    pose = np.eye(4)
    pose[:3, :3] = Rotation.align_vectors([axis], [(0, 0, 1)])[0].as_matrix()
    return pose


def _link_name(joint: Element, role: str) -> str:
    return joint.findall(role)[0].attrib["link"]
