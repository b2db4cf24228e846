"""The skills node, which serves the closed-loop skills as an action and runs trials of them.

It runs instead of the coordinator and the logger.
"""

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
from ros_rl.conversions.topics import ACTIVE_SKILL_TOPIC, EPISODE_DATA_TOPIC
from ros_rl.core.errors import CancelledError, RosRlError
from ros_rl.foresight.lookahead.planner import LookaheadPlan
from ros_rl.nodes.base import latched
from ros_rl.nodes.convert import signal_messages
from ros_rl.nodes.remote import RemoteWorkcell
from ros_rl.nodes.single_goal import SingleGoalNode
from ros_rl.nodes.start_check import start_refusal
from ros_rl.skills.context import SkillContext
from ros_rl.skills.evaluation import check_has_trials, run_trial
from ros_rl.skills.library import SkillLibrary
from ros_rl.skills.tasks import REACH, SKILL_TASKS
from ros_rl.store.run_writer import RunWriter

_ANY_SKILL = "any"  # As `skills.name`, this runs no trials and only serves goals.


class SkillsNode(SingleGoalNode):
    """Runs one goal or one series of trials at a time.

    Without a reset service, each call to `coordinator/start` runs one trial on the table as it is.
    """

    def __init__(self) -> None:
        sections = "workspace", "gripper", "skills", "lookahead", "dynamics", "task", "run", "safety", "reset"
        super().__init__("skills", "skill", *sections)
        self._goal_handle: Any = None  # The handle of the running goal. Trials have none.
        self._library = SkillLibrary(self.settings, self._publish_plan)
        self._writer: RunWriter | None = None
        self._skill_context = SkillContext(
            RemoteWorkcell(self, self._check_cancelled),
            self.settings,
            self._check_cancelled,
            self._publish_active_skill,
        )
        self._active_publisher = self.create_publisher(String, ACTIVE_SKILL_TOPIC, latched())
        self._plan_publisher = self.create_publisher(msg.Plan, "skills/plan", latched())
        self._episode_publisher = self.create_publisher(msg.Track, EPISODE_DATA_TOPIC, latched(10))
        if (name := self.settings.skills.name) not in ("", _ANY_SKILL):
            check_has_trials(name)
            self._library.load(name)
            self._writer = RunWriter(self.settings, f"ros2 launch skill:={name}")
        self._offer_action(action.Skill, "skills/run", self._run_goal)
        self.create_service(Trigger, "coordinator/start", self._on_start_request, callback_group=self.reentrant_group)
        self.create_service(Trigger, "coordinator/stop", self._on_stop)
        if self._writer and self.settings.run.autostart:
            self._on_start(None, Trigger.Response())

    def close(self) -> None:
        """Finish the running job, then close the run folder, if there is one."""
        super().close()
        if self._writer:
            self._writer.close()

    def _publish_active_skill(self, name: str) -> None:
        self.status = name or "ready"
        self._active_publisher.publish(String(data=name))
        if name and (handle := self._goal_handle) is not None:
            self.call_soon(partial(handle.publish_feedback, action.Skill.Feedback(skill=name)))

    def _publish_plan(self, plan: LookaheadPlan) -> None:
        expected = signal_messages(plan.expected)
        self._plan_publisher.publish(
            msg.Plan(
                expected=expected, choices=plan.choices, rewards=plan.rewards, endings=plan.endings, score=plan.score
            )
        )

    async def _on_start_request(self, request: Any, response: Any) -> Any:
        response.message = await start_refusal(self)
        return response if response.message else self._on_start(request, response)

    def _on_start(self, _: Any, response: Any) -> Any:
        if not self._writer:
            response.message = "No trials were asked for. Launch with skill:=NAME, or call `ros-rl skill run`."
        elif self._accept_goal(None) == GoalResponse.REJECT:
            response.message = "A skill is running. Wait for it, or stop it."
        else:
            response.success = True
            response.message = "Running."
            self.run_in_background(self._run_trials)
        return response

    def _on_stop(self, _: Any, response: Any) -> Any:
        self._cancelled.set()
        response.success = True
        response.message = "Stopping: the arm holds where it is."
        return response

    def _run_trials(self) -> None:
        run = self._writer
        trial_limit = self.settings.run.trials
        resets_scene = self.settings.reset.by == "service"
        assert run is not None
        number = len(run.episodes())
        try:
            while not 0 < trial_limit <= number:
                with self._running_skill():
                    episode = run_trial(self._library, self._skill_context, number, resets_scene)
                    run.record_episodes([episode])
                if episode.data:
                    self._episode_publisher.publish(msg.Track(signals=signal_messages(episode.data)))
                self.get_logger().info(f"trial {number}: {episode}")
                number += 1
                if not resets_scene:
                    break
            self.ended = 0 < trial_limit <= number
        except RosRlError as error:
            if self.settings.run.autostart and not isinstance(error, CancelledError):
                raise
            self.fault = f"{error} Then call coordinator/start for a new trial."
            self.get_logger().error(self.fault)
        finally:
            self._goal_active = False

    async def _run_goal(self, handle: Any) -> Any:
        def work() -> bool:
            with self._running_skill():
                self._resume_or_restart(handle.request.name)
                return self._library.run(handle.request.name, self._skill_context, np.array(handle.request.goal_m))

        result = action.Skill.Result()
        self._goal_handle = handle
        self._skill_context.begin()
        try:
            result.achieved = bool(await self.run_in_worker(work))
            handle.succeed()
        except RosRlError as error:
            result.error = str(error)
            if handle.is_cancel_requested:
                handle.canceled()
            else:
                handle.abort()
        finally:
            self._goal_active = False
            self._goal_handle = None
        result.steps = self._skill_context.steps
        result.calls = self._skill_context.calls
        return result

    def _resume_or_restart(self, name: str) -> None:
        """Let a skill continue from where the last one left the arm, if it is still there.

        A whole task starts from a fresh observation instead, unless the gripper holds something.
        """
        context = self._skill_context
        with suppress(RosRlError):
            if context.entered and (context.arm.holding or name == REACH or name not in SKILL_TASKS):
                return context.rest()
        return context.forget()

    @contextmanager
    def _running_skill(self) -> Iterator[None]:
        try:
            yield
        except RosRlError:
            self._skill_context.forget()
            raise
        finally:
            self._publish_active_skill("")
