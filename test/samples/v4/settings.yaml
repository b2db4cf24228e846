agent: {env: CartPole-v1, algorithm: lookahead, width: 4}
lookahead: {updates: 2, bins: 2}
