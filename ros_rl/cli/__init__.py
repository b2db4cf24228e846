"""The `ros-rl` command line. `commands` declares the flags, and each other feature module holds its handlers.

A handler takes the parsed arguments and may return an exit status. Its docstring is the command's help. Handlers import
heavy modules inside the function, so that `--help` and mistakes in the flags are answered quickly.
"""
