"""Safe execution of actions on simulated and real arms alike: primitives, motion planning and collision checking."""
