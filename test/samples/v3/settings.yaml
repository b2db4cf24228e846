version: 1
agent: {env: CartPole-v1, algorithm: dqn, width: 8}
dqn: {warm_up: 20}
