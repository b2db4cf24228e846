"""One DQN and one PPO, for any Gymnasium environment, and what they share with the other learners."""
