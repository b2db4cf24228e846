"""Reads URDF and xacro files, and resolves the `package://` URIs in them."""

import io
import os
import shlex
from contextlib import redirect_stderr
from pathlib import Path
from unittest.mock import patch
from xml.etree import ElementTree
from xml.parsers import expat

from ros_rl.core.errors import RosRlError
from ros_rl.core.files import expand_home, read_text
from ros_rl.core.robot_settings import DESCRIPTION_TOPIC
from ros_rl.core.settings_file import parse_assignments

MAX_BYTES = 10_000_000
_PACKAGE_SCHEME = "package://"


def find_package(name: str, folder: Path) -> Path | None:
    """Return a package's folder: from the ament index, or else `folder`, one above it, or a child of those."""
    for prefix in filter(None, os.environ.get("AMENT_PREFIX_PATH", "").split(os.pathsep)):
        if Path(prefix, "share/ament_index/resource_index/packages", name).exists():
            return Path(prefix, "share", name)
    for parent in (folder.resolve(), *folder.resolve().parents):
        if (parent / name).is_dir():
            return parent / name
        if (manifest := parent / "package.xml").is_file() and f"<name>{name}<" in read_text(manifest, "package.xml"):
            return parent
    return None


def resolve_uri(uri: str, folder: Path) -> Path:
    """Return the path that a file in `folder` means by a URI. It may not exist.

    If `package://NAME/REST` is not in the package NAME, REST is sought in `folder` and those above it.
    """
    if not uri.startswith(_PACKAGE_SCHEME):
        return folder / expand_home(uri.removeprefix("file://"))
    name, _, rest = uri.removeprefix(_PACKAGE_SCHEME).partition("/")
    roots = filter(None, [find_package(name, folder), folder.resolve(), *folder.resolve().parents])
    return next((root / rest for root in roots if (root / rest).is_file()), folder / name / rest)


def absolute_uri(uri: str) -> str:
    """Return a value of `robot.urdf` that means the same in any current folder."""
    return (
        uri if uri.startswith(_PACKAGE_SCHEME) or uri in ("", DESCRIPTION_TOPIC) else str(resolve_uri(uri, Path.cwd()))
    )


def read_description(uri: str, xacro_arguments: str = "") -> tuple[ElementTree.Element, Path]:
    """Return the <robot> element of a URDF or xacro file, and the file's path.

    Args:
        uri: A path, or `package://NAME/PATH`.
        xacro_arguments: As on xacro's command line: `name:=value`, with spaces between them.
    """
    path = resolve_uri(uri, Path.cwd())
    if uri.startswith(_PACKAGE_SCHEME) and not path.is_file():
        raise RosRlError(f"'{uri}' was not found. Install that package and source it, or give the file's path.")
    robot = _parse(text := read_text(path, "URDF file", MAX_BYTES).lstrip(), path)
    if any(each.tag.startswith("xacro:") for each in robot.iter()) or path.suffix.lower() == ".xacro":
        return _parse(_expand_xacro(text, path, xacro_arguments), path), path
    if xacro_arguments:
        raise RosRlError(f"'{path}' is a plain URDF file, so robot.xacro_args has no effect. Set that to ''.")
    return robot, path


def _parse(text: str, path: Path) -> ElementTree.Element:
    """Parse XML without namespaces, as ROS does. URDFs often have a prefix that they do not declare."""
    builder, parser = ElementTree.TreeBuilder(), expat.ParserCreate()
    parser.StartElementHandler, parser.EndElementHandler = builder.start, builder.end
    try:
        parser.Parse(text, True)
    except expat.ExpatError as error:
        raise RosRlError(f"'{path}' is not valid XML ({error}). Correct that line.") from None
    if (robot := builder.close()).tag != "robot":
        raise RosRlError(f"'{path}' holds a <{robot.tag}>, and no <robot>. Give the arm's URDF or xacro file.")
    return robot


def _expand_xacro(text: str, path: Path, arguments: str) -> str:
    import xacro
    from xacro import substitution_args

    def find(name: str) -> str:
        if not (package := find_package(name, path.parent)):
            raise RosRlError(f"the package '{name}' was not found; install it and source it")
        return str(package)

    try:
        mappings = parse_assignments(shlex.split(arguments), ":=")
        # xacro itself finds only installed packages, and needs ROS for that.
        with patch.object(substitution_args, "_eval_find", find), redirect_stderr(io.StringIO()):
            xacro.init_stacks(str(path))
            xacro.process_doc(document := xacro.parse(text), mappings=mappings)
    except Exception as error:  # An expression in the file can raise anything.
        reason = " ".join(str(error).split())
        raise RosRlError(f"xacro cannot expand '{path}' ({reason}). Check the file and robot.xacro_args.") from None
    return str(document.toxml())
