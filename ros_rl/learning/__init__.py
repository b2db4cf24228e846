"""DQN and PPO for any Gymnasium environment, and the optimiser, encoders and buffers that other learners share."""
