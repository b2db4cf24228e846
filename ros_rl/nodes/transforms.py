"""The graph's tf."""

import time
from functools import partial

from rclpy.qos import QoSProfile
from tf2_msgs.msg import TFMessage

from ros_rl.conversions.transforms import TransformTree
from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError
from ros_rl.nodes.base import BaseNode, latched

_DISCOVERY_S = 3.0


class Transforms:
    """For an arm that stands still. The latest pose is then the right one, whatever a camera's clock says."""

    def __init__(self, node: BaseNode) -> None:
        self._node, self._tree = node, TransformTree()
        self._settled_at_s = time.monotonic() + _DISCOVERY_S
        node.subscribe_batched(
            TFMessage, "/tf", lambda message, _: self._tree.add(message, static=False), QoSProfile(depth=100)
        )
        node.create_subscription(TFMessage, "/tf_static", partial(self._tree.add, static=True), latched(100))

    def mark(self) -> dict[str, float]:
        return self._tree.newest_stamps_s()

    def joins(self, target: str, source: str) -> bool:
        """Tell whether tf connects the frames. A new subscription is given time to receive the static transforms."""
        return self._node.within(lambda: self._tree.joins(target, source), self._settled_at_s - time.monotonic())

    def since(self, mark: dict[str, float], target: str, source: str, what: str, timeout_s: float) -> Array:
        """target_from_source, once each moving link between the two has been published again after the mark."""
        missing = ""

        def look_up() -> list[Array]:
            nonlocal missing
            try:
                pose, now = self._tree.lookup(target, source, None), self._tree.newest_stamps_s()
            except RosRlError as error:
                missing = str(error)
                return []
            stale = [
                child for child in self._tree.between(target, source) if child in mark and now.get(child) == mark[child]
            ]
            missing = f"The transform to '{''.join(stale[:1])}' is no longer published. Check robot_state_publisher."
            return [] if stale else [pose]

        return self._node.wait(look_up, lambda: f"{what}. {missing}", timeout_s)[0]
