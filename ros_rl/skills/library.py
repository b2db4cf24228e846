"""The registry of all skills, which gives each the same interface in a simulated or a real workcell."""

from collections.abc import Callable
from functools import cache, cached_property, partial

import numpy as np

from ros_rl.affordance.grid import Grid
from ros_rl.affordance.loading import load_policy
from ros_rl.core.actions import Observation, Primitive
from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError, unknown_name_error
from ros_rl.core.records import Intent
from ros_rl.core.settings import Settings
from ros_rl.foresight.dynamics.predictor import Forecaster, Predictor
from ros_rl.foresight.files import model_path
from ros_rl.foresight.lookahead.model import LatentModel
from ros_rl.foresight.lookahead.planner import LookaheadPlan, LookaheadPlanner
from ros_rl.learning.agent import Actor
from ros_rl.skills import tasks
from ros_rl.skills.cloning.dataset import FLAT_SKILL
from ros_rl.skills.context import HOVER_M, SkillContext
from ros_rl.skills.explorer import SearchMdp
from ros_rl.skills.goals import PushMdp, PushOnHeightmapMdp, ReachMdp
from ros_rl.skills.intercept import intercept
from ros_rl.skills.loading import ActorFactory, load_actor, load_skill_set
from ros_rl.skills.master import MasterMdp, SkillSet
from ros_rl.skills.mdp import SkillMdp
from ros_rl.skills.motion_models import LineFit, PredictedMotion
from ros_rl.skills.pick_object import PickObject
from ros_rl.skills.predicates import PREDICATES
from ros_rl.skills.push_object import push_object
from ros_rl.skills.scripts import run_controller, time_scales
from ros_rl.skills.skill_graph import FactCounts, SkillGraph, UnreachableError
from ros_rl.tasks import make_task
from ros_rl.training.step import execute_step

# Runs to completion with a goal, which may be empty, and returns whether it succeeded as far as the robot can observe.
Skill = Callable[[SkillContext, Array], bool]

_NO_GOAL = np.zeros(0)
_POSTCONDITIONS = {"approach": "over_cube", "grip": "cube_gripped", "lift": "cube_lifted", "deliver": "cube_in_bowl"}
_PICK_SEQUENCE = ("approach", "grip", "lift")
_GOAL_SKILLS = (tasks.REACH, *tasks.PUSHES, *tasks.OBJECT_TASKS)
_OBJECT_GOALS = {
    tasks.PICK_OBJECT: (2, "x and y of a point on the object"),
    tasks.PUSH_OBJECT: (5, "x and y of a point on the object, the x and y to push it to, and a turn in radians"),
}
_COMPOSITE_SKILLS = (
    tasks.PICK,
    tasks.BOWL,
    tasks.FETCH,
    tasks.PUSH_OBJECT,
)  # Only the skills that they call are logged as calls.


class SkillLibrary:
    """Runs skills by name, and loads each one's models on first use.

    Attributes:
        load: Returns the skill of a name, loading it if necessary. Calling it early reports bad settings early.
    """

    def __init__(self, settings: Settings, on_plan: Callable[[LookaheadPlan], None] = lambda plan: None) -> None:
        """Register all skills. `on_plan` is called with each plan of the look-ahead planner."""
        self._settings = settings
        self._rng = np.random.default_rng([settings.run.seed, 5])
        self._factories: dict[str, Callable[[], Skill]] = {
            tasks.REACH: partial(self._make_goal_skill, ReachMdp, "reacher"),
            tasks.PUSH: partial(self._make_goal_skill, PushMdp, "pusher"),
            tasks.PUSH_AHEAD: partial(self._make_lookahead_push, on_plan),
            tasks.INTERCEPT: self._make_intercept,
            tasks.PICK_OBJECT: lambda: PickObject(settings),
            tasks.PUSH_OBJECT: lambda: push_object,
            tasks.PICK: lambda: self._pick,
            tasks.BOWL: self._make_master,
            tasks.FETCH: self._make_graph_executor,
            tasks.SEARCH: self._make_search,
            "push-to-pad": lambda: self._push_to_pad,
            "park": lambda: self._park,
            **{primitive.label: partial(self._make_primitive, primitive) for primitive in Primitive},
            **{name: partial(self._make_cloned_skill, name) for name in self._skill_set.names},
        }
        self.load = cache(self._load)

    def run(self, name: str, context: SkillContext, goal_m: Array = _NO_GOAL) -> bool:
        """Run a skill to completion, and return whether it succeeded as far as the robot can observe.

        Args:
            name: The skill's name.
            context: The workcell to run it in.
            goal_m: In the base frame, as `tasks.sample_goal_m` describes it; empty for a skill that has no goal.

        Raises:
            RosRlError: The name is unknown, the goal does not suit the skill, or an object that it needs is not seen.
        """
        skill = self.load(name)
        if len(goal_m) and name not in _GOAL_SKILLS:
            raise RosRlError(f"The skill '{name}' takes no goal, but was given {goal_m.tolist()}. Leave it out.")
        count, meaning = _OBJECT_GOALS.get(name, (0, ""))
        if count and (len(goal_m) != count or not (np.abs(goal_m) < 1e3).all()):
            raise RosRlError(f"'{name}' was given the goal {goal_m.tolist()}. Give {count} numbers: the {meaning}.")
        if count and context.workspace.margin_m(*goal_m[:2]) < 0:
            raise RosRlError(f"The point {goal_m[:2].tolist()} is outside the workspace. Give it in metres.")
        if name in self._skill_set.names:
            _ = context.arm  # Enter first, so that a bag does not label that motion as a demonstration of the skill.
        if name not in _COMPOSITE_SKILLS:
            context.start_call(name)
        return skill(context, goal_m)

    def _load(self, name: str) -> Skill:
        if name not in self._factories:
            raise unknown_name_error("skill", name, self._factories)
        return self._factories[name]()

    @cached_property
    def _skill_set(self) -> SkillSet:
        return load_skill_set(self._settings)

    def _pick(self, context: SkillContext, _: Array) -> bool:
        for _attempt in range(max(self._settings.skills.calls // len(_PICK_SEQUENCE), 1)):
            for name in _PICK_SEQUENCE:
                self.run(name, context)
            if context.arm.holding and context.height_m > HOVER_M - 0.01:
                return True
        return False

    def _push_to_pad(self, context: SkillContext, _: Array) -> bool:
        return self.load(tasks.PUSH)(context, np.array(self._settings.workspace.centre_m))

    def _park(self, context: SkillContext, _: Array) -> bool:
        holding = context.park()
        return not holding

    def _make_cloned_skill(self, name: str) -> Skill:
        max_steps = time_scales(self._skill_set.names, self._settings.skills.time_scales)[name]

        def run(context: SkillContext, _: Array) -> bool:
            run_controller(context, self._skill_set.controller(name), max_steps)
            return name not in _POSTCONDITIONS or PREDICATES[_POSTCONDITIONS[name]](context)

        return run

    def _make_goal_skill(self, mdp_class: type[ReachMdp] | type[PushMdp], setting_name: str) -> Skill:
        mdp = mdp_class(self._settings)
        baselines: dict[str, ActorFactory] = {
            "script": lambda: mdp_class.script,
            "random": partial(self._random_actor, mdp),
        }
        new_actor = load_actor(mdp, setting_name, baselines)
        return lambda context, goal_m: mdp.solve(context, goal_m, new_actor())

    def _make_lookahead_push(self, on_plan: Callable[[LookaheadPlan], None]) -> Skill:
        lookahead = self._settings.lookahead
        model = LatentModel.load(model_path(lookahead.model, "planner", "lookahead.model"))
        mdp = (PushOnHeightmapMdp if model.image_inputs else PushMdp)(self._settings)
        planner = LookaheadPlanner(model, lookahead)
        model.config.check_fits(mdp.observation_space, mdp.action_space, tasks.PUSH_AHEAD)
        return lambda context, goal_m: mdp.solve(context, goal_m, planner.actor(on_plan))

    def _make_intercept(self) -> Skill:
        if self._settings.dynamics.intercept_by == "line":
            return lambda context, _: intercept(context, LineFit())
        predictor = Predictor.of_heightmaps(self._settings.dynamics, "moving")
        return lambda context, _: intercept(context, PredictedMotion(Forecaster(predictor)))

    def _make_search(self) -> Skill:
        mdp = SearchMdp(self._settings)
        new_actor = load_actor(mdp, "explorer", {"raster": mdp.raster, "random": lambda: mdp.random_walk(self._rng)})
        return lambda context, goal_m: mdp.solve(context, goal_m, new_actor())

    def _make_master(self) -> Skill:
        mdp = MasterMdp(self._settings, self._skill_set)
        if self._skill_set.names == [FLAT_SKILL]:
            return lambda context, goal_m: mdp.solve(context, goal_m, mdp.in_order())
        baselines: dict[str, ActorFactory] = {
            "fixed": mdp.in_order,
            "looping": mdp.in_order,
            "random": partial(self._random_actor, mdp),
        }
        new_actor = load_actor(mdp, "master", baselines)
        max_calls = len(self._skill_set.names) if self._settings.skills.master == "fixed" else mdp.max_steps
        return lambda context, goal_m: mdp.solve(context, goal_m, new_actor(), max_calls)

    def _random_actor(self, mdp: SkillMdp) -> Actor:
        mdp.action_space.seed(int(self._rng.integers(2**31)))
        return lambda _: mdp.action_space.sample()

    def _make_primitive(self, primitive: Primitive) -> Skill:
        """Return a skill that executes one push, grasp or place where the affordance policy rates it highest."""
        policy, task = load_policy(self._settings), make_task(self._settings)

        def run(context: SkillContext, _: Array) -> bool:
            holding = context.park()
            table = context.table_heightmap()
            action_mask = np.zeros(Grid.of(table, task).masks.shape)
            action_mask[primitive] = 1
            if not (action := policy.decide(Observation(table, holding), action_mask=action_mask).action):
                return False
            task.begin(table)
            outcome = execute_step(context.cell, task, Intent(0, 0, Observation(table, holding), action)).outcome
            context.forget()
            return not outcome.refusal and (outcome.grasped or primitive != Primitive.GRASP)

        return run

    def _make_graph_executor(self) -> Skill:
        """Return the skill `fetch`, which plans over the skill graph and calls the planned skills."""
        skills, failure_probability = self._settings.skills, self._settings.sim.skill_failures
        graph = SkillGraph.read(skills.graph)
        if unknown := sorted(graph.fact_names - set(PREDICATES)):
            raise RosRlError(
                f"The robot cannot observe the skill graph's fact '{unknown[0]}'. Use only: {', '.join(PREDICATES)}."
            )
        if not graph.goal:
            raise RosRlError(f"The skill graph '{skills.graph}' has no `goal`. List the facts to achieve under it.")
        if unusable := sorted(set(graph.rules) & {tasks.FETCH, *_GOAL_SKILLS}):
            raise RosRlError(
                f"The skill graph '{skills.graph}' names '{unusable[0]}', but a plan can call neither {tasks.FETCH} "
                "nor a skill that needs a goal position. Remove it."
            )
        for name in graph.rules:
            self.load(name)

        def plan(context: SkillContext) -> list[str]:
            return graph.plan(
                FactCounts(fact for fact in sorted(graph.fact_names) if PREDICATES[fact](context)), graph.goal
            )

        def run(context: SkillContext, _: Array) -> bool:
            calls = plan(context)
            for _call in range(skills.calls):
                if not calls:
                    break
                if context.rng and context.rng.random() < failure_probability:
                    context.start_call(calls[0])  # An injected failure: the skill only opens the fingers.
                    if context.entered:
                        context.rest(closed=False)
                else:
                    self.run(calls[0], context)
                try:
                    calls = plan(context) if skills.replan else calls[1:]
                except UnreachableError:
                    return False
            return all(PREDICATES[fact](context) for fact in graph.goal)

        return run
