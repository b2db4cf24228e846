"""Locating the model files of the frame predictor and the look-ahead planner."""

from pathlib import Path

from ros_rl.store.model_paths import resolve_model

BUNDLED = Path(__file__).with_name("bundled")


def model_path(name: str, bundled_stem: str, option: str) -> Path:
    """Return the path of a model.

    Args:
        name: `bundled`, or a path.
        bundled_stem: The name, without its suffix, of the file that `bundled` stands for.
        option: The setting or flag that gave the name, for the error if it does not exist.
    """
    return resolve_model(name, BUNDLED / f"{bundled_stem}.safetensors", option)
