"""Where the models are."""

from pathlib import Path

from ros_rl.store.model_paths import resolve_model

BUNDLED = Path(__file__).with_name("bundled")


def model_path(name: str, bundled: str, asked_by: str) -> Path:
    """Return the file of the bundled model of that name, or the user's."""
    return resolve_model(name, BUNDLED / f"{bundled}.safetensors", asked_by)
