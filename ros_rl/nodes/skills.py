"""The skills node: serves each skill as an action, and runs trials. It stands for the coordinator and the logger."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import numpy as np
from rclpy.action import GoalResponse
from std_msgs.msg import String
from std_srvs.srv import Trigger

import ros_rl.action as action
import ros_rl.msg as msg
from ros_rl.conversions.topics import ACTIVE_SKILL, TRACKS
from ros_rl.core.errors import CancelledError, RosRlError
from ros_rl.foresight.lookahead.planner import LookaheadPlan
from ros_rl.nodes.base import latched
from ros_rl.nodes.convert import signal_messages
from ros_rl.nodes.remote import RemoteWorkcell
from ros_rl.nodes.single_goal import SingleGoalNode
from ros_rl.nodes.start_check import why_not_start
from ros_rl.skills.context import SkillContext
from ros_rl.skills.evaluation import check_has_trials, run_trial
from ros_rl.skills.library import SkillLibrary
from ros_rl.skills.tasks import REACH, SKILL_TASKS
from ros_rl.store.run_writer import RunWriter

_ANY = "any"  # as `skills.name`: no trials, only goals


class SkillsNode(SingleGoalNode):
    """Does one thing at a time. Where nobody sets the table, each start is one trial on the table as it is."""

    def __init__(self) -> None:
        sections = "workspace", "gripper", "skills", "lookahead", "dynamics", "task", "run", "safety", "reset"
        super().__init__("skills", "skill", *sections)
        self._handle: list[Any] = []
        self._library, self._run = SkillLibrary(self.settings, self._publish_plan), None
        self._station = SkillContext(RemoteWorkcell(self, self._watch), self.settings, self._watch, self._announce)
        self._active = self.create_publisher(String, ACTIVE_SKILL, latched())
        self._plans = self.create_publisher(msg.Plan, "skills/plan", latched())
        self._tracks = self.create_publisher(msg.Track, TRACKS, latched(10))
        if (name := self.settings.skills.name) not in ("", _ANY):
            check_has_trials(name)
            self._library.load(name)
            self._run = RunWriter(self.settings, f"ros2 launch skill:={name}")
        self._offer_action(action.Skill, "skills/run", self._serve)
        self.create_service(Trigger, "coordinator/start", self._on_start_request, callback_group=self.overlapping)
        self.create_service(Trigger, "coordinator/stop", self._on_stop)
        if self._run and self.settings.run.autostart:
            self._on_start(None, Trigger.Response())

    def close(self) -> None:
        super().close()
        if self._run:
            self._run.close()

    def _announce(self, name: str) -> None:
        self.status = name or "ready"
        self._active.publish(String(data=name))
        for handle in self._handle * bool(name):
            self.soon(partial(handle.publish_feedback, action.Skill.Feedback(skill=name)))

    def _publish_plan(self, plan: LookaheadPlan) -> None:
        numbers = {"choices": plan.choices, "rewards": plan.rewards, "endings": plan.endings, "score": plan.score}
        self._plans.publish(msg.Plan(expected=signal_messages(plan.expected), **numbers))

    async def _on_start_request(self, request: Any, response: Any) -> Any:
        response.message = await why_not_start(self)
        return response if response.message else self._on_start(request, response)

    def _on_start(self, _: Any, response: Any) -> Any:
        if not self._run:
            response.message = "No trials were asked for. Launch with skill:=NAME, or call `ros-rl skill run`."
        elif self._admit(None) == GoalResponse.REJECT:
            response.message = "A skill is running. Wait for it, or stop it."
        else:
            response.success, response.message = True, "Running."
            self.background(self._run_trials)
        return response

    def _on_stop(self, _: Any, response: Any) -> Any:
        self._cancelled.set()
        response.success, response.message = True, "Stopping: the arm holds where it is."
        return response

    def _run_trials(self) -> None:
        run, wanted, sets_table = self._run, self.settings.run.trials, self.settings.reset.by == "service"
        assert run is not None
        number = len(run.episodes())
        try:
            while not 0 < wanted <= number:
                with self._working():
                    run.record_episodes([episode := run_trial(self._library, self._station, number, sets_table)])
                if episode.track:
                    self._tracks.publish(msg.Track(signals=signal_messages(episode.track)))
                self.get_logger().info(f"trial {number}: {episode}")
                number += 1
                if not sets_table:
                    break
            self.ended = 0 < wanted <= number
        except RosRlError as error:
            if self.settings.run.autostart and not isinstance(error, CancelledError):
                raise
            self.fault = f"{error} Then call coordinator/start for a new trial."
            self.get_logger().error(self.fault)
        finally:
            self._occupied = False

    async def _serve(self, handle: Any) -> Any:
        def work() -> bool:
            with self._working():
                self._catch_up(handle.request.name)
                return self._library.run(handle.request.name, self._station, np.array(handle.request.goal_m))

        result, self._handle = action.Skill.Result(), [handle]
        self._station.begin()
        try:
            result.achieved = bool(await self.in_worker(work))
            handle.succeed()
        except RosRlError as error:
            result.error = str(error)
            handle.canceled() if handle.is_cancel_requested else handle.abort()
        finally:
            self._occupied, self._handle = False, []
        result.steps, result.calls = self._station.steps, self._station.calls
        return result

    def _catch_up(self, name: str) -> None:
        """A skill goes on from where the last left the arm, if it is still there. A whole task looks anew."""
        with suppress(RosRlError):
            if self._station.entered and (self._station.arm.holding or name == REACH or name not in SKILL_TASKS):
                return self._station.rest()
        return self._station.forget()

    @contextmanager
    def _working(self) -> Iterator[None]:
        try:
            yield
        except RosRlError:
            self._station.forget()
            raise
        finally:
            self._announce("")
