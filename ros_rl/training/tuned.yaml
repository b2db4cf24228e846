# Defaults of `ros-rl train --env`, by environment and algorithm. Flags, --set and a settings file win over them.
CartPole-v1:
  dqn: {run.actions: 50000, agent.width: 128, agent.learning_rate: 0.002, agent.anneal_steps: 50000, dqn.rewards: 5, dqn.update_every: 4, dqn.target_every: 50, dqn.explore_steps: 4000}
  ppo: {run.actions: 50000, agent.discount: 0.98, agent.batch_size: 256, agent.learning_rate: 0.002, ppo.horizon: 32, ppo.gae: 0.8, ppo.epochs: 10}
  lookahead: {run.actions: 20000, agent.discount: 0.99, agent.learning_rate: 0.002, agent.save_steps: 1000, lookahead.offsets: "1", lookahead.trace: 0.8, lookahead.bins: 2}
Acrobot-v1:
  dqn: {run.actions: 50000, agent.width: 128, agent.learning_rate: 0.002, agent.batch_size: 128, agent.anneal_steps: 50000, dqn.rewards: 3, dqn.warm_up: 500, dqn.update_every: 2, dqn.target_every: 100, dqn.explore_steps: 5000, dqn.max_repeat: 8}
  ppo: {run.actions: 200000, agent.normalize: true, agent.batch_size: 256, agent.learning_rate: 0.002, ppo.envs: 16, ppo.horizon: 128, ppo.gae: 0.94, ppo.epochs: 6}
ros_rl/Reach-v0:
  dqn: {run.actions: 6000, agent.discount: 0.9, dqn.explore_steps: 2000, dqn.warm_up: 300}
  ppo: {run.actions: 10000, agent.discount: 0.8, agent.learning_rate: 0.002, agent.anneal_steps: 10000, ppo.envs: 4, ppo.horizon: 64, ppo.gae: 0.7}
ros_rl/PushToGoal-v0:
  dqn: {run.actions: 20000, agent.width: 128, agent.discount: 0.9, agent.batch_size: 128, agent.anneal_steps: 20000, dqn.warm_up: 500, dqn.explore_steps: 5000, dqn.epsilon: 0.1, dqn.target_every: 150}
  ppo: {run.actions: 15000, agent.discount: 0.9, agent.learning_rate: 0.002, agent.anneal_steps: 15000, agent.batch_size: 128, ppo.envs: 4, ppo.horizon: 128, ppo.gae: 0.8, ppo.entropy: 0.01}
  lookahead: {run.actions: 30000, agent.width: 128, agent.discount: 0.9, agent.learning_rate: 0.002, lookahead.teacher: script, lookahead.augment: turn}
ros_rl/PushOnHeightmap-v0:
  lookahead: {run.actions: 30000, agent.width: 128, agent.discount: 0.9, agent.learning_rate: 0.002, agent.batch_size: 16, lookahead.teacher: script, lookahead.augment: turn}
ros_rl/BowlSkills-v0:
  ppo: {run.actions: 2400, sim.mishaps: true, agent.discount: 0.8, agent.learning_rate: 0.003, agent.anneal_steps: 2400, agent.batch_size: 80, agent.save_steps: 480, ppo.envs: 2, ppo.horizon: 80, ppo.gae: 0.8, ppo.entropy: 0.02, ppo.kl: 0.05}
ros_rl/Search-v0:
  ppo: {run.actions: 100000, agent.discount: 0.9, agent.learning_rate: 0.003, agent.anneal_steps: 100000, agent.batch_size: 256, agent.save_steps: 20000, ppo.recurrent: true, ppo.envs: 16, ppo.horizon: 32, ppo.epochs: 4, ppo.gae: 0.9, ppo.entropy: 0.02}
ros_rl/ArenaForage-v0:
  ppo: {run.actions: 100000, agent.discount: 0.9, agent.batch_size: 128, agent.anneal_steps: 100000, agent.save_steps: 10000, ppo.horizon: 64, ppo.epochs: 4, ppo.gae: 0.8, ppo.entropy: 0.01}
