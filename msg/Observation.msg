# What the robot observes before or after an action.
Heightmap heightmap
bool holding  # the gripper has an object
