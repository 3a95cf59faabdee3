"""Pretrained models, from Hugging Face by name or from a folder."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from aric_jax.formats.errors import InputError
from aric_perception.devices import device, tensor

SAM = "facebook/sam2.1-hiera-tiny"
DINO = "facebook/dinov2-small"

_MEAN, _DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def load(kind: str, name: str) -> Any:
    return fetch(kind, name).to(device()).eval()


def fetch(kind: str, name: str) -> Any:
    """`kind` names a class of `transformers`."""
    import transformers  # slow to load

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    for cached in (True, False):
        try:
            return getattr(transformers, kind).from_pretrained(name, local_files_only=cached)
        except (OSError, ValueError) as error:
            cause = str(error).splitlines()[0]
    raise InputError(f"the model {name} cannot be loaded. It is downloaded once, or may be a folder. {cause}")


def normalised(rgb: np.ndarray) -> torch.Tensor:
    """Takes (n, height, width, 3) bytes, and returns what models trained on ImageNet's statistics take."""
    return ((tensor(rgb) / 255 - tensor(_MEAN)) / tensor(_DEVIATION)).permute(0, 3, 1, 2)


@contextlib.contextmanager
def inference() -> Iterator[None]:
    """Uses bfloat16 where the hardware has it."""
    quick = torch.cuda.is_bf16_supported() if device().type == "cuda" else torch.cpu._is_avx512_bf16_supported()
    with torch.inference_mode(), torch.autocast(device().type, torch.bfloat16, enabled=quick):
        yield
