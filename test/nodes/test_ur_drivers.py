"""The UR, Robotiq and RG2 clients in the executor node, against simulated drivers that behave as upstream's do."""

import itertools

import numpy as np
import pytest
from builtin_interfaces.msg import Duration
from control_msgs.action import FollowJointTrajectory
from geometry_msgs.msg import WrenchStamped
from graph_tools import Graph
from scenes import act, configured, table
from std_srvs.srv import SetBool, Trigger
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from ros_rl import action, srv
from ros_rl.conversions.stamps import seconds, stamp_fields
from ros_rl.core.trajectory import Trajectory
from ros_rl.nodes.convert import to_message
from ros_rl.robots.paths import Waypoint, plan_path
from ros_rl.robots.ur import JOINT_NAMES
from ros_rl.sim.world import World

BY_HAND = {"safety__self_enable": False, "safety__look_again": False, "sim__real_time": False, "robot__timeout_s": 3}
SCALED = "scaled_joint_trajectory_controller/follow_joint_trajectory"
PLAIN = "joint_trajectory_controller/follow_joint_trajectory"
WRENCH = "force_torque_sensor_broadcaster/wrench"
GRASP = act("grasp", 0.4, -0.15)


def refusal(graph):
    """Return why the arm cannot be enabled, or an empty string once it is."""
    answer = graph.call(Trigger, "executor/enable")
    return "" if answer.success else answer.message


def enable(graph):
    graph.until(lambda: not refusal(graph))


def refused_for(graph, words):
    """Return the first refusal with these words. An earlier one may be that the simulator is not yet discovered."""
    for _ in range(4):
        if words in (message := refusal(graph)):
            return message
    raise AssertionError(message or "The arm was enabled.")


def park(graph):
    return graph.finish(action.Park, "executor/park", action.Park.Goal()).error


def enter(graph):
    goal = action.Enter.Goal(tool=[0.4, -0.15, 0.15, 0.0], heightmap=[to_message(table())])
    assert graph.finish(action.Enter, "executor/enter", goal).error == ""


def step(graph, y_m_s):
    return graph.call(srv.Step, "executor/step", velocity=[0.0, y_m_s, 0.0, 0.0], closed=False)


def trajectory_of(message):
    columns = [(seconds(point.time_from_start), point.positions, point.velocities) for point in message.points]
    return Trajectory(*map(np.array, zip(*columns, strict=True)))


class Jazzy:
    """A simulator and an executor with default settings, which the tests share."""

    def __init__(self, graph):
        self.graph, self._faults = graph, set()
        graph.start("simulator", "executor", **BY_HAND)

    def fault(self, name):
        self._faults.add(name)
        self.graph.fault(name)

    def clear(self):
        while self._faults:
            self.graph.fault(self._faults.pop(), False)


@pytest.fixture(scope="module")
def shared(ros, tmp_path_factory):
    with Graph(tmp_path_factory.mktemp("jazzy")) as graph:
        yield Jazzy(graph)


@pytest.fixture
def jazzy(shared):
    enable(shared.graph)
    assert park(shared.graph) == ""
    yield shared
    shared.clear()


def assert_a_dead_gripper_is_a_fault(graph):
    def grip(closed):
        answer = graph.call(SetBool, "executor/grip", data=closed)
        return "" if answer.success else answer.message

    for closed, words in ((True, "did not close"), (False, "did not open")):
        enable(graph)
        assert grip(not closed) == ""
        graph.fault("dead_gripper")
        message = grip(closed)
        graph.fault("dead_gripper", False)
        assert words in message
        assert "executor/enable" in message


def test_a_dead_robotiq_is_a_fault(jazzy):
    assert_a_dead_gripper_is_a_fault(jazzy.graph)


@pytest.mark.parametrize("fault", ["silent_wrench", "stale_wrench"])
def test_without_a_fresh_wrench_the_arm_neither_descends_nor_enables(jazzy, fault):
    graph, phases = jazzy.graph, []
    jazzy.fault(fault)
    goal = action.Execute.Goal(action=to_message(GRASP), heightmap=to_message(table()))
    handle = graph.send(action.Execute, "executor/execute", goal, lambda message: phases.append(message.feedback.phase))
    assert "force limit cannot work" in graph.result_of(handle.get_result_async()).result.error
    assert "grip" not in phases
    assert "silent or stale" in refusal(graph)


def test_a_guarded_motion_stops_when_the_wrench_drops_out(jazzy):
    enter(jazzy.graph)
    assert step(jazzy.graph, 0.02).error == ""
    jazzy.fault("stale_wrench")
    assert "force limit cannot work" in next(filter(None, (step(jazzy.graph, 0.02).error for _ in range(20))), "")


def test_each_step_starts_on_the_setpoint_of_the_one_before(jazzy):
    graph = jazzy.graph
    heard = graph.listen(JointTrajectory, "scaled_joint_trajectory_controller/joint_trajectory")
    enter(graph)
    graph.until(lambda: len(heard) >= 3 or step(graph, 0.0).error)
    heard.clear()
    assert [step(graph, 0.1).error for _ in range(10)] == [""] * 10
    steps = [trajectory_of(message) for message in heard]
    joined = [(last, this) for last, this in itertools.pairwise(steps) if last.times_s[0] == this.times_s[0] == 0]
    assert joined
    for last, this in joined:
        setpoints_rad = last.at(np.linspace(0, last.duration_s, 401))
        assert np.abs(setpoints_rad - this.positions_rad[0]).max(axis=1).min() < 1e-4


def test_an_inactive_controller_blocks_enabling(jazzy):
    jazzy.fault("inactive_controller")
    assert "--activate scaled_joint_trajectory_controller" in refusal(jazzy.graph)


def test_the_active_controller_is_used_but_one_without_speed_scaling_only_at_full_speed(jazzy):
    graph = jazzy.graph
    jazzy.fault("switched_controller")
    enable(graph)
    assert graph.execute(GRASP, table()).error == ""
    jazzy.fault("low_speed")
    assert "has no speed scaling" in graph.execute(GRASP, table()).error
    assert "has no speed scaling" in refusal(graph)


def test_an_action_runs_at_a_ur5es_message_rates(jazzy):
    jazzy.fault("real_rates")
    enable(jazzy.graph)
    assert jazzy.graph.execute(GRASP, table()).error == ""


def test_a_first_start_on_lyrical_with_a_parallel_gripper_controller(graph):
    graph.start("simulator", **BY_HAND, robot__trajectory_action=PLAIN, sim__parallel_gripper=True)
    graph.fault("unplayed_program")
    graph.start("executor", **BY_HAND, robot__trajectory_action=SCALED)  # as cell files from Jazzy have it
    message = refused_for(graph, "has not been played")
    assert "robot.status_controller" not in message
    graph.fault("unplayed_program", False)
    enable(graph)
    enter(graph)
    assert step(graph, 0.1).error == ""
    assert_a_dead_gripper_is_a_fault(graph)


def test_a_named_controller_wins_and_a_real_arms_stops_are_watched_whatever_the_settings_with_an_rg2(graph):
    rg2 = {"gripper__model": "rg2", "workspace__z_max_m": 0.25}
    graph.start("simulator", **BY_HAND, **rg2)
    unwatched = {"robot__status_controller": "", "robot__wrench_topic": ""}
    graph.start("executor", **BY_HAND, **rg2, **unwatched, robot__trajectory_action=PLAIN)
    graph.fault("silent_wrench")
    refused_for(graph, "'joint_trajectory_controller' is not active")
    graph.fault("switched_controller")
    assert_a_dead_gripper_is_a_fault(graph)
    graph.fault("protective_stop")
    refused_for(graph, "PROTECTIVE_STOP")


def test_out_of_real_time_the_simulator_reports_a_rising_force_in_small_steps(graph):
    settings = configured()
    graph.start("simulator", sim__real_time=False)
    wrenches = graph.listen(WrenchStamped, WRENCH, 1000)
    graph.until(lambda: wrenches)
    into_table = [Waypoint(0.4, -0.15, 0.05, None, 0.5), Waypoint(0.4, -0.15, -0.003, None, 0.02)]
    path = plan_path(World(settings).joints_rad, into_table, settings.robot)
    goal = FollowJointTrajectory.Goal()
    goal.trajectory.joint_names = list(JOINT_NAMES)
    goal.trajectory.points = [
        JointTrajectoryPoint(
            positions=at.tolist(), velocities=speed.tolist(), time_from_start=Duration(**stamp_fields(t))
        )
        for t, at, speed in zip(path.times_s.tolist(), path.positions_rad, path.velocities_rad_s, strict=True)
    ]
    handle = graph.send(FollowJointTrajectory, SCALED, goal)
    graph.result_of(handle.get_result_async())
    forces_n = np.abs([each.wrench.force.z - wrenches[0].wrench.force.z for each in wrenches])
    in_contact_n = forces_n[forces_n > 15]
    assert in_contact_n[0] < 150 < in_contact_n[-1]
    assert np.diff(in_contact_n).max() < 30  # it rises by over 40 N in one 20 ms tick
