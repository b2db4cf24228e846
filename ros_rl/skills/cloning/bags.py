"""Extracting skill demonstrations from a bag of camera frames and joint states."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ros_rl.conversions.topics import ACTIVE_SKILL_TOPIC
from ros_rl.core.errors import RosRlError
from ros_rl.core.frames import Frame
from ros_rl.core.settings import Settings
from ros_rl.core.streaming import STEP_PERIOD_S, ArmState
from ros_rl.perception.coarse_heightmap import coarse_heightmap
from ros_rl.robots.arms import kinematics_of
from ros_rl.robots.gripper import GripperShape
from ros_rl.skills.cloning.demonstrations import encode_observation
from ros_rl.skills.context import CROP_MARGIN_M, SPEED_M_S
from ros_rl.store.bags.arm_state import BagArmState
from ros_rl.store.bags.cameras import BagCameras
from ros_rl.store.bags.reader import Bag
from ros_rl.store.heightmap_file import read_background

_FINGER_MOTION_M = 0.002  # The fingers are moving if their gap changes by more than this in one control period.
_EPISODE_GAP_S = 1.0  # A longer time with no active skill separates two episodes.


@dataclass(frozen=True)
class _Sample:
    """The bag's state at one control period."""

    frames: list[Frame]
    arm: ArmState
    skill: str  # Empty between skills.
    call: int
    episode: int


def demonstration_steps(bag: Bag, settings: Settings, skill: str = "") -> Iterator[dict[str, Any]]:
    """Yield a bag's steps at the control rate, as rows of `Demonstrations` in which `skill` is still a name.

    The motion of one commanded step spreads over two periods. So the observation has the pose half a period later, and
    the label is the mean velocity over both periods.

    Args:
        bag: The open bag.
        settings: Those of the workcell in which it was recorded.
        skill: The skill that the whole bag shows, as one episode. If empty, the topic `skills/active` labels the steps.
    """
    with_color = settings.cloning.sees in ("color", "both")
    background = read_background(settings)
    copies = itertools.tee(_resample(bag, settings, skill), 3)
    shifted = (itertools.islice(samples, offset, None) for offset, samples in enumerate(copies))
    for now, following, end in zip(*shifted, strict=False):
        joints_rad = (now.arm.joints_rad + following.arm.joints_rad) / 2
        arm = replace(now.arm, tool=kinematics_of(settings.robot).tool_pose(joints_rad), joints_rad=joints_rad)
        fingers_moving = abs(following.arm.gap_m - arm.gap_m) > _FINGER_MOTION_M
        waiting_for_gripper = fingers_moving and following.arm.closed == arm.closed
        if not now.skill or waiting_for_gripper or settings.workspace.margin_m(*arm.tool[:2]) < 0:
            continue
        end = end if end.call == now.call else now  # A skill ends at rest, whatever the next one does.
        displacement = end.arm.tool - now.arm.tool
        displacement[3] = math.remainder(displacement[3], math.tau)
        crop_z_m = min(now.arm.tool[2], arm.tool[2]) + CROP_MARGIN_M
        heightmap = coarse_heightmap(now.frames, settings.workspace, crop_z_m, background)
        yield encode_observation([heightmap], arm, settings.workspace, with_color) | {
            "spots_m": np.zeros((2, 2)),
            "located": False,
            "tool_velocity": displacement / (2 * STEP_PERIOD_S),
            "joint_velocity": (end.arm.joints_rad - now.arm.joints_rad) / (2 * STEP_PERIOD_S),
            "closed": following.arm.closed,
            "skill": now.skill,
            "call": now.call,
            "episode": now.episode,
            "solves": True,
        }


def _resample(bag: Bag, settings: Settings, skill: str) -> Iterator[_Sample]:
    """Yield the latest frames and arm state once per control period. The gripper command is inferred from the gap."""
    cameras, arm, gripper = BagCameras(bag, settings), BagArmState(bag, settings), GripperShape.of(settings.gripper)
    label_topics = set() if skill else {bag.require(ACTIVE_SKILL_TOPIC, "Say which skill it shows, with --skill.")}
    kinematics = kinematics_of(settings.robot)
    next_sample_s = 0.0
    last_label_s = math.inf
    gap_m = None
    closed = False
    call = episode = 0
    for message in cameras.messages(arm.topics | label_topics):
        if message.topic in label_topics:
            if not skill and message.time_s > last_label_s + _EPISODE_GAP_S:
                episode += 1
            skill = str(message.content.data)
            call += 1
            last_label_s = message.time_s
        elif message.topic in arm.topics:
            arm.feed(message)
        else:
            cameras.feed(message)
        if message.time_s < next_sample_s or not cameras.has_frames or arm.joints_rad is None or arm.gap_m is None:
            continue
        next_sample_s = max(next_sample_s, message.time_s - STEP_PERIOD_S / 2) + STEP_PERIOD_S
        if gap_m is None:
            closed = gripper.open_fraction_at(arm.gap_m) < 0.9
        elif abs(arm.gap_m - gap_m) > _FINGER_MOTION_M:
            closed = arm.gap_m < gap_m
        gap_m = arm.gap_m
        tool = kinematics.tool_pose(arm.joints_rad)
        state = ArmState(tool, arm.joints_rad, gap_m, closed, closed and gripper.holds(gap_m), SPEED_M_S)
        yield _Sample(list(cameras.frames().values()), state, skill, call, episode)
    arm.check_joints_received()
    if gap_m is None:
        raise RosRlError(f"The bag '{bag.path}' never has a frame and the arm's state together. {bag.topic_listing}")
