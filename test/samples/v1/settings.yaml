/**:
  ros__parameters:
    version: 1
    workspace: {x_min_m: 0.36, x_max_m: 0.64, y_min_m: -0.14, y_max_m: 0.14, resolution_m: 0.004}
    learner: {discount: 0.25}
