"""Reading and writing rosbags without a ROS installation."""
