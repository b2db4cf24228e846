"""The affordance node, which computes a Q-value for every pixel, rotation and primitive, and chooses an action."""

import math
import time
from dataclasses import replace
from typing import Any

from geometry_msgs.msg import Point, Quaternion, Vector3
from sensor_msgs.msg import Image
from std_msgs.msg import ColorRGBA, Header
from visualization_msgs.msg import Marker, MarkerArray

import ros_rl.msg as msg
import ros_rl.srv as srv
from ros_rl.affordance.loading import load_policy, policy_of
from ros_rl.affordance.picture import value_picture
from ros_rl.affordance.policy import AffordancePolicy, Decision
from ros_rl.core.actions import Action, Primitive
from ros_rl.core.errors import GoalRefusedError, RosRlError
from ros_rl.nodes.base import BaseNode, latched
from ros_rl.nodes.convert import (
    checkpoint_from_message,
    from_message,
    from_optional,
    image_message,
    optional_message,
    with_obstacles,
)
from ros_rl.nodes.markers import grasp_markers

_SHOWN_GRASPS = 10
_MARKER_RGB = {Primitive.PUSH: (1.0, 0.6, 0.1), Primitive.GRASP: (0.2, 0.8, 0.3), Primitive.PLACE: (0.2, 0.5, 1.0)}


class AffordanceNode(BaseNode):
    """Serves `affordance/choose`.

    In a run with a trainer it uses only the trainer's weights, and offers the service once the first have arrived.
    """

    def __init__(self) -> None:
        super().__init__(
            "affordance", "workspace", "tote", "gripper", "task", "network", "learner", "imitation", "picture", "run"
        )
        self._q_map_publisher = self.create_publisher(Image, "affordance/values", 1)
        self._marker_publisher = self.create_publisher(Marker, "affordance/action", latched())
        self._grasp_publisher = self.create_publisher(MarkerArray, "affordance/grasps", 1)
        self._policy: AffordancePolicy | None = None
        self._weights_number = 0
        if self.settings.run.mode != "eval":
            self.status = "waiting for the trainer's weights"
            self.create_subscription(msg.Weights, "trainer/weights", self._on_weights, latched())
        else:
            self._policy = load_policy(self.settings)
            self._offer_service()

    def _offer_service(self) -> None:
        self.status = "ready"
        self.serve(srv.Choose, "affordance/choose", self._choose)

    def _on_weights(self, weights: Any) -> None:
        self.run_in_background(lambda: self._load_weights(weights))  # On the worker thread, so never during a choice.

    def _load_weights(self, weights: Any) -> None:
        try:
            if self._policy:
                self._policy.load(checkpoint_from_message(weights))
            else:
                self._policy = policy_of(self.settings, checkpoint_from_message(weights))
                self.call_soon(self._offer_service)
            self._weights_number = self.diagnostic_values["weights"] = weights.number
        except RosRlError as error:
            self.fault = f"New weights were refused, and the last good ones stay. {error}"
            self.get_logger().error(self.fault)

    def _choose(self, request: Any, response: Any) -> None:
        assert self._policy is not None
        started_at = time.monotonic()
        observation = from_message(request.observation)
        observation = replace(
            observation,
            heightmap=with_obstacles(observation.heightmap, request.obstacles),
            step=request.step,
            failures=request.failures,
            goal=from_optional(request.goal),
        )
        try:
            decision = self._policy.decide(observation, request.explore)
        except GoalRefusedError as refusal:
            response.refusal = str(refusal)
            return
        response.action = optional_message(decision.action)
        response.weights = self._weights_number
        self.diagnostic_values["decision ms"] = round((time.monotonic() - started_at) * 1000)
        header = Header(frame_id=observation.heightmap.workspace.frame)  # With stamp 0, RViz uses the latest tf.
        self.run_after_response(lambda: self._publish_visualisation(decision, header))

    def _publish_visualisation(self, decision: Decision, header: Any) -> None:
        self._marker_publisher.publish(_marker(decision.action, header))
        if self._grasp_publisher.get_subscription_count():
            self._grasp_publisher.publish(grasp_markers(decision.ranked_grasps(_SHOWN_GRASPS), header.frame_id))
        if self._q_map_publisher.get_subscription_count():
            picture = value_picture(decision, self.settings.picture.masks, self.settings.picture.rotations)
            self._q_map_publisher.publish(image_message(picture, "rgb8", header))


def _marker(action: Action | None, header: Any) -> Any:
    if action is None:
        return Marker(header=header, ns="action", action=Marker.DELETE)
    marker = Marker(header=header, ns="action", type=Marker.ARROW, text=action.primitive.label)
    marker.pose.position = Point(x=action.x_m, y=action.y_m, z=action.z_m)
    marker.pose.orientation = Quaternion(z=math.sin(action.yaw_rad / 2), w=math.cos(action.yaw_rad / 2))
    marker.scale = Vector3(x=0.08, y=0.008, z=0.008)
    marker.color = ColorRGBA(**dict(zip("rgb", _MARKER_RGB[action.primitive], strict=True)), a=1.0)
    return marker
