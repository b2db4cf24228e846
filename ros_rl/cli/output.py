"""Results go to standard output, and progress to standard error."""

import json
import sys
from argparse import Namespace
from collections.abc import Mapping


def show(arguments: Namespace, figures: Mapping[str, object], text: str) -> None:
    print(json.dumps(figures) if arguments.json else text)


def progress(news: object) -> None:
    print(news, file=sys.stderr, flush=True)
