"""Checks a command's output file against the files that its other flags name."""

from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from ros_rl.core.files import home_expanded

if TYPE_CHECKING:
    from ros_rl.store.outputs import FileKind
    from ros_rl.store.tensor_files import TensorFormat

_TEXT_INPUTS = ("policy", "policies", "model", "start", "calibration")  # These take a path or a name such as bundled.


def check_flag_output(arguments: Namespace, flag: str, kind: "FileKind", path: Path | None = None) -> None:
    """Refuse the output that a flag names, or a `path` derived from it, if writing it would lose anything."""
    from ros_rl.store.outputs import check_output

    inputs = [
        each if isinstance(each, Path) else home_expanded(each)
        for name, value in vars(arguments).items()
        for each in (value if isinstance(value, list) else [value])
        if name != flag and (isinstance(each, Path) or (each and name in _TEXT_INPUTS))
    ]
    if path := path or getattr(arguments, flag):
        check_output(path, kind, inputs)


def check_model_output(arguments: Namespace, form: "TensorFormat") -> None:
    """Refuse --out if writing a file of that format there would lose anything."""
    from ros_rl.store.outputs import tensor_kind

    check_flag_output(arguments, "out", tensor_kind(f"a {form.what}", form.key))
