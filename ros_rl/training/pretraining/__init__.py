"""Pretraining the grasp network on simulated grasps: `labelling` makes the data, and `fitting` learns from it."""
