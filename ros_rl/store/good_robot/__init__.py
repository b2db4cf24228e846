"""Reading what Good Robot and VPG have logged."""
