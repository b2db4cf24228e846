Heightmap heightmap
bool holding  # the gripper has an object
