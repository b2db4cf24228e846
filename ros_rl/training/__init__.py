"""The trial loop, and training and evaluation over any cell."""
