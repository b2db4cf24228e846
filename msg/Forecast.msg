# The next heightmaps, as predicted from the recent motion on the table.
Heightmap[] heightmaps  # each is stamped with the time that it predicts, and has no colours
