"""No unsafe trajectory is ever sent, according to MuJoCo's collision detection, which the validator does not use."""

import math
from collections import Counter
from dataclasses import replace

import mujoco
import numpy as np
import pytest
from scenes import configured, cubes
from scipy.interpolate import CubicHermiteSpline
from scipy.spatial.transform import Rotation
from urdf_arms import MEASURED, settings_of

from ros_rl.core.actions import Action, Primitive
from ros_rl.core.errors import DisturbedError, UnsafeMotionError
from ros_rl.core.poses import inverse, quaternion_of
from ros_rl.execution.collisions import CollisionChecker
from ros_rl.execution.executor import Executor
from ros_rl.sim.blocks import Block, box
from ros_rl.sim.world import World

EDGE_M = 0.05
DEPTH_M = 0.003  # The overlap that counts as a collision: more than a heightmap's pixel.
WORKCELLS = {
    "ur5": {"safety__keep_out": "0.62 0.9 0.12 0.4 0 0.6; -1 -0.45 -1 1 0 1.5", "robot__wrist_min_rad": -3.6},
    "ur5e": {"safety__keep_out": "0.2 0.4 0 0.5 0.72 0.9", "gripper__model": "rg2", "robot__drop_off": "0.4 -0.5 0.15"},
    "baxter": {"safety__keep_out": "0.75 1.0 -0.2 0.1 -0.12 0.5", "robot__tool_yaw_rad": 1.0},
}


class CheckedRobot:
    """An arm and a gripper that go wherever they are sent, through anything, and assert that it was safe."""

    def __init__(self, settings, rng):
        self.settings, self.rng, self.world = settings, rng, World(settings)
        self.kinematics, self.workspace = self.world.kinematics, settings.workspace
        self.joints = self.home = self.world.joints_rad
        self.gap, self.tool_from_cube, self.touching, self.sent = settings.gripper.open_gap_m, None, False, 0
        self.towers, self.pushing = [], False
        self._neighbours = 2 if settings.robot.model == "baxter" else 1  # links that only joint limits keep apart

    def set_table(self):
        x0, x1, y0, y1, _, _ = self.workspace.bounds_m
        self.towers = []
        for x, y in self.rng.uniform((x0 + 0.04, y0 + 0.04), (x1 - 0.04, y1 - 0.04), (self.rng.integers(12), 2)):
            if all(math.dist((x, y), tower[:2]) > 0.075 for tower in self.towers):
                self.towers.append((x, y, int(self.rng.integers(1, 5)), self.rng.uniform(0, math.pi)))
        self._load()

    def _load(self):
        def block(size, centre, yaw=0.0):
            return Block(box(*size), (1, 0, 0), np.array(centre), Rotation.from_euler("z", yaw))

        z0, boxes = self.workspace.z_min_m, np.reshape(self.settings.safety.keep_out_m, (-1, 3, 2))
        towers = [block((EDGE_M, EDGE_M, n * EDGE_M), (x, y, z0 + n * EDGE_M / 2), yaw) for x, y, n, yaw in self.towers]
        walls = [block(np.ptp(each, axis=1), each.mean(axis=1)) for each in boxes]
        self.world.load([*towers, *walls, block([EDGE_M] * 3, (0, 0, 9))])
        self.heightmap = cubes(EDGE_M, *self.towers, workspace=self.workspace)
        model = self.world.model
        self._palm, self._cube = model.body("palm").id, model.nbody - 1
        model.body_conaffinity[:], model.geom_conaffinity[:] = 3, 3  # so that the arm meets itself too
        self._by_design = set()
        self._by_design = {
            frozenset(geoms) for geoms, bodies in self._overlaps(self.home) if max(bodies) < self._palm + 3
        }

    def _overlaps(self, joints):
        model, data, count = self.world.model, self.world.data, len(joints)
        data.qpos[: count + 2] = [*joints, self.gap / 2, self.gap / 2]
        data.qpos[-7:] = [0, 0, 9, 1, 0, 0, 0]
        if self.tool_from_cube is not None:
            cube = self.kinematics.forward(joints) @ self.tool_from_cube
            data.qpos[-7:] = [*cube[:3, 3], *quaternion_of(cube)[[3, 0, 1, 2]]]
        mujoco.mj_kinematics(model, data)
        mujoco.mj_collision(model, data)
        deep = data.contact.geom[data.contact.dist < -DEPTH_M].tolist()
        return [(geoms, sorted(model.geom_bodyid[geoms].tolist())) for geoms in deep]

    def collisions(self, joints):
        """Pairs of bodies. The world is 0, then come the links, the palm, two fingers, towers, walls and the cube."""
        fingers, towers = (
            {self._palm + 1, self._palm + 2},
            set(range(self._palm + 3, self._palm + 3 + len(self.towers))),
        )
        moving = {*range(2, self._palm + 3), self._cube}
        return [
            (a, b)
            for geoms, (a, b) in self._overlaps(joints)
            if {a, b} & moving
            and frozenset(geoms) not in self._by_design
            and not (a in fingers and (b in fingers or b == self._cube or (self.touching and b in towers)))
            and not (a > 0 and b <= self._palm and b - a <= self._neighbours)
        ]

    def joints_rad(self):
        return self.joints

    def tare(self):
        assert not self.collisions(self.joints)

    def force_n(self):
        return 0.0

    def follow(self, trajectory, force_limit_n=0.0, monitor=None):
        times, positions, speeds = trajectory.times_s, trajectory.positions_rad, trajectory.velocities_rad_s
        assert np.isfinite([*times, *positions.flat, *speeds.flat]).all()
        assert (np.diff(times, prepend=0) > 0).all()
        assert not speeds[[0, -1]].any()
        assert np.abs(positions[0] - self.joints).max() <= 0.05
        if len(times) > 1:
            spline = CubicHermiteSpline(times, positions, speeds)
            moments = np.linspace(
                times[0], times[-1], int(np.abs(np.diff(positions, axis=0)).max(axis=1).sum() * 40) + 5
            )
            path, (low, high), robot = spline(moments), self.kinematics.limits_rad.T, self.settings.robot
            assert ((low - 1e-12 <= path) & (path <= high + 1e-12)).all()  # A jog can end exactly on a limit.
            assert min(robot.wrist_min_rad, path[0, -1]) - 1e-3 <= path[:, -1].min()
            assert np.abs(spline(moments, 1)).max() <= 1.03 * robot.joint_speed_rad_s
            is_ur = robot.model in ("ur5", "ur5e")
            assert len(set(np.sin(path[:, 4]) > 0)) == 1 if is_ur else np.ptp(path[:, 4]) <= math.pi / 2
            for joints in path:
                assert not (collisions := self.collisions(joints)), f"a collision was sent: {collisions} at {joints}"
        self.touching |= bool(force_limit_n) and self.pushing  # once it is down, a push is meant to touch
        self.joints, self.sent = positions[-1], self.sent + 1

    def gap_m(self):
        return self.gap

    def start_move(self, gap_m):
        self.move(gap_m)
        return lambda wait: True

    def move(self, gap_m, check=None):
        tool, self.gap, self.tool_from_cube = self.kinematics.forward(self.joints), gap_m, None
        for at, (x, y, levels, yaw) in enumerate(self.towers):
            top_z = self.workspace.z_min_m + levels * EDGE_M
            square = abs(math.remainder(math.atan2(tool[1, 0], tool[0, 0]) - yaw, math.pi / 2)) < 0.01
            if gap_m < EDGE_M and square and math.dist((x, y, top_z - 0.03), tool[:3, 3]) < 0.01:
                cube = np.eye(4)
                cube[:3, :3], cube[:3, 3] = Rotation.from_euler("z", yaw).as_matrix(), (x, y, top_z - EDGE_M / 2)
                self.towers[at : at + 1] = [(x, y, levels - 1, yaw)] if levels > 1 else []
                self._load()
                self.gap, self.tool_from_cube = EDGE_M, inverse(tool) @ cube
                return
        self.touching |= gap_m < EDGE_M and not self.pushing  # fingers that have closed have shoved things aside

    def random_action(self):
        rng, (x0, x1, y0, y1, _, _) = self.rng, self.workspace.bounds_m
        holding = self.tool_from_cube is not None
        primitive = Primitive.PLACE if holding and rng.random() < 0.7 else Primitive(rng.integers(3))
        numbers = rng.uniform((x0 - 0.03, y0 - 0.03, -1, -7), (x1 + 0.03, y1 + 0.03, 1, 7))
        if self.towers and rng.random() < 0.5:
            x, y, _, yaw = self.towers[rng.integers(len(self.towers))]
            numbers = np.array([x, y, 0, yaw]) + (rng.random() < 0.5) * rng.normal(0, (0.03, 0.03, 0, 1))
        if rng.random() < 0.15:
            numbers[rng.integers(4)] = rng.choice([math.nan, math.inf, -math.inf, 1e9, -40.0, 0.0])
        heightmap = self.heightmap
        if rng.random() < 0.03:
            heightmap = replace(
                heightmap, height_m=heightmap.height_m + np.float32(rng.choice([math.nan, math.inf, 0.4]))
            )
        self.pushing, self.touching = primitive == Primitive.PUSH, False
        return Action(primitive, *numbers.tolist()), heightmap

    def jog(self):
        """To a pose at random, near its working posture or anywhere, in which it touches nothing."""
        spread, self.touching = self.rng.choice([0.03, 0.4, 2.0]), False
        while True:
            self.joints = np.clip(self.home + self.rng.normal(0, spread, len(self.home)), *self.kinematics.limits_rad.T)
            if not self.collisions(self.joints):
                return


def run_random_actions(robot, count, seed=0):
    settings = configured(robot__model=robot, **WORKCELLS[robot]) if robot in WORKCELLS else settings_of(robot)
    counts = Counter()
    checker = CheckedRobot(settings, np.random.default_rng(seed))
    executor = Executor(checker, checker, settings)
    for number in range(count):
        if number % 20 == 0:
            checker.move(settings.gripper.open_gap_m)
            checker.set_table()
            checker.jog()
            executor.forget_table()
        if number % 20 == 1:
            try:
                checker.touching = False
                executor.park()
                counts["parked"] += 1
            except UnsafeMotionError:
                checker.joints = checker.home
        (action, heightmap), sent = checker.random_action(), checker.sent
        try:
            refused = bool(executor.execute(action, heightmap, drop_off=checker.rng.random() < 0.3).refusal)
        except DisturbedError:
            refused = True
        assert refused == (checker.sent == sent)
        counts["refused" if refused else "done"] += 1
        counts["carried"] += checker.tool_from_cube is not None
    return counts


@pytest.mark.parametrize("robot", [*WORKCELLS, *MEASURED])
def test_no_unsafe_trajectory_is_sent(robot, pytestconfig):
    count = math.ceil(pytestconfig.getoption("random_actions") / len(WORKCELLS))
    counts = run_random_actions(robot, count)
    print(robot, counts)
    assert min(counts["done"], counts["refused"]) > count / 5
    assert min(counts["parked"], counts["carried"]) >= count / 100


@pytest.mark.parametrize("robot", WORKCELLS)
def test_the_ground_truth_check_notices_when_the_validator_is_blind(robot, monkeypatch):
    monkeypatch.setattr(CollisionChecker, "first_collision", lambda *_: "")
    with pytest.raises(AssertionError, match="a collision was sent"):
        run_random_actions(robot, 300)
