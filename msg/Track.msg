# One episode of a skill, step by step. docs/formats.md lists its signals.
Signal[] signals
