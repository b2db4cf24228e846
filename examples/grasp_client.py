"""A client of the grasp service: ask for grasps, try the best that your arm can reach, and report how it went.

python3 examples/grasp_client.py   # beside grasp.launch.xml; it prints the grasps, and moves nothing
"""

import sys
from collections.abc import Callable
from typing import Any

import rclpy
from rclpy.node import Node
from ros_rl.msg import Grasp
from ros_rl.srv import FindGrasps, ReportGrasp
from sensor_msgs.msg import Image

TIMEOUT_S = 60.0


class GraspClient:
    """Blocking calls of `grasp/find` and `grasp/report`. Use them outside the node's callbacks."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._find = node.create_client(FindGrasps, "grasp/find")
        self._report = node.create_client(ReportGrasp, "grasp/report")

    def find(self, top: int = 5, mask: Image | None = None) -> list[Grasp]:
        """Return the best grasps in a new frame. `mask` is a mono8 image of the object to take, in the colour image."""
        return list(self._call(self._find, FindGrasps.Request(top=top, mask=mask or Image())).grasps)

    def pick(self, execute: Callable[[Grasp], bool | None]) -> bool | None:
        """Offer the grasps to `execute` until it tries one, report that, and return whether it succeeded.

        `execute` returns None for a grasp that it cannot plan. If it tries none, so does this.
        """
        for grasp in self.find():
            if (success := execute(grasp)) is not None:
                self._call(self._report, ReportGrasp.Request(id=grasp.id, success=success))
                return success
        return None

    def _call(self, client: Any, request: Any) -> Any:
        if not client.wait_for_service(TIMEOUT_S):
            raise RuntimeError(f"'{client.srv_name}' is not served. Start grasp.launch.xml.")
        future = client.call_async(request)
        rclpy.spin_until_future_complete(self._node, future, timeout_sec=TIMEOUT_S)
        if not future.done() or future.result().error:
            raise RuntimeError(future.result().error if future.done() else f"'{client.srv_name}' did not answer.")
        return future.result()


def main() -> None:
    """Print the five best grasps."""
    rclpy.init(args=sys.argv)
    for grasp in GraspClient(Node("grasp_client")).find():
        position, frame = grasp.pose.pose.position, grasp.pose.header.frame_id
        print(
            f"{position.x:.4f} {position.y:.4f} {position.z:.4f} in {frame}: {grasp.width_m:.4f} m, {grasp.score:.2f}"
        )
    rclpy.shutdown()


if __name__ == "__main__":
    main()
