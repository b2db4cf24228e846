"""Conversions between ROS messages and the library's types. Messages are duck-typed, so nothing here imports ROS."""
