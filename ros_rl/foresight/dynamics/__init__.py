"""The frame predictor: video prediction with a spatial memory, after Du and Narasimhan (2019)."""
