"""Pixel-wise Q-learning: a Q-value for each primitive, rotation and pixel, and how it is learned and acted on."""
