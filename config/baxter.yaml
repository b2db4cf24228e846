# A workcell with one of Baxter's arms. Copy it, and edit the copy as docs/baxter.md says; docs/settings.md lists all
# settings. Lengths are in metres, in the frame base. For the right arm, change the side and mirror every y.
/**:
  ros__parameters:
    version: 1
    workspace:  # what the arm covers with the gripper pointing down, even if its mount is 10 mm from the nominal
      x_min_m: 0.402
      x_max_m: 0.81
      y_min_m: 0.036
      y_max_m: 0.484
      z_min_m: -0.12  # the table top
      z_max_m: 0.14  # anything higher is taken for a person's hand
    robot:
      model: baxter
      side: left
      # A real arm does not enable until the TCP offset is measured and given: from left_hand to the closed fingertips.
      # tool_length_m: 0.158
      home_x_m: 0.3
      home_y_m: 0.7
      home_z_m: 0.08
      drop_off: ""  # "x y z" over the bin; empty for home
      travel_speed_m_s: 0.25
      approach_speed_m_s: 0.08
      acceleration_m_s2: 0.8
      joint_speed_rad_s: 0.5  # its joints lag their commands by 0.4 s
    gripper:
      closed_gap_m: 0.033  # depends on how the fingers are mounted
      open_gap_m: 0.075
      force_n: 30.0
    camera:
      preset: realsense  # or kinect, orbbec, zed
      pose: ""  # the extrinsics file from `ros-rl calibrate`; empty to use tf
      background: ""  # the empty table's heightmap from `ros-rl background`
    safety:
      force_limit_n: 50.0  # on the wrench that Baxter estimates from its joint torques
      # x_min x_max y_min y_max z_min z_max, each box ending in a semicolon. This one is the other arm's side.
      keep_out: "-0.5 1.3 -1.3 -0.1 -0.9 1.2;"
