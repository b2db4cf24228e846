"""Checks, before a command starts work, that its output file will not overwrite an input or an unrelated file."""

from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from ros_rl.core.files import expand_home

if TYPE_CHECKING:
    from ros_rl.store.outputs import FileKind
    from ros_rl.store.tensor_files import TensorFormat

# Input flags that are parsed as strings, since they may take a name such as "bundled" instead of a path.
_STRING_INPUTS = ("policy", "policies", "model", "start", "calibration")


def check_flag_output(arguments: Namespace, flag: str, kind: "FileKind", path: Path | None = None) -> None:
    """Raise RosRlError if writing an output file would lose data.

    Args:
        arguments: The parsed arguments. The paths in all the other flags count as inputs.
        flag: The attribute name of the output's flag.
        kind: The only kind of existing file that may be replaced.
        path: The output's path, if it is not simply the flag's value.
    """
    from ros_rl.store.outputs import check_output

    inputs = [
        each if isinstance(each, Path) else expand_home(each)
        for name, value in vars(arguments).items()
        for each in (value if isinstance(value, list) else [value])
        if name != flag and (isinstance(each, Path) or (each and name in _STRING_INPUTS))
    ]
    if path := path or getattr(arguments, flag):
        check_output(path, kind, inputs)


def check_model_output(arguments: Namespace, file_format: "TensorFormat") -> None:
    """Raise RosRlError if writing a safetensors file of this format to --out would lose data."""
    from ros_rl.store.outputs import tensor_kind

    check_flag_output(arguments, "out", tensor_kind(f"a {file_format.what}", file_format.key))
