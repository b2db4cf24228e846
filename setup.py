"""The ROS-free library and the `ros-rl` command. colcon builds the ROS package from CMakeLists.txt instead."""

from setuptools import setup

setup()
