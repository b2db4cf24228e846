"""Perception: from RGB-D frames to heightmaps and obstacle maps."""
