"""Baxter's driver, against a simulated robot behind a bridge that behaves as the stock baxter_bridge does."""

import math
from pathlib import Path

import numpy as np
import pytest
from baxter_core_msgs.msg import EndEffectorState, EndpointState, JointCommand
from graph_tools import JointMonitor
from scenes import act, configured, table
from sensor_msgs.msg import JointState
from std_msgs.msg import Empty, Float64
from std_srvs.srv import SetBool, Trigger
from tf2_msgs.msg import TFMessage

from ros_rl import action, srv
from ros_rl.core.settings_file import read_settings_file
from ros_rl.nodes.convert import to_message
from ros_rl.store.run import Run
from ros_rl.tasks.towers import find_towers

BAXTER = {"robot__model": "baxter", "camera__latency_s": 0, "sim__real_time": False}
NO_FINGER_JOINT = {"gripper__joint": ""}
MOUNT = "0.031 0.212 0.124 0.012 -0.009 0.8"  # 11 mm and 1.2° from the nominal mount
STOCK_CELL = read_settings_file(Path(__file__).parents[2] / "config" / "baxter.yaml")


class BaxterJointMonitor(JointMonitor):
    """Leaves out the joint states of the fingers, which come in messages of their own."""

    def __init__(self, graph):
        self._graph, self._states = graph, []
        graph.node.create_subscription(JointState, "robot/joint_states", self._hear, 5)

    def _hear(self, state):
        if "left_s0" in state.name:
            self._states.append(state)


def start(graph, *more_nodes, robot=None, **settings):
    """`robot` has the settings that only the simulator gets."""
    graph.start("simulator", **BAXTER | settings | (robot or {}))
    graph.start("executor", *more_nodes, **BAXTER | {"safety__self_enable": False} | settings)
    graph.until(lambda: graph.figure("simulator", "simulated s"))
    enabled = graph.call(Trigger, "executor/enable")
    assert enabled.success, enabled.message


def grip(graph, closed):
    return graph.call(SetBool, "executor/grip", data=closed)


def test_enabling_opens_the_topics_that_the_bridge_does_not_open_by_itself(graph):
    graph.start("simulator", **BAXTER)
    ratio = graph.node.create_publisher(Float64, "robot/limb/left/set_speed_ratio", 1)
    states = graph.listen(EndEffectorState, "robot/end_effector/left_gripper/state")
    graph.until(lambda: len(states) > 30)  # the bridge has looked for new topics twice
    assert ratio.get_subscription_count() == 0
    graph.listen(Float64, "robot/limb/left/set_speed_ratio")  # a recorder must not be taken for the bridge

    graph.start("executor", **BAXTER, safety__self_enable=False, robot__joint_speed_rad_s=0.15)
    enabled = graph.call(Trigger, "executor/enable")
    assert enabled.success, enabled.message
    assert float(graph.until(lambda: graph.figure("simulator", "speed ratio"))) == pytest.approx(0.13)
    assert states[-1].calibrated == 1
    assert {(state.position, state.force) for state in states} == {(0, 0)}


def test_without_a_finger_joint_the_flags_judge_a_grasp(graph):
    start(graph, "heightmap", robot=NO_FINGER_JOINT)
    graph.call(srv.ResetScene, "scene/reset", task="stack", objects=2, seed=2)
    first, second = (tower.centre_m.tolist() for tower in find_towers(graph.observe(), 0.0).all)

    def holds(*what):
        done = graph.execute(act(*what), graph.observe())
        assert (done.error, done.outcome.refusal) == ("", "")
        return done.outcome.holding

    assert grip(graph, True).message == "The fingers are 33 mm apart."
    assert not graph.finish(action.Park, "executor/park", action.Park.Goal(keep_grip=True)).holding
    assert holds("grasp", *first)
    assert not holds("place", *second)
    assert graph.observe().top_m > 0.075


@pytest.mark.parametrize("robot", [{}, NO_FINGER_JOINT], ids=["finger joint", "flags"])
def test_a_gripper_that_acknowledges_but_does_not_move_disables_the_arm(graph, robot):
    start(graph, robot=robot)
    assert grip(graph, False).success
    for closed, verb in ((True, "close"), (False, "open")):
        graph.fault("dead_gripper")
        assert f"The gripper did not {verb}" in grip(graph, closed).message
        graph.fault("dead_gripper", False)
        assert "disabled" in grip(graph, closed).message
        assert graph.call(Trigger, "executor/enable").success
        assert grip(graph, closed).success
        assert grip(graph, closed).success  # fingers that are there already need not move


def test_the_arm_mount_comes_from_tf(graph):
    start(graph, robot={"robot__arm_mount": MOUNT}, **STOCK_CELL, safety__look_again=False)
    entered = graph.finish(action.Enter, "executor/enter", action.Enter.Goal(tool=[0.6, 0.45, 0.05, 0.0]))
    assert entered.error == ""
    poses = graph.listen(TFMessage, "tf")
    hand = graph.until(lambda: poses)[-1].transforms[0].transform.translation
    assert math.dist((hand.x, hand.y, hand.z), (0.6, 0.45, 0.05 + 0.158)) < 0.002


@pytest.mark.parametrize(
    ("robot", "executor", "message"),
    [
        ({}, STOCK_CELL | {"robot__arm_mount": MOUNT}, "leave robot.arm_mount empty"),
        ({"robot__arm_mount": MOUNT}, {}, "out of the arm's reach"),
    ],
    ids=["contradicts tf", "cannot reach the workspace"],
)
def test_a_mount_that_does_not_fit_is_refused(graph, robot, executor, message):
    graph.start("simulator", **BAXTER, **robot)
    graph.start("executor", **BAXTER, **executor, safety__self_enable=False)
    graph.until(lambda: graph.figure("simulator", "simulated s"))
    assert message in graph.call(Trigger, "executor/enable").message


def test_a_descent_and_a_stream_stop_at_the_force_limit(graph):
    lower = {"workspace__z_min_m": -0.16}  # the executor believes that the table is 40 mm lower than it is
    graph.start("simulator", **BAXTER)
    slow = {"robot__approach_speed_m_s": 0.04}  # the peak is proportional to the speed at the contact
    graph.start("executor", **BAXTER, **lower, **slow, safety__look_again=False, workspace__x_max_m=0.7)
    empty = table(workspace=configured(**BAXTER, **lower, workspace__x_max_m=0.7).workspace)
    states = graph.listen(EndpointState, "robot/limb/left/endpoint_state", 1000)

    def peak_n():
        forces_n = np.array([[getattr(state.wrench.force, axis) for axis in "xyz"] for state in states])
        states.clear()
        return np.linalg.norm(forces_n - forces_n[0], axis=1).max()

    done = graph.execute(act("grasp", 0.55, 0.45), empty)
    assert (done.error, done.outcome.holding) == ("", False)
    assert "over the limit of 50 N" in done.outcome.refusal
    peaks_n = [peak_n()]

    goal = action.Enter.Goal(tool=[0.55, 0.45, -0.1, 0.0], heightmap=[to_message(empty)])
    assert graph.finish(action.Enter, "executor/enter", goal).error == ""
    steps = (graph.call(srv.Step, "executor/step", velocity=[0.0, 0.0, -0.04, 0.0]) for _ in range(20))
    stopped = next(step for step in steps if step.error or step.state.refusal)
    assert (stopped.error, "over the limit of 50 N" in stopped.state.refusal) == ("", True)
    peaks_n.append(peak_n())
    print("peak forces in N:", peaks_n)
    assert 50 < min(peaks_n) <= max(peaks_n) <= 150


def test_a_descent_that_is_blocked_by_less_than_the_force_limit_backs_off(graph):
    lower = {"workspace__z_min_m": -0.15, "workspace__x_max_m": 0.7}  # 30 mm lower than the table is
    graph.start("simulator", **BAXTER)
    graph.start("executor", **BAXTER, **lower, safety__look_again=False, safety__force_limit_n=500)
    done = graph.execute(act("grasp", 0.55, 0.45), table(workspace=configured(**BAXTER, **lower).workspace))
    assert (done.error, "kept the arm off its path" in done.outcome.refusal) == ("", True)


def test_it_is_not_enabled_while_the_endpoint_state_is_silent(graph):
    start(graph, robot__timeout_s=3)
    graph.fault("silent_wrench")
    refused = graph.call(Trigger, "executor/enable")
    assert not refused.success
    assert "robot/limb/left/endpoint_state" in refused.message
    graph.fault("silent_wrench", False)
    assert graph.call(Trigger, "executor/enable").success


def test_the_table_is_cleared_through_the_graph_by_the_flags_alone(graph):
    nodes = "simulator", "heightmap", "affordance", "executor", "logger", "coordinator"
    run = {"run__mode": "eval", "run__autostart": True, "run__trials": 1, "run__seed": 1000}
    graph.start(*nodes, **BAXTER, **NO_FINGER_JOINT, **run, task__name="clear", task__eval_objects=2)
    assert graph.exit_status("coordinator") == 0
    with Run(graph.folder / "run") as run:
        assert run.trials()[0].truth.completed
        assert any(step.result.outcome.grasped for step in run.transitions())


def test_it_is_streamed_positions_at_100_hz_and_stays_stopped_until_an_operator_acts(graph):
    graph.start("simulator", "executor", robot__model="baxter", safety__look_again=False)
    arm, commands = BaxterJointMonitor(graph), graph.listen(JointCommand, "robot/limb/left/joint_command")
    reset = graph.node.create_publisher(Empty, "robot/set_super_reset", 1)
    empty = table(workspace=configured(**BAXTER).workspace)
    goal = action.Execute.Goal(action=to_message(act("grasp", 0.7, 0.1)), heightmap=to_message(empty))
    pending = graph.send(action.Execute, "executor/execute", goal).get_result_async()
    graph.until(lambda: len(commands) > 100)
    assert {each.mode for each in commands} == {JointCommand.POSITION_MODE}
    steps_rad = np.abs(np.diff([each.command for each in commands], axis=0)).max(axis=1)
    assert 0 < np.median(steps_rad[steps_rad > 0]) < 0.5 * 0.02  # by simulated time, so this is no timed test

    graph.fault("protective_stop")
    assert "Baxter is stopped" in graph.result_of(pending).result.error
    graph.fault("protective_stop", False)
    arm.assert_holds()
    assert "set_super_reset" in graph.call(Trigger, "executor/enable").message
    graph.until(lambda: reset.publish(Empty()) or graph.call(Trigger, "executor/enable").success)
    graph.send(action.Park, "executor/park", action.Park.Goal())
    arm.await_motion()
