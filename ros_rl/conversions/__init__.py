"""Reading sensor and tf messages by their fields alone, so that it needs no ROS."""
