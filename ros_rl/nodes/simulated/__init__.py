"""The simulator's imitations of the vendors' ROS drivers, including their quirks and failure modes."""
