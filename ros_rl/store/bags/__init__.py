"""Reading and writing rosbags, with no ROS installed."""
