"""The entry point of `ros-rl`: runs one command, and turns its errors into a message and an exit status."""

import os
import re
import shlex
import sys
from collections.abc import Sequence

from ros_rl.cli.commands import build_parser
from ros_rl.core.errors import RosRlError, unknown_name_error
from ros_rl.core.malloc import keep_freed_memory
from ros_rl.training.parallel.calls import ONE_THREAD


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command in `argv`, which defaults to the process's arguments.

    Returns:
        The command's exit status: 2 after a RosRlError, and 130 after Ctrl-C.
    """
    # Small networks gain little from more threads, and several runs often share the cores.
    for name, value in ONE_THREAD.items():
        os.environ.setdefault(name, value)
    keep_freed_memory()
    words = list(sys.argv[1:] if argv is None else argv)
    parser, command_names = build_parser()
    try:
        if words and not words[0].startswith("-") and words[0] not in command_names:
            raise unknown_name_error("command", words[0], command_names)
        # argparse would take -1e-4 for a flag.
        arguments = parser.parse_args([f"{float(w):.12f}" if re.fullmatch(r"-\d+\.?\d*e-\d+", w) else w for w in words])
        arguments.command = shlex.join(["ros-rl", *words])
        return int(arguments.handler(arguments) or 0)
    except RosRlError as error:
        print(f"ros-rl: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("ros-rl: Interrupted. What was logged is kept, and the same command resumes a run.", file=sys.stderr)
        return 130
