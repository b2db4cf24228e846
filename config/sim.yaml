# Settings for all nodes of launch/sim.launch.xml; docs/settings.md lists the rest.
# `ros-rl train` and `ros-rl eval` read the same file with --config. A real arm refuses it.
/**:
  ros__parameters:
    version: 1
    workspace:
      frame: base_link
      x_min_m: 0.276
      x_max_m: 0.724
      y_min_m: -0.224
      y_max_m: 0.224
      z_min_m: 0.0
      z_max_m: 0.3
      resolution_m: 0.002
    robot:
      model: ur5
    camera:
      latency_s: 0.0  # a simulated frame arrives the moment it is taken
    safety:
      slow_goals: 0
      resume_s: 0.5  # in simulation, a disturbance is just a block that is still rolling
    sim:
      camera_tilt_deg: 35.0
      depth_noise_m: 0.0015
