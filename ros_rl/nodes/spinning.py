"""The spin loop of every node, with its signal handling and clean shutdown."""

import ctypes
import faulthandler
import os
import re
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ros_rl.nodes.base import BaseNode

_SIGNALS = signal.SIGINT, signal.SIGTERM
TEARDOWN_SIGNAL = signal.SIGPROF  # What the CPU-time timer of `limit_teardown_time` sends.
_TEARDOWN_CPU_S = 3.0
_WIND_DOWN_S = 3.0  # `ros2 launch` escalates to SIGTERM after five seconds.
_RESPONSE_CALLBACKS = 50  # rclpy needs a few rounds of all ready callbacks to send a finished job's response.
_DETACH_TIMEOUT_S = 5  # A discovery callback takes microseconds, unless its thread is preempted.

# These are the mangled names of public functions of Fast DDS, which rclpy does not wrap.
_GET_FACTORY = "_ZN8eprosima7fastdds3dds24DomainParticipantFactory12get_instanceEv"
_LOOKUP_PARTICIPANT = "_ZNK8eprosima7fastdds3dds24DomainParticipantFactory18lookup_participantEj"
_SET_LISTENER = (
    "_ZN8eprosima7fastdds3dds17DomainParticipant12set_listener"
    "EPNS1_25DomainParticipantListenerENSt6chrono8durationIlSt5ratioILl1ELl1EEEE"
)


@contextmanager
def captured_signals() -> Iterator[list[int]]:
    """Yield a list to which SIGINT and SIGTERM are appended as they arrive. Afterwards, both are ignored.

    rclpy's own handlers would shut the context down before the arm's goal had been cancelled.
    """
    signals: list[int] = []
    for number in _SIGNALS:
        signal.signal(number, lambda received, _: signals.append(received))
    try:
        yield signals
    finally:
        for number in _SIGNALS:  # Python drops its handlers while it exits, and a second Ctrl-C may still come
            signal.signal(number, signal.SIG_IGN)


def create_node(constructor: "Callable[[], BaseNode]", teardown: ExitStack) -> "BaseNode":
    """Create the process's node after `rclpy.init`, and push onto `teardown` all that is needed to leave DDS.

    The participant's listener is detached before the participant is deleted. Otherwise rmw_fastrtps detaches it with an
    infinite timeout, which overflows in builds of Fast DDS without pthread_cond_clockwait, such as the wheel. If a
    discovery callback is running then, the wait spins for ever and holds the mutex that the callback needs to return.
    See https://github.com/eProsima/Fast-DDS/issues/6513.
    """
    import rclpy

    teardown.callback(rclpy.shutdown)
    try:
        node = constructor()
        teardown.callback(node.destroy_node)
    finally:  # A constructor that fails may have created the participant already.
        teardown.callback(_detach_participant_listener, rclpy.get_default_context().get_domain_id())
    return node


def _detach_participant_listener(domain: int) -> None:
    """End the discovery callbacks of this process's Fast DDS participant, if it has one, with a finite timeout."""
    mappings = Path("/proc/self/maps").read_bytes()
    if not (path := re.search(rb"/.*/libfast(rtps|dds)\.so[.\d]*$", mappings, re.MULTILINE)):
        return
    library, pointer = ctypes.CDLL(os.fsdecode(path[0])), ctypes.c_void_p
    try:
        get_factory = ctypes.CFUNCTYPE(pointer)((_GET_FACTORY, library))
        lookup_participant = ctypes.CFUNCTYPE(pointer, pointer, ctypes.c_uint32)((_LOOKUP_PARTICIPANT, library))
        set_listener = ctypes.CFUNCTYPE(ctypes.c_int32, pointer, pointer, ctypes.c_int64)((_SET_LISTENER, library))
    except AttributeError:  # Another version of Fast DDS may lack these signatures.
        return
    if participant := lookup_participant(get_factory(), domain):
        set_listener(participant, None, _DETACH_TIMEOUT_S)


def spin(node: "BaseNode", signals: list[int]) -> None:
    """Spin until the node ends or a signal arrives, then briefly more, so that its worker can finish and respond.

    The node is closed afterwards, and the caller destroys it.
    """
    from rclpy.executors import SingleThreadedExecutor

    executor = SingleThreadedExecutor()
    executor.add_node(node)
    try:
        while not signals and not node.ended:
            node.spin_once(executor)
    finally:
        node.begin_stopping()
        deadline = time.monotonic() + _WIND_DOWN_S
        callbacks_left = 0
        while (node.busy or callbacks_left) and time.monotonic() < deadline:
            callbacks_left = _RESPONSE_CALLBACKS if node.busy else callbacks_left - 1
            node.spin_once(executor, timeout_s=0.002)
        node.close()
        executor.shutdown(timeout_sec=0)


def limit_teardown_time(cpu_s: float = _TEARDOWN_CPU_S) -> None:
    """Limit the CPU time that the process may still use, once its work is done and saved.

    If leaving DDS loops for ever, the process prints a traceback and dies of `TEARDOWN_SIGNAL`. The clock is the
    process's own CPU time, so a busy machine cuts nothing short.
    """
    faulthandler.register(TEARDOWN_SIGNAL, chain=True)
    signal.setitimer(signal.ITIMER_PROF, cpu_s)
