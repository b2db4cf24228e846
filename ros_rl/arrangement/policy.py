"""The goal-conditioned policy of `arrange`: it plans anew before each grasp, and remembers only what it has built."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import cv2
import numpy as np

from ros_rl.affordance.baselines import uniform_values
from ros_rl.affordance.grasps.finder import distinct_grasps
from ros_rl.affordance.grasps.policy import rasterised
from ros_rl.affordance.grid import Grid, index_of
from ros_rl.affordance.loading import bundled_grasp_network
from ros_rl.affordance.policy import AffordancePolicy, Decision
from ros_rl.arrangement.comparison import compare, find_near
from ros_rl.arrangement.grasping import Move, MovePlanner
from ros_rl.arrangement.layout import Layout, plan_layout
from ros_rl.arrangement.network import placement_network
from ros_rl.arrangement.places import nudged, place_aside, turns_freely
from ros_rl.arrangement.planning import Placement
from ros_rl.arrangement.refusals import is_unclear, may_be_hidden, needed_flip, refusal_of, too_wide
from ros_rl.arrangement.registration import Matcher
from ros_rl.arrangement.segmentation import HEIGHT_TOLERANCE_M, Surface, disc, surface_of
from ros_rl.core.actions import Action, Observation, Reading
from ros_rl.core.arrays import Array
from ros_rl.core.errors import GoalRefusedError, RosRlError
from ros_rl.core.learning_settings import ARRANGE_TASK, PLACEMENT_NETWORK
from ros_rl.core.settings import Settings
from ros_rl.store.checkpoint import Checkpoint
from ros_rl.training.reset_policies import place_in_free_space

_FINGER_ROOM_M = 0.035  # Where no grasp fits, the objects this near are moved away.
_MAX_SEPARATIONS = 2  # In a row, which do not bring the plan nearer to the goal.
_MAX_GOAL_ATTEMPTS = 3  # After this many refusals, the object is put aside.
_MAX_PLACE_ATTEMPTS = 8  # After this many refusals, the executor's own rule places the object.
_RISE_PER_ATTEMPT_M = 0.025  # An object that has swung down in the fingers meets the table early.
_GOOD_VALUE = 0.1  # A worse move is made only if clearing the way gives no better one.
_MAX_RAISED_FRACTION = 0.12  # If more of a placed object is too high, it leans on something.
_MAX_PLACED_COST = 0.7  # Of the match that finds a placed object.


@dataclass
class _TrialMemory:
    """What the policy knows of a trial.

    Attributes:
        built_m: An image of the heights of what stays where it is.
        layout: The plan before the latest grasp.
        move: That grasp, with its place.
        grasp_step: Its number in the trial.
        placed: Whether the latest action was the move's own place.
        nudge_m: By how much that was moved to clear its neighbours.
        failed_grasps: Their x, y and yaw, since the last one that held.
        separations: The moves made to find a missing object, since the plan last improved.
        was_feasible: Whether any plan has had no gaps.
        additions: The objects that were placed well, each with the `built_m` from before.
    """

    built_m: Array
    layout: Layout | None = None
    move: Move | None = None
    grasp_step: int = 0
    placed: bool = False
    nudge_m: Array = field(default_factory=lambda: np.zeros(3))
    failed_grasps: list[tuple[float, float, float]] = field(default_factory=list)
    separations: int = 0
    was_feasible: bool = False
    additions: list[tuple[Placement, Array]] = field(default_factory=list)


class ArrangePolicy(AffordancePolicy):
    """Moves objects to where a goal heightmap shows them. Until weights are loaded, it is the `template` baseline."""

    def __init__(self, settings: Settings) -> None:
        if settings.task.name != ARRANGE_TASK:
            raise RosRlError(f"This policy is for the task 'arrange', not '{settings.task.name}'. Name that task.")
        super().__init__(settings, uniform_values)
        self._grasp_network = bundled_grasp_network()
        self._placement_network = placement_network(settings.run.seed)
        self._memory: _TrialMemory | None = None

    def load(self, checkpoint: Checkpoint) -> None:
        """Load new weights. If they do not fit, raise RosRlError and keep the old ones."""
        self._placement_network = placement_network(0, checkpoint)

    @property
    def network_name(self) -> str:
        """The network's architecture."""
        return PLACEMENT_NETWORK

    def decide(self, observation: Observation, explore: bool = False, action_mask: Array | None = None) -> Decision:
        """Choose the next action; None if no object can be moved to any use.

        Raises:
            GoalRefusedError: The goal needs a flip, or an object that is missing or too wide for the gripper.
        """
        heightmap, use_color = observation.heightmap, self._settings.task.goal_color
        if not (goal_heightmap := observation.goal or self._task.goal):
            raise RosRlError("The task 'arrange' needs a goal. Give a heightmap file as --goal, or as task.goal.")
        surface, goal = surface_of(heightmap, use_color), surface_of(goal_heightmap, use_color)
        if self._memory is None or not observation.step:
            self._memory = _TrialMemory(np.zeros_like(surface.height_m))
        grid = Grid.of(heightmap, self._task, reading=observation.reading or Reading(0.0))
        if observation.holding:
            return self.decision_for(observation, self._place(surface, observation.step, self._memory), grid)
        if not (move := self._next_move(surface, goal, observation.step, self._memory, explore)):
            return Decision(None, grid, uniform_values)
        return Decision(
            move.grasp,
            grid,
            lambda grid, _: rasterised(move.grasps, grid),
            lambda top: distinct_grasps(move.grasps, top, False),
        )

    def decision_for(self, observation: Observation, action: Action, grid: Grid | None = None) -> Decision:
        """Return a decision whose Q-maps show this action's value at its own pose."""

        def q_values(grid: Grid, masks: Array) -> Array:
            values, at = uniform_values(grid, masks), index_of(action, grid.heightmap.workspace)
            values[at[:2]][max(at.row - 2, 0) : at.row + 3, max(at.column - 2, 0) : at.column + 3] = action.value
            return values

        return Decision(action, grid or Grid.of(observation.heightmap, self._task, reading=Reading(0.0)), q_values)

    def _place(self, surface: Surface, step: int, memory: _TrialMemory) -> Action:
        """Return the move's own place, and after refusals a nudged one, and then one aside."""
        move, layout, attempts = memory.move, memory.layout, step - memory.grasp_step
        memory.failed_grasps.clear()
        # A wrist that has refused a large turn will do so again. The object is then turned in two moves.
        turns_far = move and move.place and math.cos(move.place.yaw_rad - move.grasp.yaw_rad) < 0
        goal_attempts = 1 if turns_far and not turns_freely(self._settings.robot) else _MAX_GOAL_ATTEMPTS
        memory.placed = bool(move and move.place and attempts <= goal_attempts)
        if not (move and layout) or attempts > _MAX_PLACE_ATTEMPTS:
            return place_in_free_space(surface.heightmap, self._rng)
        if move.place and move.placement and memory.placed:
            place = nudged(move.place, move.placement, surface, attempts - 1, self._rng)
            memory.nudge_m = np.array([place.x_m - move.place.x_m, place.y_m - move.place.y_m, 0.0])
            return place
        place = place_aside(layout.surface, surface, move.grasp, layout.reserved, self._settings.robot, self._rng)
        return replace(
            place, z_m=place.z_m + _RISE_PER_ATTEMPT_M * max(attempts - 1 - goal_attempts * bool(move.place), 0)
        )

    def _next_move(
        self, surface: Surface, goal: Surface, step: int, memory: _TrialMemory, explore: bool
    ) -> Move | None:
        if move := memory.move:
            if memory.placed and move.placement:
                _add_if_placed_well(
                    replace(move.placement, pose=move.placement.pose + memory.nudge_m / 2), surface, memory
                )
            elif step == memory.grasp_step + 1:
                memory.failed_grasps.append((move.grasp.x_m, move.grasp.y_m, move.grasp.yaw_rad))
        layout = plan_layout(surface, goal, memory.built_m)
        if not (layout.placements or layout.gaps) and _reopen_misplaced(memory, surface, goal):
            layout = plan_layout(surface, goal, memory.built_m)
        if memory.layout and (layout.gaps < memory.layout.gaps or len(layout.loose) > len(memory.layout.loose)):
            memory.separations = 0
        networks, failed = (self._grasp_network, self._placement_network), np.reshape(memory.failed_grasps, (-1, 3))
        planner = MovePlanner(surface, self._settings, networks, self._rng, failed, explore)
        moves = _separating_moves(layout, planner, memory) if layout.gaps else _building_moves(layout, planner)
        width_refusal = too_wide(layout, self._settings.gripper.open_gap_m)
        memory.move, memory.layout = None if width_refusal else next(filter(None, moves), None), layout
        memory.built_m, memory.grasp_step, memory.placed = layout.built_m.copy(), step, False
        memory.was_feasible |= not (layout.gaps or width_refusal)
        if width_refusal or (layout.gaps and not memory.move):
            refusal = GoalRefusedError(width_refusal or refusal_of(layout))
            refusal.from_start = not memory.was_feasible
            raise refusal
        return memory.move


def _building_moves(layout: Layout, planner: MovePlanner) -> Iterator[Move | None]:
    """Yield moves towards the goal, the most useful first, and None for each that turns out to be impossible."""
    ready = layout.ready
    clear = [each for each in ready if not layout.blockers(each)]
    for placement in layout.placements:
        if (
            ready
            and ready[0].top_m > placement.template.top_m + 0.01
            and placement not in clear
            and layout.will_be_trapped(placement)
        ):
            yield planner.aside(placement.template)
    poor: list[Move] = []
    for move in filter(None, map(planner.to_goal, clear)):
        if move.grasp.value > _GOOD_VALUE:
            yield move
        poor.append(move)
    for placement in ready:
        yield from map(planner.aside, layout.blockers(placement))
    for placement in clear:
        yield from map(planner.aside, layout.blockers(placement, _FINGER_ROOM_M))
    yield max(poor, key=lambda move: move.grasp.value, default=None)
    for placement in clear:
        near = layout.surface.grown(placement.template.mask, _FINGER_ROOM_M)
        neighbours = [each for each in layout.loose if each is not placement.template and (each.mask & near).any()]
        if neighbours:  # They may block the one grasp that fits at the goal.
            yield planner.aside(placement.template)
            yield from map(planner.aside, neighbours)
    for placement in ready:  # What could not be moved away may only be near its place.
        if not any(
            (each.mask & placement.core).sum() > placement.core.sum() / 10 for each in layout.blockers(placement)
        ):
            yield planner.to_goal(placement)
            yield planner.to_goal(placement, may_drop=True)


def _separating_moves(layout: Layout, planner: MovePlanner, memory: _TrialMemory) -> Iterator[Move | None]:
    """Yield moves that may uncover an object that the goal needs: one in a shadow, in a pile, or beside another."""
    if needed_flip(layout):
        return
    if memory.was_feasible or may_be_hidden(layout):
        yield from _building_moves(layout, planner)
    if memory.separations >= _MAX_SEPARATIONS:
        return
    memory.separations += 1
    for template in sorted(filter(is_unclear, layout.spare), key=lambda each: -each.area_m2 * each.top_m):
        yield planner.aside(template, top_only=True)
        yield planner.aside(template)
    if may_be_hidden(layout):
        yield planner.aside(max(layout.loose, key=lambda each: each.top_m))
    if memory.was_feasible:  # The objects are there, so this view of them is to blame.
        yield from map(planner.aside, layout.spare)


def _reopen_misplaced(memory: _TrialMemory, surface: Surface, goal: Surface) -> bool:
    """Forget an object that the task does not accept, if nothing lies on it. Return whether there was one."""
    missing = compare(surface, goal).missing
    for index, (placement, below_m) in reversed(list(enumerate(memory.additions))):
        is_free = not any((placement.core & later.core).any() for later, _ in memory.additions[index + 1 :])
        if is_free and any(placement.mask[part.mask].mean() > 0.5 for part in missing):
            around = surface.grown(placement.mask, 0.002)
            memory.built_m[around] = below_m[around]
            del memory.additions[index]
            return True
    return False


def _add_if_placed_well(placement: Placement, surface: Surface, memory: _TrialMemory) -> None:
    """Remember an object as built if it lies where it belongs."""
    built_m = memory.built_m
    is_new = surface.height_m > built_m + HEIGHT_TOLERANCE_M / 2
    matcher = Matcher(placement.template, surface, placement.base_m, surface.height_m * is_new)
    if (pose := find_near(matcher, placement.pose)) is None:
        return
    found = Placement(placement.template, pose, placement.base_m)
    highest_m = cv2.dilate(found.height_m, disc(2)) + found.base_m + HEIGHT_TOLERANCE_M
    leans = (surface.height_m > highest_m)[found.core].mean() > _MAX_RAISED_FRACTION
    if matcher.costs(pose[None])[0] < _MAX_PLACED_COST and not leans:
        own = surface.grown(found.mask, 0.002) & is_new & (surface.height_m < found.top_m + 2 * HEIGHT_TOLERANCE_M)
        memory.additions.append((found, built_m.copy()))
        built_m[found.mask] = found.base_m + found.height_m[found.mask]
        built_m[own] = surface.height_m[own]
