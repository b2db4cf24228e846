"""Calibrating a cell, and checking it. Nothing here imports ROS."""
