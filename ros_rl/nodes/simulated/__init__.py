"""The vendors' drivers as the simulator node plays them, with their bad habits."""
