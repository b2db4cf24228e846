"""Commissioning of a workcell: hand-eye calibration, and checks of its cameras and table. Nothing here imports ROS."""
