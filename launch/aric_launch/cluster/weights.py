"""`aric fetch`: fills Hugging Face's cache with the models that aric loads by name."""

import ast
import importlib.resources
import logging
from collections.abc import Sequence
from pathlib import Path

import huggingface_hub

from aric_jax.formats.errors import InputError
from aric_jax.reward import dino

# Repositories also hold the same weights for other libraries.
_FILES = ["*.safetensors", "*.json", "*.txt", "*.jinja", "*.model"]

_log = logging.getLogger(__name__)


def _perception_models() -> list[str]:
    """Reads the names from their module, which cannot be imported without torch."""
    tree = ast.parse((importlib.resources.files("aric_perception") / "models.py").read_bytes())
    values = {ast.unparse(line.targets[0]): line.value for line in tree.body if isinstance(line, ast.Assign)}
    return [ast.literal_eval(values[name]) for name in ("SAM", "DINO")]


def fetch(vlm: bool = False, models: Sequence[str] = ()) -> dict[str, Path]:
    """Downloads what is not yet cached, and returns each model's folder.

    Args:
        vlm: whether to take the small VLM, besides SAM 2 and DINOv2.
        models: further names on Hugging Face.
    """
    names = [*_perception_models(), dino.NAME, *models]
    if vlm:
        from aric_benchmarks.rewards import SMALL_VLM  # slow to load

        names.append(SMALL_VLM)
    return {name: _download(name) for name in dict.fromkeys(names)}


def _download(name: str) -> Path:
    _log.info("Fetching %s", name)
    try:
        folder = Path(huggingface_hub.snapshot_download(name, allow_patterns=_FILES, ignore_patterns=["*/*"]))
    except (OSError, ValueError) as error:
        raise InputError(f"the model {name} cannot be fetched. {str(error).strip().splitlines()[0]}") from None
    # Without a network, whatever part of a model is cached comes back as if it were the whole.
    if not any(folder.glob("*.safetensors")):
        raise InputError(f"the model {name} has no safetensors weights in {folder}. Is there a network?")
    return folder
