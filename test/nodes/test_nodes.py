"""Nodes one or two at a time, each in its own process."""

import math
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from action_msgs.msg import GoalStatus
from builtin_interfaces.msg import Duration
from control_msgs.action import FollowJointTrajectory, GripperCommand
from fake_camera import FakeCamera
from messages import millimetres, tf
from rcl_interfaces.srv import GetParameters
from rclpy.action import ActionServer, CancelResponse, GoalResponse
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.task import Future
from scenes import CAMERA, act, assert_shows_box, configured, table, transition, view_of_box
from sensor_msgs.msg import Image, JointState
from std_srvs.srv import Trigger
from tf2_msgs.msg import TFMessage
from trajectory_msgs.msg import JointTrajectoryPoint
from visualization_msgs.msg import Marker

from ros_rl import action, msg, srv
from ros_rl.affordance.loading import starting_checkpoint
from ros_rl.core.actions import Observation
from ros_rl.core.frames import Intrinsics
from ros_rl.nodes.base import latched
from ros_rl.nodes.convert import from_message, to_message, weights_message
from ros_rl.robots.arms import kinematics_of
from ros_rl.robots.ur import JOINT_NAMES
from ros_rl.sim.world import World
from ros_rl.store.run import Run

LENS = Intrinsics(320, 240, 400.0, 400.0, 160.0, 120.0)  # small, so that best effort gets frames through
ROBOT, KNUCKLE = configured().robot, configured().gripper.joint


def box_camera(graph, pose=CAMERA, **habits):
    depth, rgb = view_of_box(LENS)
    return FakeCamera(graph, millimetres(depth), rgb, LENS, pose, **habits)


def observe(graph):
    return graph.call(srv.Observe, "heightmap/observe")


def grasp_goal():
    return action.Execute.Goal(action=to_message(act("grasp", 0.6, 0.1)), heightmap=to_message(table()))


def test_a_late_best_effort_camera_with_a_wrong_clock_gives_fresh_paired_frames(graph):
    graph.start("heightmap", camera__timeout_s=60)
    pending = graph.ask(srv.Observe, "heightmap/observe")
    camera = box_camera(graph, best_effort=True, clock_error_s=2.0, color_lag_s=0.02)
    assert_shows_box(from_message(graph.result_of(pending).heightmap))
    camera.depth = camera.depth - 100  # were an older frame used, the table would not have risen
    assert np.nanmedian(from_message(observe(graph).heightmap).height_m) > 0.05
    assert graph.interrupt("heightmap") == 0
    assert "Traceback" not in graph.output("heightmap")


def test_the_heightmap_node_names_what_is_missing_and_recovers(graph):
    graph.start("heightmap", camera__timeout_s=2, camera__latency_s=0)
    assert "aligned_depth_to_color/image_raw', which nobody publishes" in observe(graph).error
    camera = box_camera(graph, pose=None)
    camera.paused = True
    graph.until(lambda: "offers: sensor_msgs/msg/Image, reliable, volatile" in observe(graph).error)
    camera.paused, camera.rgb = False, None
    graph.until(lambda: "No transform joins 'optical'" in observe(graph).error)
    graph.until(lambda: "heightmap" in graph.diagnostics and "No transform" in graph.diagnostics["heightmap"].message)
    camera.calibrate(CAMERA)
    assert_shows_box(from_message(observe(graph).heightmap), colored=False)
    camera.encoding = "mono8"
    assert "8-bit" in observe(graph).error


def test_parameters_are_checked_and_an_integer_serves_for_a_float(graph):
    graph.start("heightmap", camera__timeout_s=3)
    graph.start("executor", robot__tool_lenght_m=0.2)
    (value,) = graph.call(GetParameters, "heightmap/get_parameters", names=["camera.timeout_s"]).values
    assert value.double_value == 3.0
    assert graph.exit_status("executor") == 2
    assert graph.output("executor").count("\n") == 1
    assert "Did you mean 'robot.tool_length_m'" in graph.output("executor")


def test_the_affordance_node_takes_new_weights_and_shows_its_choice(graph):
    graph.start("affordance")
    weights = graph.node.create_publisher(msg.Weights, "trainer/weights", latched())
    pictures, markers = graph.listen(Image, "affordance/values"), graph.listen(Marker, "affordance/action", latched())
    good, observation = starting_checkpoint(configured()), to_message(Observation(table((0.5, 0.1, 0.05))))

    def choose():
        return graph.call(srv.Choose, "affordance/choose", observation=observation)

    weights.publish(weights_message("run", replace(good, number=1)))
    (first,) = choose().action
    graph.until(lambda: choose() and pictures and markers)
    assert (pictures[0].encoding, markers[0].pose.position.x, markers[0].text) == ("rgb8", first.x_m, "grasp")

    raised = good.tensors | {"grasp.output.bias": good.tensors["grasp.output.bias"] + np.float32([0, 1])}
    weights.publish(weights_message("run", replace(good, number=2, tensors=raised)))
    graph.until(lambda: choose().weights == 2)
    assert choose().action[0].value == pytest.approx(first.value + 1, abs=0.2)

    shortened = to_message(Observation(table()))
    shortened.heightmap.height_m.pop()
    coarse = Observation(table(workspace=replace(configured().workspace, resolution_m=0.004)))
    assert "resolution" in graph.call(srv.Choose, "affordance/choose", observation=to_message(coarse)).error
    assert "do not fit" in graph.call(srv.Choose, "affordance/choose", observation=shortened).error

    weights.publish(msg.Weights(number=3, checkpoint=b"rubbish"))
    graph.until(lambda: "refused" in graph.output("affordance"))
    assert choose().weights == 2


def test_the_trainer_resumes_from_its_own_cursor_and_the_logger_keeps_its_weights(graph):
    graph.start("logger", "trainer", run__policy="scratch")
    run = graph.call(srv.DescribeRun, "logger/describe").run
    scene = table((0.5, 0, 0.05))

    def record(sequence):
        step = transition(scene, act("grasp"), scene, 1.0, sequence)
        entries = {"intent": [to_message(step.intent)], "result": [to_message(step.result)]}
        assert graph.call(srv.Record, "logger/record", run=run, cell="cell", **entries).error == ""

    def saved(number):
        return [weights.number for weights in graph.call(srv.DescribeRun, "logger/describe").weights] == [number]

    for sequence in (0, 1, 1, 2):
        record(sequence)
    graph.until(lambda: saved(3))
    assert graph.interrupt("trainer") == 0
    record(3)
    record(4)
    graph.start("trainer", run__policy="scratch")
    graph.until(lambda: saved(5))
    assert "not 'another'" in graph.call(srv.Record, "logger/record", run="another").error
    assert graph.interrupt("logger") == 0
    with Run(Path(graph.folder, "run")) as stored:
        assert (stored.transition_count, stored.latest_checkpoint().total_actions) == (5, 5)


def test_the_executor_gives_feedback_takes_one_goal_and_stops_the_arm_when_cancelled(graph):
    graph.start("simulator", "executor", robot__travel_speed_m_s=0.05, safety__look_again=False)
    states, phases = graph.listen(JointState, "joint_states"), []

    def wait_until_moving():
        states.clear()
        graph.until(lambda: states and max(map(abs, states[-1].velocity)) > 0.05)

    def assert_comes_to_rest_short_of_the_goal():
        states.clear()
        graph.until(lambda: len(states) > 60)
        np.testing.assert_allclose(states[-1].position, states[-10].position, atol=1e-3)
        assert dict(zip(states[-1].name, states[-1].position, strict=True))["shoulder_pan_joint"] < -0.5

    handle = graph.send(
        action.Execute, "executor/execute", grasp_goal(), lambda message: phases.append(message.feedback.phase)
    )
    wait_until_moving()
    assert states[0].name != [*JOINT_NAMES, KNUCKLE]
    assert not graph.send(action.Park, "executor/park", action.Park.Goal()).accepted
    handle.cancel_goal_async()
    assert graph.result_of(handle.get_result_async()).status == GoalStatus.STATUS_CANCELED
    assert phases == ["approach"]
    assert_comes_to_rest_short_of_the_goal()

    assert graph.send(action.Execute, "executor/execute", grasp_goal()).accepted
    wait_until_moving()
    assert graph.interrupt("executor") == 0
    assert_comes_to_rest_short_of_the_goal()


def test_the_simulated_controller_rejects_what_the_real_one_does(graph):
    graph.start("simulator", sim__real_time=False)
    home = World(configured()).joints_rad

    def send(names=JOINT_NAMES, times=(1, 2), speed=0.0, positions=home):
        goal = FollowJointTrajectory.Goal()
        goal.trajectory.joint_names = list(names)
        goal.trajectory.points = [
            JointTrajectoryPoint(positions=positions.tolist(), velocities=[speed] * 6, time_from_start=Duration(sec=at))
            for at in times
        ]
        return graph.send(FollowJointTrajectory, ROBOT.trajectory_action, goal)

    for fault in ({"names": JOINT_NAMES[:5]}, {"times": ()}, {"times": (1, 1)}, {"speed": 1e-3}):
        assert not send(**fault).accepted
    done = graph.result_of(send(JOINT_NAMES[::-1], positions=home[::-1] + 0.1).get_result_async())
    assert (done.status, done.result.error_code) == (GoalStatus.STATUS_SUCCEEDED, 0)


class FaultyDriver:
    """Controllers that misbehave as told, with joints shuffled and split over two messages."""

    def __init__(self, graph):
        self.habit, self.cancels, self._node = "reject", 0, graph.node
        self._knuckle_rad = 0.0
        self._joints = dict(zip(JOINT_NAMES, World(configured()).joints_rad.tolist(), strict=True))
        self._states = graph.node.create_publisher(JointState, "joint_states", 10)
        self._tf = graph.node.create_publisher(TFMessage, "tf", 10)
        graph.node.create_timer(0.02, self._publish)
        options = {
            "goal_callback": self._admit,
            "cancel_callback": self._cancel,
            "callback_group": ReentrantCallbackGroup(),
        }
        ActionServer(graph.node, FollowJointTrajectory, ROBOT.trajectory_action, self._follow, **options)
        ActionServer(graph.node, GripperCommand, ROBOT.gripper_action, self._grip)

    def _publish(self):
        flange = kinematics_of(ROBOT).link_poses(np.array([[self._joints[name] for name in JOINT_NAMES]]))[0, -1]
        self._tf.publish(tf("base_link", "tool0", flange, time.time()))
        for joints in (dict(sorted(self._joints.items())), {KNUCKLE: self._knuckle_rad, "other": math.nan}):
            state = JointState(name=list(joints), position=list(joints.values()))
            state.header.stamp = self._node.get_clock().now().to_msg()
            self._states.publish(state)

    def _admit(self, _):
        return GoalResponse.REJECT if self.habit == "reject" else GoalResponse.ACCEPT

    def _cancel(self, _):
        self.cancels += 1
        return CancelResponse.ACCEPT

    async def _follow(self, handle):
        trajectory = handle.request.trajectory
        if self.habit == "hang":
            await Future()
        if self.habit == "obey":
            self._joints = dict(zip(trajectory.joint_names, trajectory.points[-1].positions, strict=True))
        handle.abort() if self.habit == "abort" else handle.succeed()
        return FollowJointTrajectory.Result()

    def _grip(self, handle):
        self._knuckle_rad = handle.request.command.position
        handle.abort()
        return GripperCommand.Result(stalled=True)


def test_the_executor_survives_controllers_that_reject_abort_lie_or_hang(graph):
    driver = FaultyDriver(graph)
    real = {"use_sim_time": False, "safety__simulated": False, "safety__self_enable": False}
    real |= {"robot__tool_length_m": 0.174, "robot__wrench_topic": ""}
    graph.start("executor", **real, robot__timeout_s=2, robot__status_controller="", safety__look_again=False)

    def execute(habit):
        driver.habit = habit
        graph.until(lambda: graph.call(Trigger, "executor/enable").success)
        return graph.result_of(graph.send(action.Execute, "executor/execute", grasp_goal()).get_result_async())

    assert "External Control" in execute("reject").result.error
    assert "status 6 and error code 0" in execute("abort").result.error
    assert "position that the controller says it reached" in execute("lie").result.error
    assert "may still be moving" in execute("hang").result.error
    assert driver.cancels == 1
    done = execute("obey")
    assert (done.status, done.result.outcome.grasped) == (GoalStatus.STATUS_SUCCEEDED, False)
