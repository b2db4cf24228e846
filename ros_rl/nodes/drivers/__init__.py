"""The Arm and Gripper protocols over the vendors' ROS drivers."""
