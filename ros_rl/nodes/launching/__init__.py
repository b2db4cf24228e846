"""What launch files need, and a launcher for hosts without `ros2 launch`. Nothing here imports ROS."""
