"""The dimensions and the driver conventions of the grippers that `gripper.model` names."""

_DIMENSIONS = (
    "gripper.open_gap_m",
    "gripper.closed_gap_m",
    "gripper.finger_thickness_m",
    "gripper.finger_width_m",
    "gripper.finger_length_m",
    "gripper.palm_thickness_m",
    "gripper.palm_width_m",
    "robot.tool_length_m",
)


def _sized(*lengths_m: float) -> dict[str, object]:
    return dict(zip(_DIMENSIONS, lengths_m, strict=True))


def _driven(action: str, joint: str, gap_table: str) -> dict[str, object]:
    return {"robot.gripper_action": action, "gripper.joint": joint, "gripper.gap_table": gap_table}


GRIPPERS: dict[str, dict[str, object]] = {
    "robotiq": _sized(0.084, 0.0, 0.008, 0.022, 0.065, 0.11, 0.06, 0.174),
    "robotiq_2f140": _sized(0.138, 0.0, 0.02, 0.03, 0.07, 0.21, 0.075, 0.245)
    | {"gripper.joint": "finger_joint", "gripper.gap_table": "0 0.14; 0.175 0.109; 0.35 0.0745; 0.525 0.0377; 0.695 0"},
    "robotiq_hande": _sized(0.05, 0.0, 0.012, 0.029, 0.045, 0.075, 0.075, 0.16)
    | _driven("gripper_action_controller/gripper_cmd", "robotiq_hande_left_finger_joint", "0 0; 0.025 0.05"),
    # Its driver turns any narrower target into a grasp, which closes until it meets something.
    "franka_hand": _sized(0.079, 0.0, 0.026, 0.022, 0.047, 0.208, 0.064, 0.113)
    | _driven("franka_gripper/gripper_action", "fr3_finger_joint1", "0 0; 0.04 0.08")
    | {"gripper.positionable": False, "robot.tool_yaw_rad": 0.785398},
    "xarm": _sized(0.084, 0.0, 0.012, 0.032, 0.038, 0.173, 0.075, 0.174)
    | _driven("xarm_gripper/gripper_action", "drive_joint", "0 0.086; 0.2 0.0683; 0.425 0.0458; 0.65 0.0217; 0.85 0")
    | {"robot.tool_yaw_rad": 1.570796},
    "rg2": _sized(0.1, 0.0, 0.012, 0.022, 0.06, 0.14, 0.06, 0.225),
    "baxter": _sized(0.075, 0.033, 0.01, 0.02, 0.09, 0.11, 0.06, 0.158),
    "parallel": {},
    "suction": {
        "gripper.force_n": 50.0,  # A cup of 30 mm at a vacuum of 70 kPa.
        "gripper.finger_length_m": 0.12,
        "gripper.palm_thickness_m": 0.07,
        "gripper.palm_width_m": 0.07,
        "robot.tool_length_m": 0.174,
    },
}
