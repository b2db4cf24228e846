import sys

from ros_rl.cli.main import main

sys.exit(main())
