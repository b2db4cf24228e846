# The table as it is expected to be, from what has been moving on it.
Heightmap[] heightmaps  # each is stamped with the time that it is for, and has no colours
