"""From camera frames to heightmaps."""
