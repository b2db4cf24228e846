"""The look-ahead planner: model-predictive control in a learned latent model, after aleju/self-driving-truck.

`model` is the latent model, and `planner` scores a fixed set of action sequences in it. `training` alternates between
collecting steps with `exploration` and updating the model with `learner`, on the objectives of `losses`.
"""
