# A UR3e with a Robotiq 2F-85, for arm.launch.xml. Copy it, and edit the copy as docs/add-your-robot.md says.
# It needs the packages ur_robot_driver and ur_description. docs/ur5.md says how to start the drivers.
version: 1
workspace:
  frame: base_link
  x_min_m: 0.256
  x_max_m: 0.448
  y_min_m: -0.152
  y_max_m: 0.152
  z_min_m: -0.15  # the table top; the arm is too short to work without a riser
  z_max_m: 0.15  # anything higher is taken for a person's hand
robot:
  urdf: package://ur_description/urdf/ur.urdf.xacro
  xacro_args: name:=ur ur_type:=ur3e  # add kinematics_params:=FILE, with the calibration that the driver has
  driver: ur
  wrist_min_rad: -4.8  # the range of wrist_3_joint that the gripper's cables allow
  wrist_max_rad: 1.6
  # A real arm does not enable until the TCP offset is measured and given: from the flange to the closed fingertips.
  # tool_length_m: 0.174
  home_x_m: 0.05
  home_y_m: -0.348
  home_z_m: 0.05
  travel_speed_m_s: 0.25
  approach_speed_m_s: 0.08
  acceleration_m_s2: 0.6
  joint_speed_rad_s: 1.0
gripper:
  model: robotiq
camera:
  preset: realsense  # or kinect, orbbec, zed
  pose: ""  # the extrinsics file from `ros-rl calibrate`; empty to use tf
