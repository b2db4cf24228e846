"""Parts of the drivers, each alone in this process."""

import itertools
import threading
import time
import uuid

import numpy as np
import pytest
from builtin_interfaces.msg import Time
from geometry_msgs.msg import WrenchStamped
from rclpy.executors import SingleThreadedExecutor
from scenes import configured
from sensor_msgs.msg import JointState

from ros_rl.conversions.stamps import stamp_fields
from ros_rl.core.errors import ContactError, DeadlineError, MotionError
from ros_rl.core.streaming import STEP_PERIOD_S
from ros_rl.core.trajectory import Trajectory
from ros_rl.nodes.base import BaseNode
from ros_rl.nodes.drivers.joints import JointStateMonitor
from ros_rl.nodes.drivers.setpoint import SetpointTracker
from ros_rl.nodes.drivers.strokes import StrokeCheck
from ros_rl.nodes.drivers.wrench import ForceMonitor
from ros_rl.nodes.simulated.servo import servo_response
from ros_rl.robots.ur import JOINT_NAMES
from ros_rl.sim.model import STEP_S
from ros_rl.sim.world import World

TIMEOUT_S = 60  # reached only when something is broken
SPEED_RAD_S = 0.3


def pan_step(rest_rad):
    """A step as execution/streaming.py makes it, of the first joint."""
    stride_rad = np.array([SPEED_RAD_S * STEP_PERIOD_S, 0, 0, 0, 0, 0])
    times_s = np.array([1e-6, STEP_PERIOD_S, 2 * STEP_PERIOD_S])
    return Trajectory(
        times_s, rest_rad + np.outer([0, 0.5, 1], stride_rad), np.outer([0, 1 / STEP_PERIOD_S, 0], stride_rad)
    )


def streamed_speeds(joined, speed_scaling=1.0):
    """Return the first joint's speed in the last steps of a steady stream, as a fraction of the commanded speed."""
    world, tracker, speeds_rad_s = World(configured()), SetpointTracker(), []
    world.speed_scaling, rest_rad = speed_scaling, world.joints_rad
    for _ in range(8):
        step = pan_step(rest_rad)
        tracker.advance(world.time_s, speed_scaling)
        points = tracker.join(step, world.joints_rad) if joined else step.without_start()
        world.command_arm(servo_response(world, points))
        for _ in range(round(STEP_PERIOD_S / speed_scaling / STEP_S)):
            world.advance(STEP_S)
            speeds_rad_s.append(world.joint_speeds_rad_s[0])
        rest_rad = step.positions_rad[-1]
    return np.array(speeds_rad_s[len(speeds_rad_s) // 2 :]) / (SPEED_RAD_S * speed_scaling)


def test_steps_that_the_controller_joins_to_the_measured_state_make_the_arm_stutter():
    speeds = streamed_speeds(joined=False)
    assert np.ptp(speeds) > 0.5


@pytest.mark.parametrize("speed_scaling", [1.0, 0.5])
def test_steps_that_start_on_the_setpoint_keep_a_steady_speed(speed_scaling):
    speeds = streamed_speeds(joined=True, speed_scaling=speed_scaling)
    np.testing.assert_allclose(speeds, 1.0, atol=0.05)


def test_a_step_starts_on_the_measured_state_if_the_arm_did_not_follow_the_last():
    tracker, start_rad = SetpointTracker(), np.zeros(6)
    first = pan_step(start_rad)
    tracker.join(first, start_rad)
    tracker.advance(1.0, 1.0)
    assert tracker.join(pan_step(first.positions_rad[-1]), start_rad).times_s[0] == STEP_PERIOD_S


@pytest.mark.parametrize(
    ("strokes_mm", "fault"),
    [
        ([(84, 40, 0), (40, 40, 0), (40, 83, 84)], ""),  # a grasp, closing again, and a release
        ([(40, 40, 0)], ""),  # started with an object in the gripper
        ([(84, 1, 0), (1, 1, 0)], ""),
        ([(84, 84, 0)], "did not close"),
        ([(84, 60, 60), (60, 60, 0)], "did not close"),
        ([(84, 40, 0), (40, 40, 84)], "did not open"),
        ([(0, 50, 84)], "did not open"),
    ],
)
def test_a_stroke_is_judged_by_the_gap_before_and_after_and_by_its_target(strokes_mm, fault):
    strokes, (*earlier_m, last_m) = StrokeCheck(0.084, 0.004, 0.001, ""), np.divide(strokes_mm, 1000)
    for stroke_m in earlier_m:
        strokes.check(*stroke_m)
    if fault:
        with pytest.raises(MotionError, match=fault):
            strokes.check(*last_m)
    else:
        strokes.check(*last_m)


@pytest.fixture
def node(ros):
    """A spinning node on topics of its own. The test is its worker thread."""
    name = f"parts_{uuid.uuid4().hex[:8]}"
    topics = {"robot__joint_topic": f"{name}/joint_states", "robot__wrench_topic": f"{name}/wrench"}
    node, executor = BaseNode(name, settings=configured(**topics, robot__timeout_s=2)), SingleThreadedExecutor()
    executor.add_node(node)

    def spin():
        while not node.ended:
            node.spin_once(executor, 0.02)

    spinner = threading.Thread(target=spin)
    spinner.start()
    yield node
    node.ended = True
    spinner.join()
    executor.shutdown()
    node.destroy_node()


def publish_repeatedly(node, topic, kind, make):
    publisher, counter = node.create_publisher(kind, topic, 10), itertools.count()
    node.create_steady_timer(0.005, lambda: publisher.publish(make(next(counter))))


def stamp(ago_s=0.0):
    return Time(**stamp_fields(time.time() - ago_s))


def wrench_message(z_n, ago_s=0.0):
    message = WrenchStamped()
    message.header.stamp, message.wrench.force.z = stamp(ago_s), z_n
    return message


def test_a_wrench_that_was_never_heard_or_is_old_allows_no_guarded_motion(node):
    wrench = ForceMonitor(node, JointStateMonitor(node))
    assert not wrench.check_readiness().ready
    with pytest.raises(DeadlineError, match="No wrench has come"):
        wrench.limit(50.0)
    wrench.limit(0.0)()
    publish_repeatedly(node, node.settings.robot.wrench_topic, WrenchStamped, lambda _: wrench_message(0.0, ago_s=5))
    assert not wrench.check_readiness().ready
    with pytest.raises(DeadlineError, match="stale"):
        wrench.tare()


def test_the_tare_averages_new_readings_and_an_excess_is_acted_on_in_its_own_callback(node):
    wrench, level_n, stoppers = ForceMonitor(node, JointStateMonitor(node)), [0.0], []
    publish_repeatedly(
        node,
        node.settings.robot.wrench_topic,
        WrenchStamped,
        lambda count: wrench_message(level_n[0] + (-1) ** count * 30.0),
    )
    assert wrench.check_readiness().ready
    level_n[0] = 100.0
    assert all(wrench.check_readiness().ready for _ in range(3))  # by when the older readings have arrived
    wrench.tare()
    check = wrench.limit(50.0, lambda: stoppers.append(threading.current_thread()))
    assert all(wrench.check_readiness().ready for _ in range(5))
    check()  # a tare from one reading would be 60 N from the next
    level_n[0] = 130.0
    node.wait(lambda: stoppers, "the stop", TIMEOUT_S)
    assert stoppers[0] is not threading.current_thread()
    with pytest.raises(ContactError):
        check()


class CycloneJoints(JointStateMonitor):
    """Gets the message info as rclpy gives it under Cyclone DDS."""

    def _on_joint_state(self, message, info):
        super()._on_joint_state(message, info | {"publication_sequence_number": None})


@pytest.mark.parametrize(("offset_rad", "ago_s"), [(1.0, 0.0), (0.0, 0.5)], ids=["another pose", "a delayed copy"])
def test_a_second_source_of_joints_is_noticed_without_sequence_numbers(node, offset_rad, ago_s):
    def state(position_rad, ago_s):
        message = JointState(name=JOINT_NAMES, position=[position_rad] * 6)
        message.header.stamp = stamp(ago_s)
        return message

    reasons, topic = [], node.settings.robot.joint_topic
    joints = CycloneJoints(node, reasons.append)
    publish_repeatedly(node, topic, JointState, lambda _: state(0.0, 0.0))
    node.wait(lambda: joints.at_rest(JOINT_NAMES, 0.2, 0.001), "the first source", TIMEOUT_S)
    assert not reasons
    publish_repeatedly(node, topic, JointState, lambda _: state(offset_rad, ago_s))
    assert "second source" in node.wait(lambda: reasons, "the interlock", TIMEOUT_S)[0]
