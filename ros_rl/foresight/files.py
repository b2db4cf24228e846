"""Where the models are."""

from pathlib import Path

from ros_rl.core.errors import RosRlError

BUNDLED = Path(__file__).with_name("bundled")


def model_path(name: str, bundled: str, asked_by: str) -> Path:
    if not (path := BUNDLED / f"{bundled}.safetensors" if name == "bundled" else Path(name).expanduser()).exists():
        raise RosRlError(f"{asked_by} is '{name}', which does not exist. Give a path, or bundled.")
    return path
