# A Franka FR3 with the Franka Hand, for arm.launch.xml. Copy it, and edit the copy as docs/add-your-robot.md says.
# It needs franka_ros2 and franka_description, with the controller of franka_fr3_moveit_config active.
# Start the hand's node with default_grasp_epsilon.outer at 0.08; otherwise it aborts every grasp of an object.
version: 1
workspace:
  frame: fr3_link0
  x_min_m: 0.316
  x_max_m: 0.716
  y_min_m: -0.224
  y_max_m: 0.224
  z_min_m: 0.0  # the table top
  z_max_m: 0.3  # anything higher is taken for a person's hand
robot:
  urdf: package://franka_description/robots/fr3/fr3.urdf.xacro
  flange_frame: fr3_link8
  joint_topic: franka/joint_states
  trajectory_action: fr3_arm_controller/follow_joint_trajectory
  goal_tolerance_rad: 0.02  # this controller commands torques, with soft gains
  wrench_topic: franka_robot_state_broadcaster/external_wrench_in_base_frame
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
  joint_topic: franka_gripper/joint_states
camera:
  preset: realsense  # or kinect, orbbec, zed
  pose: ""  # the extrinsics file from `ros-rl calibrate`; empty to use tf
