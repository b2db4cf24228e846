# The observations, actions and rewards of one episode of a skill. docs/formats.md lists its signals.
Signal[] signals
