"""The `ros-rl` command: parse arguments, call, print. Commands import what they need, so that help is quick."""
