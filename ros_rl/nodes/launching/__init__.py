"""Running launch files where `ros2 launch` is absent. Nothing here imports ROS."""
