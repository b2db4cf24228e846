"""The foresight node: what the table will do by itself, what an action will do to it, and whether it did."""

import math
from typing import Any

from builtin_interfaces.msg import Time

import ros_rl.msg as msg
import ros_rl.srv as srv
from ros_rl.conversions.stamps import seconds, stamp_fields
from ros_rl.core.errors import CancelledError, RosRlError
from ros_rl.foresight.dynamics.predictor import Forecaster, Predictor
from ros_rl.foresight.dynamics.primitives import ActionOutcomePredictor
from ros_rl.foresight.height_frames import FRAME_S, JITTER_S, frame_of, heightmap_of
from ros_rl.nodes.base import BaseNode, latched
from ros_rl.nodes.camera import Cameras
from ros_rl.nodes.convert import from_message, from_optional, to_message
from ros_rl.perception.coarse_heightmap import coarse_heightmap

_LOOK_S, _MAX_GAP_S = 0.05, 2 * FRAME_S


class ForesightNode(BaseNode):
    """It moves nothing, and watches the cameras only while someone subscribes to its forecast."""

    def __init__(self) -> None:
        sections = "workspace", "camera", "camera2", "camera3", "camera4", "primitives", "dynamics"
        super().__init__("foresight", *sections)
        self._previewer, self._moving = (
            ActionOutcomePredictor(self.settings),
            Predictor.of_heightmaps(self.settings.dynamics, "moving"),
        )
        self._cameras, self._forecaster, self._stamp_s = Cameras(self), Forecaster(self._moving), -math.inf
        self._forecasts = self.create_publisher(msg.Forecast, "foresight/forecast", 2)
        self._previews = self.create_publisher(msg.Heightmap, "foresight/preview", latched())
        self._surprises = self.create_publisher(msg.Surprise, "foresight/surprise", latched(10))
        self.serve(srv.Foresee, "foresight/foresee", self._foresee)
        self.every(_LOOK_S, self._watch)

    def _foresee(self, request: Any, response: Any) -> None:
        before, action, after = from_message(request.before), from_message(request.action), from_optional(request.after)
        expected = self._previewer.expected(before, action)
        response.expected = to_message(expected)
        if after is None:
            self._previews.publish(response.expected)
            return
        response.surprise = [to_message(surprise := self._previewer.surprise(expected, before, action, after))]
        self.figures["surprise mm"] = round(1000 * surprise.error_m)
        self._surprises.publish(response.surprise[0])

    def _watch(self) -> None:
        if not (self.busy or self.stopping.is_set()) and self._forecasts.get_subscription_count():
            self.background(self._forecast)

    def _forecast(self) -> None:
        try:
            frames, self.warning = self._cameras.capture_subsampled(moving=True), ""
        except CancelledError:
            raise
        except RosRlError as error:
            self.warning = str(error)
            return
        workspace, stamp_s = self.settings.workspace, seconds(self._cameras.shots["camera"]["depth"].image.header.stamp)
        if 0 <= (gap_s := stamp_s - self._stamp_s) < FRAME_S - JITTER_S / 4:
            return
        if not 0 <= gap_s < _MAX_GAP_S:  # it would take a gap for a leap
            self._forecaster = Forecaster(self._moving)
        elif gap_s > FRAME_S + JITTER_S:
            self.warning = f"Frames come {gap_s:.2f} s apart, so forecasts run ahead. Ask the camera for 15 or 30 Hz."
        self._stamp_s, frame = stamp_s, frame_of(coarse_heightmap(frames.values(), workspace, workspace.z_max_m))
        heightmaps = [
            to_message(heightmap_of(each, workspace))
            for each in self._forecaster(frame, self.settings.dynamics.horizon)
        ]
        for step, each in enumerate(heightmaps, 1):
            each.header.stamp = Time(**stamp_fields(stamp_s + step * FRAME_S))
        self._forecasts.publish(msg.Forecast(heightmaps=heightmaps))
