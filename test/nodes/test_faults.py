"""The fault suite: a whole run over real DDS, on a simulator that misbehaves as real workcells do."""

import signal

import pytest
from graph_tools import Graph, JointMonitor
from std_srvs.srv import Trigger

from ros_rl import msg
from ros_rl.nodes.base import latched
from ros_rl.store.run import Run

NODES = "simulator", "heightmap", "affordance", "executor", "logger", "coordinator"


class RunningWorkcell:
    def __init__(self, graph):
        self.graph, self.arm = graph, JointMonitor(graph)
        self._recorded = graph.listen(msg.Recorded, "logger/recorded", latched(100))
        waits = {"robot__timeout_s": 4, "camera__timeout_s": 4, "safety__heartbeat_s": 10, "camera__latency_s": 0}
        by_hand = {"safety__self_enable": False, "safety__resume_s": 0}
        graph.start(*NODES, run__mode="eval", sim__real_time=False, **by_hand, **waits)
        graph.until(lambda: set(NODES) <= set(graph.diagnostics))

    def numbers(self, kind):
        return [entry.number for entry in self._recorded if entry.kind == kind]

    def advance(self, kind="result"):
        """Run until one more entry of that kind is logged."""
        count = len(self.numbers(kind))
        self.graph.until(
            lambda: len(self.numbers(kind)) > count or self.graph.diagnostics["coordinator"].level != b"\0"
        )
        assert len(self.numbers(kind)) > count, self.graph.diagnostics["coordinator"].message

    def start(self):
        if self.graph.says("executor") and self.graph.figure("executor", "enabled") != "True":
            enabled = self.graph.call(Trigger, "executor/enable")
            assert enabled.success, enabled.message
        self.graph.call(Trigger, "coordinator/start")
        self.graph.until(lambda: self.graph.says("coordinator") == "running")

    def pause(self):
        self.graph.call(Trigger, "coordinator/pause")
        self.graph.until(
            lambda: self.graph.says("coordinator") and self.graph.figure("coordinator", "holding still") == "True"
        )


@pytest.fixture(scope="module")
def cell(ros, tmp_path_factory):
    with Graph(tmp_path_factory.mktemp("faults")) as graph:
        yield RunningWorkcell(graph)


@pytest.mark.parametrize(
    ("fault", "message", "disables"),
    [
        ("protective_stop", "safety mode is PROTECTIVE_STOP", True),
        ("stopped_program", "External Control program", True),
        ("rejected_goals", "rejected the goal", True),
        ("endless_goals", "may still be moving", True),
        ("silent_joints", "joint_states", False),
        ("silent_camera", "aligned_depth_to_color", False),
        ("lost_transform", "No transform joins", False),
    ],
)
def test_a_fault_ends_in_a_safe_state_with_a_clear_message_and_the_run_goes_on(cell, fault, message, disables):
    graph = cell.graph
    cell.start()
    cell.advance("intent")
    graph.fault(fault)
    try:
        graph.until(lambda: "coordinator/start" in graph.says("coordinator"))
        assert message in graph.says("coordinator")
    finally:
        graph.fault(fault, False)
    logged = cell.numbers("intent")
    cell.arm.assert_holds()
    assert cell.numbers("intent") == logged
    if disables:
        assert "executor/enable" in graph.says("executor")
        with Run(graph.folder / "run") as run:
            assert logged[-1] not in [each.intent.sequence for each in run.transitions()]
    cell.start()
    cell.advance()
    cell.pause()


@pytest.mark.parametrize("fault", ["low_speed", "early_stall", "shuffled_joints"])
def test_a_driver_quirk_changes_nothing(cell, fault):
    cell.graph.fault(fault)
    try:
        cell.start()
        for _ in range(2):
            cell.advance()
        cell.pause()
    finally:
        cell.graph.fault(fault, False)
    with Run(cell.graph.folder / "run") as run:
        last = run.transitions(run.transition_count - 2)
    assert {each.intent.action.primitive.label for each in last if each.result.score.succeeded} == {"grasp", "place"}


def test_a_table_that_changes_while_the_arm_is_parked_pauses_the_run_until_an_operator_confirms(cell):
    graph, affordance = cell.graph, cell.graph.processes["affordance"]
    seen = graph.listen(msg.Heightmap, "heightmap/latest", latched())
    cell.start()
    cell.advance()
    cell.pause()
    looks, results = len(seen), cell.numbers("result")
    affordance.send_signal(signal.SIGSTOP)  # so that the change falls between the look and the action
    try:
        cell.start()
        graph.until(lambda: len(seen) > looks)
        graph.call(Trigger, "simulator/set_table")
    finally:
        affordance.send_signal(signal.SIGCONT)
    graph.until(lambda: "The table has changed" in graph.says("coordinator"))
    cell.arm.assert_holds()
    assert cell.numbers("result") == results
    cell.start()
    cell.advance()
    cell.pause()
