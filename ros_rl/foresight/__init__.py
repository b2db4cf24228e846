"""Learned world models: a look-ahead planner in a latent model (`lookahead`), and a frame predictor (`dynamics`)."""
