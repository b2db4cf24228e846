# Settings for grasp.launch.xml. Copy it, and edit the copy as docs/grasp-service.md says. Lengths are in metres.
version: 1
workspace:
  frame: base_link  # any tf frame whose z points up; the grasps are given in it
  x_min_m: 0.276
  x_max_m: 0.724
  y_min_m: -0.224
  y_max_m: 0.224
  z_min_m: 0.0  # the table top
  z_max_m: 0.3
tote:
  height_m: 0.0  # of walls around the workspace
camera:
  preset: realsense  # or kinect, orbbec, zed; or give depth_topic and color_topic
  cloud_topic: ""  # an organised PointCloud2, to use instead
  pose: ""  # an extrinsics file; empty to use tf
  background: ""  # the empty table's heightmap, unless the table is flat and level
gripper:
  model: robotiq
