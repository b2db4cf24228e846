# ros2_control's controllers for a Robotiq 2F-85, as launch/robotiq.launch.xml starts them; see docs/ur5.md.
/**/controller_manager:
  ros__parameters:
    update_rate: 100  # Hz; the driver exchanges data with the gripper no more often
    joint_state_broadcaster:
      type: joint_state_broadcaster/JointStateBroadcaster
    robotiq_activation_controller:
      type: robotiq_controllers/RobotiqActivationController
    robotiq_gripper_controller:
      type: parallel_gripper_action_controller/GripperActionController

/**/robotiq_gripper_controller:
  ros__parameters:
    joint: robotiq_85_left_knuckle_joint
    state_interfaces: [position, velocity]
    # These are the names that the driver exports. Without the first, it ignores each goal's force.
    max_effort_interface: robotiq_85_left_knuckle_joint/set_gripper_max_effort
    max_velocity_interface: robotiq_85_left_knuckle_joint/set_gripper_max_velocity
    max_effort: 40.0  # N, for a goal that gives none; ros_rl sends gripper.force_n
    max_velocity: 0.15  # m/s of the fingers, which is the gripper's top speed
    goal_tolerance: 0.02  # rad
    # The driver reports no velocity, so most goals end as stalls. ros_rl then waits for the position to settle.
    allow_stalling: true
    stall_timeout: 0.05  # s
