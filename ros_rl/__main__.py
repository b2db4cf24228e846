"""Entry point of `python -m ros_rl`, which is the same as the `ros-rl` command."""

import sys

from ros_rl.cli.main import main

sys.exit(main())
