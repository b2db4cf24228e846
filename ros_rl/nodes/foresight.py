"""The foresight node, which forecasts moving objects, predicts an action's outcome, and checks that prediction."""

import math
from typing import Any

from builtin_interfaces.msg import Time

import ros_rl.msg as msg
import ros_rl.srv as srv
from ros_rl.conversions.stamps import seconds, stamp_fields
from ros_rl.core.errors import CancelledError, RosRlError
from ros_rl.foresight.dynamics.predictor import Forecaster, Predictor
from ros_rl.foresight.dynamics.primitives import ActionOutcomePredictor
from ros_rl.foresight.height_frames import FRAME_S, JITTER_S, frame_to_heightmap, heightmap_to_frame
from ros_rl.nodes.base import BaseNode, latched
from ros_rl.nodes.camera import RosCameraSet
from ros_rl.nodes.convert import from_message, from_optional, to_message
from ros_rl.perception.coarse_heightmap import coarse_heightmap
from ros_rl.store.heightmap_file import read_background

_POLL_PERIOD_S = 0.05
_MAX_GAP_S = 2 * FRAME_S  # After a longer gap between frames, the forecaster starts afresh.


class ForesightNode(BaseNode):
    """Serves `foresight/foresee` and publishes `foresight/forecast`.

    It moves nothing, and reads the cameras only while the forecast has a subscriber.
    """

    def __init__(self) -> None:
        sections = "workspace", "camera", "camera2", "camera3", "camera4", "primitives", "dynamics"
        super().__init__("foresight", *sections)
        self._outcome_predictor = ActionOutcomePredictor(self.settings)
        self._motion_predictor = Predictor.of_heightmaps(self.settings.dynamics, "moving")
        self._background = read_background(self.settings)
        self._cameras = RosCameraSet(self)
        self._forecaster = Forecaster(self._motion_predictor)
        self._stamp_s = -math.inf
        self._forecast_publisher = self.create_publisher(msg.Forecast, "foresight/forecast", 2)
        self._preview_publisher = self.create_publisher(msg.Heightmap, "foresight/preview", latched())
        self._surprise_publisher = self.create_publisher(msg.Surprise, "foresight/surprise", latched(10))
        self.serve(srv.Foresee, "foresight/foresee", self._foresee)
        self.create_steady_timer(_POLL_PERIOD_S, self._forecast_if_subscribed)

    def _foresee(self, request: Any, response: Any) -> None:
        before = from_message(request.before)
        action = from_message(request.action)
        after = from_optional(request.after)
        expected = self._outcome_predictor.expected(before, action)
        response.expected = to_message(expected)
        if after is None:
            self._preview_publisher.publish(response.expected)
            return
        surprise = self._outcome_predictor.surprise(expected, before, action, after)
        response.surprise = [to_message(surprise)]
        self.diagnostic_values["surprise mm"] = round(1000 * surprise.error_m)
        self._surprise_publisher.publish(response.surprise[0])

    def _forecast_if_subscribed(self) -> None:
        if not (self.busy or self.stopping.is_set()) and self._forecast_publisher.get_subscription_count():
            self.run_in_background(self._forecast)

    def _forecast(self) -> None:
        try:
            frames = self._cameras.capture_subsampled(moving=True)
            self.warning = ""
        except CancelledError:
            raise
        except RosRlError as error:
            self.warning = str(error)
            return
        workspace = self.settings.workspace
        stamp_s = seconds(self._cameras.images["camera"]["depth"].image.header.stamp)
        if 0 <= (gap_s := stamp_s - self._stamp_s) < FRAME_S - JITTER_S / 4:
            return
        if not 0 <= gap_s < _MAX_GAP_S:  # The forecaster would mistake the gap for a fast motion.
            self._forecaster = Forecaster(self._motion_predictor)
        elif gap_s > FRAME_S + JITTER_S:
            self.warning = f"Frames come {gap_s:.2f} s apart, so forecasts run ahead. Ask the camera for 15 or 30 Hz."
        self._stamp_s = stamp_s
        frame = heightmap_to_frame(coarse_heightmap(frames.values(), workspace, workspace.z_max_m, self._background))
        heightmaps = [
            to_message(frame_to_heightmap(each, workspace))
            for each in self._forecaster(frame, self.settings.dynamics.horizon)
        ]
        for step, each in enumerate(heightmaps, 1):
            each.header.stamp = Time(**stamp_fields(stamp_s + step * FRAME_S))
        self._forecast_publisher.publish(msg.Forecast(heightmaps=heightmaps))
