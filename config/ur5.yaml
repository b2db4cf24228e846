# A workcell with a UR5 or UR5e. Copy it, and edit the copy as docs/ur5.md says; docs/settings.md lists all settings.
# Lengths are in metres, in the frame base_link, whose x and y are the opposite of the pendant's.
/**:
  ros__parameters:
    version: 1
    workspace:
      x_min_m: 0.276
      x_max_m: 0.724
      y_min_m: -0.224
      y_max_m: 0.224
      z_min_m: 0.0  # the table top
      z_max_m: 0.3  # anything higher is taken for a person's hand
    robot:
      model: ur5  # or ur5e
      joint_prefix: ""  # the driver's tf_prefix
      kinematics: ""  # the same ur_calibration file that the driver uses
      # trajectory_action: CONTROLLER/follow_joint_trajectory  # left out, whichever of the driver's two is active
      gripper_action: robotiq_gripper_controller/gripper_cmd
      # A real arm does not enable until the TCP offset is measured and given: from the flange to the closed fingertips.
      # tool_length_m: 0.174  # the nominal length of a 2F-85 with its coupling
      tool_yaw_rad: 0.0  # from tool0's x to the jaws' closing axis
      home_x_m: 0.15
      home_y_m: -0.42
      home_z_m: 0.2
      drop_off: ""  # "x y z" over the bin; empty for home
      wrist_min_rad: -4.8  # the range of wrist_3_joint that the gripper's cables allow
      wrist_max_rad: 1.6
      travel_speed_m_s: 0.25
      approach_speed_m_s: 0.08
      acceleration_m_s2: 0.8
      joint_speed_rad_s: 1.0
    gripper:
      model: robotiq  # or rg2, with which a ur5 reaches only up to a z_max_m of 0.25
      force_n: 40.0
    camera:
      preset: realsense  # or kinect, orbbec, zed
      pose: ""  # the extrinsics file from `ros-rl calibrate`; empty to use tf
      background: ""  # the empty table's heightmap from `ros-rl background`
    safety:
      force_limit_n: 50.0
      # x_min x_max y_min y_max z_min z_max, each box ending in a semicolon. This one is a wall behind the arm.
      keep_out: "-1.0 -0.45 -1.0 1.0 0.0 1.5;"
