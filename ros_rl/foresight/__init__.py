"""Imagining before acting: a planner in a learned latent model, and a predictor of frames."""
