# A UFACTORY xArm 7 with the xArm Gripper, for arm.launch.xml. Copy it, and edit the copy as docs/add-your-robot.md says.
# It needs xarm_ros2. Start its ros2_control driver with add_gripper:=true and report_type:=dev, which raises the
# rate of the joint efforts from 5 to 100 Hz.
version: 1
workspace:
  frame: link_base
  x_min_m: 0.216
  x_max_m: 0.616
  y_min_m: -0.224
  y_max_m: 0.224
  z_min_m: 0.0  # the table top
  z_max_m: 0.26  # anything higher is taken for a person's hand
robot:
  urdf: package://xarm_description/urdf/xarm_device.urdf.xacro
  xacro_args: dof:=7
  flange_frame: link_eef
  joint_topic: xarm/joint_states
  trajectory_action: xarm7_traj_controller/follow_joint_trajectory
  force_from: efforts  # with the optional force-torque sensor, give its wrench_topic and set this to wrench
  # A real arm does not enable until the TCP offset is measured and given: from the flange to the closed fingertips.
  # tool_length_m: 0.174
  home_x_m: 0.15
  home_y_m: -0.42
  home_z_m: 0.2
  travel_speed_m_s: 0.25
  approach_speed_m_s: 0.08
  acceleration_m_s2: 0.6
  joint_speed_rad_s: 1.0
gripper:
  model: xarm
  joint_topic: joint_states  # the driver itself publishes drive_joint only while it moves
camera:
  preset: realsense  # or kinect, orbbec, zed
  pose: ""  # the extrinsics file from `ros-rl calibrate`; empty to use tf
