/**:
  ros__parameters:
    version: 1
    workspace: {x_min_m: 0.38, x_max_m: 0.62, y_min_m: -0.12, y_max_m: 0.12}
    camera: {latency_s: 0.0}
    safety: {slow_goals: 0}
    task: {blocks: 2}
    learner: {snapshot_actions: 2, updates_per_action: 1}
    sim: {depth_noise_m: 0.0, missing_depth: 0.0}
