"""The grasp node, which finds grasps for an application that moves its own arm, and logs how they went."""

import time
from collections import deque
from typing import Any

from geometry_msgs.msg import PoseStamped
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Header
from visualization_msgs.msg import MarkerArray

import ros_rl.msg as msg
import ros_rl.srv as srv
from ros_rl.affordance.grasps.finder import project_mask
from ros_rl.affordance.loading import load_grasp_policy
from ros_rl.conversions.images import read_mask
from ros_rl.core.actions import Observation, Outcome
from ros_rl.core.errors import RosRlError, StorageError
from ros_rl.core.grasps import Grasp
from ros_rl.core.heightmap import Heightmap
from ros_rl.core.poses import pose_from
from ros_rl.core.records import Intent, Result, Score, Trial, Verdict
from ros_rl.execution.observation import observe
from ros_rl.language.interpreter import Interpreter
from ros_rl.nodes.base import BaseNode, latched
from ros_rl.nodes.camera import RosCameraSet
from ros_rl.nodes.cloud_camera import RosCloudCamera
from ros_rl.nodes.convert import checkpoint_from_message, to_message
from ros_rl.nodes.markers import grasp_markers, pose_message, publish_cloud, scene_markers
from ros_rl.nodes.remote import RemoteRecorder
from ros_rl.store.heightmap_file import read_background

_REMEMBERED_REQUESTS = 32


class GraspNode(BaseNode):
    """Serves `grasp/find` and `grasp/report`. In the mode `train`, it scores with the trainer's latest weights."""

    def __init__(self) -> None:
        super().__init__(
            "grasp", "workspace", "tote", "camera", "camera2", "camera3", "camera4", "gripper", "language", "run"
        )
        settings = self.settings
        self._background = read_background(settings)
        self._cameras = RosCloudCamera(self) if settings.camera.cloud_topic else RosCameraSet(self)
        self._policy = load_grasp_policy(settings)
        self._interpreter = Interpreter(settings)
        self._recorder = RemoteRecorder(self, _raise_storage_error)
        self._offered = deque[tuple[Heightmap, dict[int, Grasp]]](maxlen=_REMEMBERED_REQUESTS)
        self._last_id = time.time_ns() // 1000  # So that an id from before a restart names no other grasp.
        self._heightmap_publisher = self.create_publisher(msg.Heightmap, "heightmap/latest", latched())
        self._cloud_publisher = self.create_publisher(PointCloud2, "heightmap/cloud", 1)
        self._marker_publisher = self.create_publisher(MarkerArray, "affordance/grasps", latched())
        self.create_publisher(MarkerArray, "executor/scene", latched()).publish(scene_markers(settings))
        self._serving = False
        if settings.run.mode == "train":
            self.status = "waiting for the trainer's weights"
            self.create_subscription(msg.Weights, "trainer/weights", self._on_weights, latched())
        else:
            self._offer_services()

    def _offer_services(self) -> None:
        if not self._serving:
            self._serving, self.status = True, "ready"
            self.serve(srv.FindGrasps, "grasp/find", self._find)
            self.serve(srv.ReportGrasp, "grasp/report", self._report)

    def _on_weights(self, weights: Any) -> None:
        def load() -> None:
            self._policy.load(checkpoint_from_message(weights))
            self.diagnostic_values["weights"] = weights.number
            self.call_soon(self._offer_services)

        self.run_in_background(load)

    def _find(self, request: Any, response: Any) -> None:
        mask = read_mask(request.mask) if len(request.mask.data) else None
        if mask is not None and request.description:
            raise RosRlError("The request has both a mask and a description. Give one of them.")
        frames, started_at = self._cameras.capture(), time.monotonic()
        heightmap = observe(frames, self.settings, background=self._background, arm_parked=False).heightmap
        if mask is not None and not request.mask_on_heightmap:
            mask = project_mask(mask, frames["camera"], heightmap.workspace)
        if request.description:
            mask = self._interpreter.mask_of(request.description, heightmap)
        grasps = self._policy.grasps(heightmap, request.top, mask)
        header = Header(stamp=self._cameras.stamp, frame_id=heightmap.workspace.frame)
        by_id = dict(enumerate(grasps, self._last_id + 1))
        self._last_id += len(grasps)
        self._offered.append((heightmap, by_id))
        for number, grasp in by_id.items():
            pose = PoseStamped(header=header, pose=pose_message(pose_from(grasp.position_m, grasp.orientation)))
            response.grasps.append(msg.Grasp(id=number, pose=pose, width_m=grasp.width_m, score=grasp.score))
        self.diagnostic_values["ms after the frame"] = round((time.monotonic() - started_at) * 1000)
        self.run_after_response(lambda: self._show(heightmap, grasps, header))

    def _show(self, heightmap: Heightmap, grasps: list[Grasp], header: Any) -> None:
        message = to_message(heightmap)
        message.header = header
        self._heightmap_publisher.publish(message)
        self._marker_publisher.publish(grasp_markers(grasps, header.frame_id))
        publish_cloud(self._cloud_publisher, heightmap)

    def _report(self, request: Any, _: Any) -> None:
        """Log the grasp as a trial of one action. The table is not seen again, so it is logged as unchanged."""
        offer = next((each for each in self._offered if request.id in each[1]), None)
        if offer is None:
            raise RosRlError(
                f"The grasp {request.id} is unknown, or was reported already. Report each once, within "
                f"{_REMEMBERED_REQUESTS} requests of its own."
            )
        (heightmap, grasps), success, cursor = offer, bool(request.success), self._recorder.position()
        sequence, seen = cursor.next_sequence, Observation(heightmap)
        self._recorder.record(Intent(sequence, cursor.next_trial, seen, grasps[request.id].action(heightmap)))
        score = Score(float(success), float(success), success, changed=success, finished=True)
        self._recorder.record(Result(sequence, Outcome(grasped=success), seen, score))
        del grasps[request.id]
        self._recorder.record(Trial(cursor.next_trial, 1, "finished", Verdict(success, lifted=int(success))))


def _raise_storage_error(message: str) -> None:
    raise StorageError(message)
