"""Kinematics, trajectories and gripper geometry."""
