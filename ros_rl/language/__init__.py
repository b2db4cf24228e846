"""From words and a heightmap to a grasp mask and a place mask."""
