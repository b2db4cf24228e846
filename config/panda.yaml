# A Franka Panda with the Franka Hand, for arm.launch.xml. Copy it, and edit the copy as docs/add-your-robot.md says.
# It needs franka_ros2 0.1, with the controller of franka_moveit_config active, and moveit_resources_panda_description,
# since the driver's own URDF has no masses.
# Start the hand's node with default_grasp_epsilon.outer at 0.08; otherwise it aborts every grasp of an object.
version: 1
workspace:
  frame: panda_link0
  x_min_m: 0.296
  x_max_m: 0.696
  y_min_m: -0.224
  y_max_m: 0.224
  z_min_m: 0.0  # the table top
  z_max_m: 0.3  # anything higher is taken for a person's hand
robot:
  urdf: package://moveit_resources_panda_description/urdf/panda.urdf.xacro
  flange_frame: panda_link8
  joint_topic: franka/joint_states
  trajectory_action: panda_arm_controller/follow_joint_trajectory
  goal_tolerance_rad: 0.02  # this controller commands torques, with soft gains
  gripper_action: panda_gripper/gripper_action
  force_from: efforts  # this driver publishes no wrench
  # A real arm does not enable until the TCP offset is measured and given: from the flange to the closed fingertips.
  # tool_length_m: 0.113
  home_x_m: 0.05
  home_y_m: -0.42
  home_z_m: 0.2
  travel_speed_m_s: 0.25
  approach_speed_m_s: 0.08
  acceleration_m_s2: 0.6
  joint_speed_rad_s: 1.0
gripper:
  model: franka_hand
  joint: panda_finger_joint1
  joint_topic: panda_gripper/joint_states
camera:
  preset: realsense  # or kinect, orbbec, zed
  pose: ""  # the extrinsics file from `ros-rl calibrate`; empty to use tf
