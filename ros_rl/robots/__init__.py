"""Robot models: forward and inverse kinematics, trajectory generation and gripper geometry."""
