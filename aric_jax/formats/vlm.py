"""What aric needs of a vision-language model, wherever that runs."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np


class Reply(NamedTuple):
    text: str
    yes: float | None = None
    """The logit of "yes" less that of "no" for the first word, if the model tells."""


class Vlm(Protocol):
    name: str

    def ask(self, images: Sequence[np.ndarray], prompt: str, most_tokens: int) -> Reply:
        """Takes (height, width, 3) bytes. The answer is not sampled."""
