"""Demonstrations from a bag of camera frames and joint states."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ros_rl.conversions.topics import ACTIVE_SKILL
from ros_rl.core.errors import RosRlError
from ros_rl.core.frames import Frame
from ros_rl.core.settings import Settings
from ros_rl.core.streaming import PERIOD_S, ArmState
from ros_rl.perception.coarse_heightmap import coarse_heightmap
from ros_rl.robots.arms import kinematics_of
from ros_rl.robots.gripper import GripperShape
from ros_rl.skills.cloning.demonstrations import seen
from ros_rl.skills.context import CUT_M, SPEED_M_S
from ros_rl.store.bags.cameras import BagCameras
from ros_rl.store.bags.motions import BagArm
from ros_rl.store.bags.reader import Bag

_FINGERS_M, _PAUSE_S = 0.002, 1.0  # in a period, when they move; and with no skill, between two episodes


@dataclass(frozen=True)
class _Tick:
    frames: list[Frame]
    arm: ArmState
    skill: str
    call: int
    episode: int


def steps_in(bag: Bag, settings: Settings, skill: str = "") -> Iterator[dict[str, Any]]:
    """Ten a second. The bag's `skills/active` names each one's skill; or else all are of `skill`, and one episode.

    A step spreads over two periods. So a skill is shown the pose half a period later, and taught the two's mean speed.
    """
    in_color = settings.cloning.sees in ("color", "both")
    ticks = (itertools.islice(each, at, None) for at, each in enumerate(itertools.tee(_ticks(bag, settings, skill), 3)))
    for now, then, later in zip(*ticks, strict=False):
        joints_rad = (now.arm.joints_rad + then.arm.joints_rad) / 2
        arm = replace(now.arm, tool=kinematics_of(settings.robot).tool_pose(joints_rad), joints_rad=joints_rad)
        working = abs(then.arm.gap_m - arm.gap_m) > _FINGERS_M and then.arm.closed == arm.closed
        if not now.skill or working or settings.workspace.margin_m(*arm.tool[:2]) < 0:
            continue
        later = later if later.call == now.call else now  # a skill ends at rest, whatever the next one does
        stride = later.arm.tool - now.arm.tool
        stride[3] = math.remainder(stride[3], math.tau)
        view = coarse_heightmap(now.frames, settings.workspace, min(now.arm.tool[2], arm.tool[2]) + CUT_M)
        yield seen([view], arm, settings.workspace, in_color) | {
            "spots_m": np.zeros((2, 2)),
            "located": False,
            "tool_velocity": stride / (2 * PERIOD_S),
            "joint_velocity": (later.arm.joints_rad - now.arm.joints_rad) / (2 * PERIOD_S),
            "closed": then.arm.closed,
            "skill": now.skill,
            "call": now.call,
            "episode": now.episode,
            "solves": True,
        }


def _ticks(bag: Bag, settings: Settings, skill: str) -> Iterator[_Tick]:
    cameras, arm, shape = BagCameras(bag, settings), BagArm(bag, settings), GripperShape.of(settings.gripper)
    names = {bag.need(ACTIVE_SKILL, "Say which skill it shows, with --skill.")} if not skill else set()
    kinematics = kinematics_of(settings.robot)
    due_s, gap_m, closed = 0.0, None, False
    call, episode, active_s = 0, 0, math.inf
    for message in cameras.messages(arm.topics | names):
        if message.topic in names:
            episode += not skill and message.time_s > active_s + _PAUSE_S
            skill, call, active_s = str(message.content.data), call + 1, message.time_s
        elif message.topic in arm.topics:
            arm.feed(message)
        else:
            cameras.feed(message)
        if message.time_s < due_s or not cameras.has_frames or arm.joints_rad is None or arm.gap_m is None:
            continue
        due_s = max(due_s, message.time_s - PERIOD_S / 2) + PERIOD_S
        if gap_m is None:
            closed = shape.share_at(arm.gap_m) < 0.9
        elif abs(arm.gap_m - gap_m) > _FINGERS_M:
            closed = arm.gap_m < gap_m
        gap_m, tool = arm.gap_m, kinematics.tool_pose(arm.joints_rad)
        state = ArmState(tool, arm.joints_rad, gap_m, closed, closed and shape.holds(gap_m), SPEED_M_S)
        yield _Tick(list(cameras.frames().values()), state, skill, call, episode)
    arm.check_heard()
    if gap_m is None:
        raise RosRlError(f"The bag '{bag.path}' never has a frame and the arm's state together. {bag.holdings}")
