"""Every skill by its name, behind one interface, over any cell."""

from collections.abc import Callable
from functools import cache, cached_property, partial

import numpy as np

from ros_rl.affordance.grid import Grid
from ros_rl.affordance.loading import load_policy
from ros_rl.core.actions import Observation, Primitive
from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError, unknown_name
from ros_rl.core.records import Intent
from ros_rl.core.settings import Settings
from ros_rl.foresight.dynamics.predictor import Forecaster, Predictor
from ros_rl.foresight.files import model_path
from ros_rl.foresight.lookahead.model import LatentModel
from ros_rl.foresight.lookahead.planner import LookaheadPlan, LookaheadPlanner
from ros_rl.learning.agent import Actor
from ros_rl.skills import tasks
from ros_rl.skills.cloning.dataset import FLAT
from ros_rl.skills.context import HOVER_M, SkillContext
from ros_rl.skills.explorer import Search
from ros_rl.skills.goals import Push, PushOnHeightmap, Reach
from ros_rl.skills.intercept import intercept
from ros_rl.skills.loading import load_actor, load_skill_set
from ros_rl.skills.master import Master, SkillSet
from ros_rl.skills.planner import Facts, SkillGraph, UnreachableError
from ros_rl.skills.predicates import FACTS
from ros_rl.skills.scripts import drive, time_scales
from ros_rl.tasks import make_task
from ros_rl.training.step import execute_step

Skill = Callable[
    [SkillContext, Array], bool
]  # runs to its end, and says whether it achieved its aim as far as it can tell
_NO_GOAL = np.zeros(0)
_AIMS = {"approach": "over_cube", "grip": "cube_gripped", "lift": "cube_lifted", "deliver": "cube_in_bowl"}
_WITH_GOALS = (tasks.REACH, *tasks.PUSHES)
_COMPOSITE = (tasks.PICK, tasks.BOWL, tasks.FETCH)


class SkillLibrary:
    """Each is loaded when it is first wanted. `on_plan` hears of each plan of the look-ahead planner."""

    def __init__(self, settings: Settings, on_plan: Callable[[LookaheadPlan], None] = lambda plan: None) -> None:
        self._settings, self._rng = settings, np.random.default_rng([settings.run.seed, 5])
        self._makers: dict[str, Callable[[], Skill]] = {
            tasks.REACH: partial(self._goal_skill, Reach, "reacher"),
            tasks.PUSH: partial(self._goal_skill, Push, "pusher"),
            tasks.PUSH_AHEAD: partial(self._look_ahead, on_plan),
            tasks.INTERCEPT: self._interceptor,
            tasks.PICK: lambda: self._pick,
            tasks.BOWL: self._master,
            tasks.FETCH: self._planner,
            tasks.SEARCH: self._explorer,
            "push-to-pad": lambda: (
                lambda context, _: self.load(tasks.PUSH)(context, np.array(settings.workspace.centre_m))
            ),
            "park": lambda: lambda context, _: not context.park(),
            **{each.label: partial(self._primitive, each) for each in Primitive},
            **{name: partial(self._cloned, name) for name in self._repertoire.names},
        }
        self.load = cache(self._load)

    def run(self, name: str, context: SkillContext, goal_m: Array = _NO_GOAL) -> bool:
        skill = self.load(name)
        if len(goal_m) and name not in _WITH_GOALS:
            raise RosRlError(f"The skill '{name}' takes no goal. Leave it out.")
        if name in self._repertoire.names:
            _ = context.arm  # entering is no part of a skill that a bag may be made to teach
        if name not in _COMPOSITE:
            context.call(name)
        return skill(context, goal_m)

    def _load(self, name: str) -> Skill:
        if name not in self._makers:
            raise unknown_name("skill", name, self._makers)
        return self._makers[name]()

    @cached_property
    def _repertoire(self) -> SkillSet:
        return load_skill_set(self._settings)

    def _cloned(self, name: str) -> Skill:
        most_steps = time_scales(self._repertoire.names, self._settings.skills.time_scales)[name]

        def run(context: SkillContext, _: Array) -> bool:
            drive(context, self._repertoire.control(name), most_steps)
            return name not in _AIMS or FACTS[_AIMS[name]](context)

        return run

    def _pick(self, context: SkillContext, _: Array) -> bool:
        for _round in range(max(self._settings.skills.calls // 3, 1)):
            for name in ("approach", "grip", "lift"):
                self.run(name, context)
            if context.arm.holding and context.height_m > HOVER_M - 0.01:
                return True
        return False

    def _goal_skill(self, kind: type[Reach] | type[Push], role: str) -> Skill:
        problem = kind(self._settings)
        new_actor = load_actor(problem, role, {"script": lambda: kind.script, "random": partial(self._random, problem)})
        return lambda context, goal_m: problem.solve(context, goal_m, new_actor())

    def _look_ahead(self, on_plan: Callable[[LookaheadPlan], None]) -> Skill:
        own = self._settings.lookahead
        model = LatentModel.load(model_path(own.model, "planner", "lookahead.model"))
        problem, planner = (PushOnHeightmap if model.images else Push)(self._settings), LookaheadPlanner(model, own)
        model.blueprint.check_fits(problem.observations, problem.actions, tasks.PUSH_AHEAD)
        return lambda context, goal_m: problem.solve(context, goal_m, planner.actor(on_plan))

    def _interceptor(self) -> Skill:
        predictor = Predictor.of_heightmaps(self._settings.dynamics, "moving")
        return lambda context, _: intercept(context, Forecaster(predictor))

    def _explorer(self) -> Skill:
        search = Search(self._settings)
        new_actor = load_actor(
            search, "explorer", {"raster": search.raster, "random": lambda: search.random_walk(self._rng)}
        )
        return lambda context, goal_m: search.solve(context, goal_m, new_actor())

    def _master(self) -> Skill:
        master = Master(self._settings, self._repertoire)
        if self._repertoire.names == [FLAT]:
            return lambda context, goal_m: master.solve(context, goal_m, master.in_order())
        orders = dict.fromkeys(("fixed", "looping"), master.in_order)
        new_actor = load_actor(master, "master", {**orders, "random": partial(self._random, master)})
        most = len(self._repertoire.names) * (self._settings.skills.master == "fixed")
        return lambda context, goal_m: master.solve(context, goal_m, new_actor(), most)

    def _random(self, problem: Reach | Push | Master) -> Actor:
        problem.actions.seed(int(self._rng.integers(2**31)))
        return lambda _: problem.actions.sample()

    def _primitive(self, primitive: Primitive) -> Skill:
        """Where the affordance policy thinks best."""
        policy, task = load_policy(self._settings), make_task(self._settings)

        def run(context: SkillContext, _: Array) -> bool:
            holding, table = context.park(), context.look()
            within = np.zeros(Grid.of(table, task).masks.shape)
            within[primitive] = 1
            if not (action := policy.decide(Observation(table, holding), within=within).action):
                return False
            task.begin(table)
            outcome = execute_step(context.cell, task, Intent(0, 0, Observation(table, holding), action)).outcome
            context.forget()
            return not outcome.refusal and (outcome.grasped or primitive != Primitive.GRASP)

        return run

    def _planner(self) -> Skill:
        skills, failures = self._settings.skills, self._settings.sim.skill_failures
        graph = SkillGraph.read(skills.graph)
        if unknown := sorted(graph.facts - set(FACTS)):
            raise RosRlError(
                f"The cell cannot tell the skill graph's fact '{unknown[0]}'. It can tell {', '.join(FACTS)}."
            )
        if not graph.goal or set(graph.rules) & {tasks.FETCH, *_WITH_GOALS}:
            raise RosRlError("To be carried out, a skill graph needs a `goal`, and skills that need none. Correct it.")
        for name in graph.rules:
            self.load(name)

        def plan(context: SkillContext) -> list[str]:
            return graph.plan(Facts(fact for fact in sorted(graph.facts) if FACTS[fact](context)), graph.goal)

        def run(context: SkillContext, _: Array) -> bool:
            calls = plan(context)
            for _call in range(skills.calls):
                if not calls:
                    break
                if context.rng and context.rng.random() < failures:
                    context.call(calls[0])
                    if context.entered:
                        context.rest(closed=False)
                else:
                    self.run(calls[0], context)
                try:
                    calls = plan(context) if skills.replan else calls[1:]
                except UnreachableError:
                    return False
            return all(FACTS[fact](context) for fact in graph.goal)

        return run
