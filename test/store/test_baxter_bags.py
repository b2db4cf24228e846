"""Baxter's gripper and arm mount, from bags that were recorded through the bridge or without it."""

import numpy as np
import pytest
from bag_tools import JAZZY, write_mcap
from baxter_core_msgs.msg import EndEffectorCommand, EndEffectorState
from messages import tf
from rosbags.typesys import get_types_from_msg
from scenes import configured
from sensor_msgs.msg import JointState

from ros_rl.robots.arms import kinematics_of
from ros_rl.robots.baxter import mount_pose
from ros_rl.robots.gripper import GripperShape
from ros_rl.store.bags.arm_state import BagArmState
from ros_rl.store.bags.reader import Bag

SETTINGS = configured(robot__model="baxter")
GRIPPER = "/robot/end_effector/left_gripper"
ARM = JointState(name=kinematics_of(SETTINGS.robot).joint_names, position=[0.1] * 7)
# The commanded and the reached position in percent: open, holding an object, open, and closed on nothing.
STROKES = [(100, 100.0), (0, 30.0), (100, 100.0), (0, 0.0)]


@pytest.fixture(autouse=True)
def baxter_types():
    for message_class in (EndEffectorCommand, EndEffectorState):
        fields = "\n".join(
            f"{field_type} {name}" for name, field_type in message_class.get_fields_and_field_types().items()
        )
        JAZZY.register(
            get_types_from_msg(fields.replace("float ", "float32 "), f"baxter_core_msgs/msg/{message_class.__name__}")
        )


def replay_arm(folder, messages):
    """Yield the arm after each state of the gripper."""
    write_mcap(folder / "bag.mcap", [(topic, 0.1 * index, message) for index, (topic, message) in enumerate(messages)])
    with Bag(folder / "bag.mcap", {}) as bag:
        arm = BagArmState(bag, SETTINGS)
        for message in bag.messages(arm.topics):
            arm.feed(message)
            if message.topic == f"{GRIPPER}/state":
                yield arm


@pytest.mark.parametrize("source", ["position", "finger joint", "flags"])
def test_the_gap_comes_from_whatever_the_bag_has(tmp_path, source):
    messages = [("/robot/joint_states", ARM), (f"{GRIPPER}/command", EndEffectorCommand(command="calibrate"))]
    for commanded, reached in STROKES:
        messages.append((f"{GRIPPER}/command", EndEffectorCommand(command="go", args=f'{{"position": {commanded}}}')))
        if source == "finger joint":
            finger = JointState(name=["l_gripper_l_finger_joint"], position=[0.020833 * reached / 100])
            messages.append(("/robot/joint_states", finger))
        gripping, position = int(reached != commanded), reached * (source == "position")
        state = EndEffectorState(calibrated=1, gripping=gripping, missed=1 - gripping, position=position)
        messages.append((f"{GRIPPER}/state", state))
    gaps_m = [arm.gap_m for arm in replay_arm(tmp_path, messages)]
    assert [GripperShape.of(SETTINGS.gripper).holds(gap_m) for gap_m in gaps_m] == [False, True, False, False]
    assert gaps_m == pytest.approx([0.075, 0.054 if source == "flags" else 0.0456, 0.075, 0.033])


def test_the_arm_mount_comes_from_the_bags_tf(tmp_path):
    robot = configured(robot__model="baxter", robot__arm_mount="0.031 0.212 0.124 0.012 -0.009 0.8").robot
    messages = [
        ("/tf_static", tf("torso", "left_arm_mount", mount_pose(robot))),
        ("/tf_static", tf("base", "torso", np.eye(4))),
        ("/robot/joint_states", ARM),
        (f"{GRIPPER}/state", EndEffectorState(calibrated=1)),
    ]
    (arm,) = replay_arm(tmp_path, messages)
    np.testing.assert_allclose(arm.base_from_tool, kinematics_of(robot).forward(np.array(ARM.position)), atol=1e-6)
