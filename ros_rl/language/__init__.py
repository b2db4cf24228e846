"""Language-conditioned pick and place: ground a command in a heightmap, then act inside the resulting masks."""
