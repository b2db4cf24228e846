"""When the executor node may move the arm, and when it may not. The simulator runs in real time."""

import numpy as np
import pytest
from graph_tools import JointMonitor
from robots.test_arm_models import UR5, calibration_file
from scenes import act, table
from sensor_msgs.msg import JointState
from std_srvs.srv import Trigger

from ros_rl import action, srv
from ros_rl.nodes.convert import to_message

AS_ON_A_REAL_ARM = {"safety__self_enable": False, "safety__look_again": False}
GRASP = act("grasp", 0.6, 0.1)


def enable(graph):
    return graph.call(Trigger, "executor/enable")


def begin(graph, arm):
    goal = action.Execute.Goal(action=to_message(GRASP), heightmap=to_message(table()))
    pending = graph.send(action.Execute, "executor/execute", goal).get_result_async()
    arm.await_motion()
    return pending


def test_it_waits_to_be_enabled_starts_slowly_and_never_resumes_by_itself(graph):
    graph.start("simulator", "executor", **AS_ON_A_REAL_ARM, safety__slow_goals=5, safety__slow_share=0.1)
    arm = JointMonitor(graph)
    assert "not been enabled" in graph.execute(GRASP, table()).error
    home = arm.assert_holds()
    assert enable(graph).success
    pending = begin(graph, arm)
    assert np.abs(arm.next(50)[1]).max() <= 0.1 * 2.0 * 1.05

    graph.fault("protective_stop")
    assert "PROTECTIVE_STOP" in graph.result_of(pending).result.error
    assert "clear it on the pendant" in enable(graph).message
    graph.fault("protective_stop", False)  # the controller would now go on with a goal that was not cancelled
    assert 0.01 < np.abs(arm.assert_holds() - home).max() < 1
    assert "executor/enable" in graph.execute(GRASP, table()).error

    assert graph.until(lambda: enable(graph).success)
    pending = begin(graph, arm)
    assert graph.tool("operate", "disable")[0] == 0
    assert "An operator has disabled" in graph.result_of(pending).result.error
    arm.assert_holds()


def test_ctrl_c_in_mid_motion_holds_the_arm_and_answers_the_goal(graph):
    graph.start("simulator", "executor", safety__look_again=False, robot__travel_speed_m_s=0.05)
    graph.until(lambda: graph.says("executor") == "ready")
    arm = JointMonitor(graph)
    pending = begin(graph, arm)
    assert graph.interrupt("executor") == 0
    assert "shutting down" in graph.result_of(pending).result.error
    arm.assert_holds()
    assert "never awaited" not in graph.output("executor")


def test_it_holds_when_the_coordinator_dies_in_mid_motion(graph):
    slow = {"robot__travel_speed_m_s": 0.05, "camera__latency_s": 0}
    graph.start("simulator", "executor", "heightmap", "affordance", "logger", **slow, run__mode="eval")
    graph.start("coordinator", run__mode="eval", run__autostart=True)
    arm = JointMonitor(graph)
    graph.until(lambda: graph.says("executor") == "approach")
    arm.await_motion()
    graph.processes["coordinator"].kill()
    graph.until(lambda: "coordinator fell silent" in graph.says("executor"))
    arm.assert_holds()


def test_it_refuses_to_be_enabled_in_a_workcell_that_contradicts_its_settings(graph):
    def refusal(**changes):
        graph.start("executor", **AS_ON_A_REAL_ARM, **changes)
        graph.until(lambda: graph.node.count_services(f"{graph.namespace}/executor/enable"))
        graph.says("executor")
        return enable(graph).message

    graph.start("simulator")
    longer = calibration_file(graph.folder, **UR5 | {"forearm": (-0.431, 0, 0, 0, 0, 0)})
    message = refusal(safety__simulated=False, robot__kinematics=longer)
    assert "use_sim_time is set, but the arm is a real one" in message
    assert "Ours is 6.0 mm" in message
    assert graph.interrupt("executor") == 0
    graph.until(lambda: not graph.node.count_services(f"{graph.namespace}/executor/enable"))
    assert refusal().startswith("Enabled")

    echo = graph.node.create_publisher(JointState, "joint_states", 10)
    states = graph.listen(JointState, "joint_states")
    timer = graph.node.create_timer(0.05, lambda: states and echo.publish(states[-1]))
    graph.until(lambda: "second source" in graph.says("executor"))
    assert "second source" in enable(graph).message
    timer.cancel()
    graph.until(lambda: enable(graph).success)

    graph.processes["first"] = graph.processes["executor"]
    (graph.folder / "first.log").touch()
    graph.start("executor", **AS_ON_A_REAL_ARM)
    graph.until(lambda: "Another executor" in enable(graph).message)


def test_a_stale_heightmap_moves_nothing_and_the_force_limit_fails_the_action(graph):
    graph.start("simulator", "executor", "heightmap", sim__real_time=False, camera__latency_s=0)
    graph.call(srv.ResetScene, "scene/reset", task="unstack", objects=4, seed=1)
    seen, arm = graph.observe(), JointMonitor(graph)
    stale = graph.execute(GRASP, table())
    assert (stale.disturbed, "has changed" in stale.error) == (True, True)
    home = arm.assert_holds()

    assert graph.interrupt("executor") == 0
    graph.start("executor", safety__look_again=False, robot__approach_speed_m_s=0.02)
    graph.until(lambda: graph.says("executor") == "ready")
    row, column = np.argwhere(seen.surface_m > 0.9 * seen.top_m).mean(axis=0)
    onto_tower = act("push", 0.276 + 0.002 * column, -0.224 + 0.002 * row)
    done = graph.execute(onto_tower, table((0.3, 0.2, 0.2)))  # which lacks the tower, so that only touch finds it
    assert (done.error, "over the limit of 50 N" in done.outcome.refusal) == ("", True)
    assert arm.assert_holds()[2:] == pytest.approx(home[2:], abs=0.01)


def test_a_dry_run_describes_the_action_and_cannot_be_enabled(graph):
    graph.start("simulator", "executor", **AS_ON_A_REAL_ARM, safety__dry_run=True)
    arm = JointMonitor(graph)
    home = arm.assert_holds()
    assert "would grasp at (0.600, 0.100" in graph.execute(GRASP, table()).error
    assert "dry run" in enable(graph).message
    assert arm.assert_holds() == pytest.approx(home, abs=1e-3)
