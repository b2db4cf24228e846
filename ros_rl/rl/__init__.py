"""One DQN and one PPO, for any Gymnasium environment."""
