"""The trial loop, and training and evaluation in any workcell or Gymnasium environment."""
