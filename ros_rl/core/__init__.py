"""Data types, settings, errors and protocols that every other package shares. Nothing here imports ROS."""
