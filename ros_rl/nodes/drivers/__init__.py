"""The `Arm` and `Gripper` protocols, implemented as clients of the vendors' ROS drivers."""
