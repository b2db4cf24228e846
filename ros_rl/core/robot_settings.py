"""Settings of the arm and its gripper."""

import itertools
import math
from dataclasses import dataclass
from typing import ClassVar

from ros_rl.core.errors import RosRlError
from ros_rl.core.gripper_presets import GRIPPERS
from ros_rl.core.settings_base import SettingsSection, setting

ROBOTS = ("ur5", "ur5e", "baxter")
DESCRIPTION_TOPIC = "robot_description"  # As robot.urdf, it stands for the URDF on that topic.
_POSITION_RANGE_M = (-2.0, 2.0)
_ANGLE_RANGE_RAD = (-6.2832, 6.2832)  # one revolution either way


@dataclass(frozen=True)
class RobotSettings(SettingsSection):
    """The arm, its tool centre point (TCP) and its driver. `baxter` changes defaults here and in other sections.

    A real arm has lower default speeds and a narrower wrist range than those listed, which are the simulator's.
    """

    key: ClassVar[str] = "robot"

    model: str = setting("ur5", "A built-in arm, or urdf, which giving `urdf` selects.", choices=(*ROBOTS, "urdf"))
    urdf: str = setting(
        "",
        "Any other arm: its URDF or xacro file, as a path or package://NAME/PATH; or robot_description, to take it "
        "from that topic.",
    )
    xacro_args: str = setting("", "The arguments of a xacro file, as 'name:=value name:=value'.", separator=" ")
    base_frame: str = setting("base_link", "The URDF's link in which the arm is modelled. It follows workspace.frame.")
    driver: str = setting(
        "auto",
        "generic needs only a trajectory controller; ur also watches a UR's safety mode, program and speed scaling. "
        "auto is generic for a URDF.",
        choices=("auto", "generic", "ur"),
    )
    side: str = setting("left", "Baxter: which arm to use.", choices=("left", "right"))
    joint_prefix: str = setting(
        "", "UR: the driver's tf_prefix, put before each joint name and the two default frames."
    )
    flange_frame: str = setting("tool0", "The tf frame of the flange, with z pointing out of it.")
    kinematics: str = setting(
        "", "UR: the kinematic calibration file from ur_calibration; empty for nominal kinematics."
    )
    arm_mount: str = setting(
        "",
        "Baxter: the pose of <side>_arm_mount in base, as 'x y z roll pitch yaw'; empty to take it from tf.",
        separator=" ",
    )
    tool_length_m: float = setting(
        0.174, "TCP offset along the flange's z: from the flange to the closed fingertips.", "m", (0.1, 0.4)
    )
    tool_x_m: float = setting(0.0, "TCP offset along the flange's x.", "m", (-0.1, 0.1))
    tool_y_m: float = setting(0.0, "TCP offset along the flange's y.", "m", (-0.1, 0.1))
    tool_yaw_rad: float = setting(
        0.0, "Rotation of the end effector: from the flange's x to the jaws' closing axis.", "rad", _ANGLE_RANGE_RAD
    )
    wrist_min_rad: float = setting(
        -6.2832, "Lower limit of the last joint, as the gripper's cables allow.", "rad", _ANGLE_RANGE_RAD
    )
    wrist_max_rad: float = setting(
        6.2832, "Upper limit of the last joint; at least π above the lower limit.", "rad", _ANGLE_RANGE_RAD
    )
    home_x_m: float = setting(
        0.15, "The x of the home position, where the TCP parks clear of the workspace.", "m", _POSITION_RANGE_M
    )
    home_y_m: float = setting(-0.42, "The y of the home position.", "m", _POSITION_RANGE_M)
    home_z_m: float = setting(0.2, "The z of the home position.", "m", _POSITION_RANGE_M)
    drop_off: str = setting(
        "", "TCP position at which cleared objects are released, as 'x y z' in metres; empty for home.", separator=" "
    )
    travel_speed_m_s: float = setting(0.5, "Maximum TCP speed above the objects.", "m/s", (0.01, 1.0))
    approach_speed_m_s: float = setting(0.25, "Maximum TCP speed among the objects.", "m/s", (0.01, 0.5))
    acceleration_m_s2: float = setting(2.0, "TCP acceleration.", "m/s²", (0.05, 5.0))
    blend_m: float = setting(
        0.12,
        "When clearing, the corner between the travel and the descent is rounded off over this distance, and the "
        "whole motion runs under the force limit; 0 to stop at each corner. Baxter always stops.",
        "m",
        (0.0, 0.3),
    )
    joint_speed_rad_s: float = setting(
        2.0, "Joint speed limit; a trajectory is slowed until no joint exceeds it.", "rad/s", (0.05, 3.14)
    )
    joint_topic: str = setting("joint_states", "JointState topic of the arm and the gripper.")
    trajectory_action: str = setting(
        "scaled_joint_trajectory_controller/follow_joint_trajectory",
        "The FollowJointTrajectory action. The default also stands for that of joint_trajectory_controller, "
        "where that is the active controller.",
    )
    gripper_action: str = setting("robotiq_gripper_controller/gripper_cmd", "The gripper controller's action.")
    goal_tolerance_rad: float = setting(
        0.01, "How near to a trajectory's end each joint must come. Baxter has its own.", "rad", (0.001, 0.04)
    )
    status_controller: str = setting(
        "io_and_status_controller",
        "UR: the controller that publishes the safety mode and sets IO; empty for mock hardware, which publishes none.",
    )
    speed_scaling_topic: str = setting(
        "speed_scaling_state_broadcaster/speed_scaling", "UR: topic of the speed scaling, in percent."
    )
    force_from: str = setting(
        "wrench",
        "What the force limit watches: `wrench_topic`, or an estimate from the joint efforts and the URDF's masses.",
        choices=("wrench", "efforts"),
    )
    wrench_topic: str = setting(
        "force_torque_sensor_broadcaster/wrench",
        "Force-torque topic of the tool. The arm does not enable while it is silent; empty for an arm that has none.",
    )
    timeout_s: float = setting(5.0, "Timeout for a controller's response and for joint states.", "s", (0.1, 600.0))

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.wrist_max_rad - self.wrist_min_rad < math.pi:
            raise RosRlError(
                "robot.wrist_min_rad and robot.wrist_max_rad are under half a turn apart, so the jaws could not take "
                "every yaw. Widen the range to 3.15 or more."
            )
        if self.kinematics and self.model == "baxter":
            raise RosRlError("robot.kinematics is for UR arms. Leave it empty for Baxter.")
        if (self.model == "urdf") != bool(self.urdf):
            raise RosRlError(
                f"robot.model is {self.model}, and robot.urdf is '{self.urdf}'. Give either a built-in model or a file."
            )
        if self.urdf and (self.kinematics or self.joint_prefix):
            raise RosRlError(
                "robot.kinematics and robot.joint_prefix are for the built-in UR5 and UR5e. With robot.urdf, give the "
                "calibration and the prefix in robot.xacro_args, as the driver gets them."
            )
        if self.force_from == "efforts" and not self.urdf:
            raise RosRlError("robot.force_from=efforts needs the links' masses. Give the arm as robot.urdf.")
        _ = self.drop_off_m  # parsing validates it

    @property
    def has_ur_driver(self) -> bool:
        """Whether the arm is run by Universal Robots' driver, with its status topics and tool IO."""
        return self.model != "baxter" and (self.driver == "ur" or (self.driver == "auto" and not self.urdf))

    @property
    def senses_force(self) -> bool:
        """Whether the force on the tool is measured or estimated."""
        return bool(self.wrench_topic) or self.force_from == "efforts"

    @property
    def home_m(self) -> tuple[float, float, float]:
        """The TCP's home position (x, y, z) in the base frame."""
        return self.home_x_m, self.home_y_m, self.home_z_m

    @property
    def drop_off_m(self) -> tuple[float, float, float]:
        """The TCP position (x, y, z) at which cleared objects are released, in the base frame."""
        try:
            x_m, y_m, z_m = map(float, self.drop_off.strip(" []()").replace(",", " ").split() or self.home_m)
        except ValueError:
            x_m = y_m = z_m = math.nan
        if not all(abs(each) <= _POSITION_RANGE_M[1] for each in (x_m, y_m, z_m)):
            raise RosRlError(f"robot.drop_off is '{self.drop_off}'. Write it as 'x y z', in metres, or leave it empty.")
        return x_m, y_m, z_m


@dataclass(frozen=True)
class GripperSettings(SettingsSection):
    """The parallel-jaw or suction gripper. Choosing a model also sets its dimensions and `robot.tool_length_m`."""

    key: ClassVar[str] = "gripper"

    model: str = setting(
        "robotiq",
        "robotiq is a 2F-85, rg2 an OnRobot RG2 on a UR's tool IO, and parallel any that these settings describe.",
        choices=tuple(GRIPPERS),
    )
    open_gap_m: float = setting(0.084, "Distance between the open fingers.", "m", (0.02, 0.16))
    closed_gap_m: float = setting(0.0, "Distance between the closed fingers.", "m", (0.0, 0.12))
    finger_thickness_m: float = setting(0.008, "A finger's size along the closing axis.", "m", (0.002, 0.04))
    finger_width_m: float = setting(0.022, "A finger's size across the closing axis.", "m", (0.004, 0.06))
    finger_length_m: float = setting(0.065, "How far the fingers or the cup reach below the palm.", "m", (0.02, 0.2))
    palm_thickness_m: float = setting(0.11, "The palm's size along the closing axis.", "m", (0.03, 0.25))
    palm_width_m: float = setting(0.06, "The palm's size across the closing axis.", "m", (0.02, 0.2))
    force_n: float = setting(
        40.0,
        "Grip force of both fingers together, or a cup's holding force. An RG2 has only 5 and 40.",
        "N",
        (1.0, 235.0),
    )
    positionable: bool = setting(
        True, "Whether the fingers can stop at any gap, instead of only opening fully. RG2 and Baxter's never do."
    )
    joint: str = setting(
        "robotiq_85_left_knuckle_joint",
        "Full name of the actuated joint; for Baxter, empty to detect grasps from its state flags.",
    )
    joint_topic: str = setting("", "JointState topic of that joint; empty for robot.joint_topic.")
    gap_table: str = setting(
        "",
        "The gap in metres at two or more positions of that joint, as 'position gap; position gap'. Commands are "
        "positions too. Empty for a 2F-85's linkage.",
        separator=";",
    )
    action_type: str = setting(
        "auto",
        "plain is GripperCommand, parallel is ParallelGripperCommand, trajectory is FollowJointTrajectory, and auto "
        "detects which is served.",
        choices=("auto", "plain", "parallel", "trajectory"),
    )
    cup_diameter_m: float = setting(0.03, "Suction: the cup's diameter.", "m", (0.015, 0.08))
    vacuum_service: str = setting(
        "vacuum/switch", "Suction: the SetBool service that switches the vacuum; empty for a UR's output `pin`."
    )
    vacuum_topic: str = setting(
        "vacuum/sealed", "Suction: a Bool topic that is true while the cup seals; empty for a UR's tool analog input 2."
    )
    sealed_v: float = setting(2.0, "Suction: that input is at or over this while the cup seals.", "V", (0.0, 10.0))
    pin: int = setting(16, "RG2 and suction: the UR's digital output that grips.", within=(0, 17))
    closes_high: bool = setting(True, "RG2 and suction: whether it grips when that output is on.")
    travel_s: float = setting(1.5, "RG2: the minimum time allowed for a stroke.", "s", (0.1, 30.0))
    empty_v: float = setting(
        0.26, "RG2: tool analog input 2 is at or under this when the gripper is closed.", "V", (0.0, 10.0)
    )
    open_v: float = setting(3.0, "RG2: tool analog input 2 reads this when the gripper is open.", "V", (0.0, 10.0))

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.open_gap_m < self.closed_gap_m + 0.01:
            raise RosRlError(
                f"gripper.open_gap_m is not 0.01 m above gripper.closed_gap_m: they are {self.open_gap_m:g} and "
                f"{self.closed_gap_m:g} m. Measure the two gaps."
            )
        if self.open_v <= self.empty_v:
            raise RosRlError(
                f"gripper.open_v is not above gripper.empty_v: they are {self.open_v:g} and {self.empty_v:g} V. "
                "Read both off the tool_data topic."
            )
        if self.model == "parallel" and not self.gap_table:
            raise RosRlError("gripper.model=parallel needs gripper.gap_table. Give the joint's position at each end.")
        _ = self.gap_pairs  # parsing validates it

    @property
    def is_suction(self) -> bool:
        """Whether it is a suction cup."""
        return self.model == "suction"

    @property
    def has_action(self) -> bool:
        """Whether it is commanded through `robot.gripper_action`, and reports `joint`."""
        return self.model not in ("rg2", "baxter", "suction")

    @property
    def gap_pairs(self) -> list[tuple[float, float]]:
        """The rows of `gap_table` as (gap in metres, joint position), by rising gap."""
        if not self.gap_table.strip():
            return []
        try:
            rows = [row.split() for row in self.gap_table.replace(",", " ").split(";") if row.strip()]
            pairs = sorted((float(gap), float(position)) for position, gap in rows)
        except ValueError:
            pairs = []
        steps = [(b[0] - a[0]) * (b[1] - a[1]) for a, b in itertools.pairwise(pairs)]
        monotonic = all(0 < step < math.inf for step in steps) or all(0 > step > -math.inf for step in steps)
        if not (steps and monotonic and 0 <= pairs[0][0] <= self.closed_gap_m < self.open_gap_m <= pairs[-1][0] < 1):
            raise RosRlError(
                f"gripper.gap_table is '{self.gap_table}'. Write pairs of a joint position and a gap in metres, as "
                f"'0 0; 0.04 0.08', which cover the gaps from {self.closed_gap_m:g} to {self.open_gap_m:g}."
            )
        return pairs
