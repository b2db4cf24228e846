"""Importing the logs and demonstrations of the upstream projects Good Robot and Visual Pushing and Grasping (VPG)."""
