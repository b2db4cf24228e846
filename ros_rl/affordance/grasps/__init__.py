"""The bin-picking policy: it samples top-down grasps with a depth and an opening width, and ranks them.

`sampler` proposes grasps that pass the checks of `feasibility`. `antipodal` ranks them by geometry alone, and `network`
by a learned chance of success. `policy` chooses a grasp, or one of `pushes`, and `learner` trains the network online.
"""
