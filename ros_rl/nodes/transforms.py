"""A listener on `/tf` and `/tf_static`."""

import time
from functools import partial

from rclpy.qos import QoSProfile
from tf2_msgs.msg import TFMessage

from ros_rl.conversions.transforms import TransformTree
from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError
from ros_rl.nodes.base import BaseNode, latched

_DISCOVERY_S = 3.0  # How long a new subscription is given to receive the static transforms.


class TransformListener:
    """Looks up the latest transforms, for an arm that stands still.

    The latest pose is then the right one, whatever a camera's clock says.
    """

    def __init__(self, node: BaseNode) -> None:
        self._node = node
        self._tree = TransformTree()
        self._settled_at_s = time.monotonic() + _DISCOVERY_S
        node.subscribe_batched(
            TFMessage, "/tf", lambda message, _: self._tree.add(message, static=False), QoSProfile(depth=100)
        )
        node.create_subscription(TFMessage, "/tf_static", partial(self._tree.add, static=True), latched(100))

    def latest_stamps_s(self) -> dict[str, float]:
        """Return the newest stamp of each moving frame, for a later `lookup_after`."""
        return self._tree.newest_stamps_s()

    def can_transform(self, target: str, source: str) -> bool:
        """Return whether tf connects the frames. A new listener first waits for the static transforms."""
        return self._node.try_wait(
            lambda: self._tree.are_connected(target, source), self._settled_at_s - time.monotonic()
        )

    def lookup_after(
        self, stamps_s: dict[str, float], target: str, source: str, awaited: str, timeout_s: float
    ) -> Array:
        """Return the 4 x 4 pose target_from_source, once each moving link between the frames has been published anew.

        Args:
            stamps_s: An earlier result of `latest_stamps_s`. With an empty one, any transform will do.
            target: The frame in which the pose is expressed.
            source: The frame whose pose is wanted.
            awaited: What the pose is called in the error message.
            timeout_s: After this long, DeadlineError is raised.
        """
        missing = ""

        def look_up() -> list[Array]:
            nonlocal missing
            try:
                pose = self._tree.lookup(target, source, None)
                newest_s = self._tree.newest_stamps_s()
            except RosRlError as error:
                missing = str(error)
                return []
            stale = [
                child
                for child in self._tree.between(target, source)
                if child in stamps_s and newest_s.get(child) == stamps_s[child]
            ]
            missing = f"The transform to '{''.join(stale[:1])}' is no longer published. Check robot_state_publisher."
            return [] if stale else [pose]

        return self._node.wait(look_up, lambda: f"{awaited}. {missing}", timeout_s)[0]
