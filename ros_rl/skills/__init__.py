"""Closed-loop skills, and the master and the planner that choose among them."""
