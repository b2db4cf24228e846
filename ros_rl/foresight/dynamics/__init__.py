"""Predicting frames with a spatial memory, after Du and Narasimhan (2019)."""
