"""Where PyTorch computes."""

import functools

import numpy as np
import numpy.typing as npt
import torch


@functools.cache
def device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def tensor(values: npt.ArrayLike, dtype: torch.dtype = torch.float32) -> torch.Tensor:
    return torch.tensor(np.ascontiguousarray(values), dtype=dtype, device=device())


def array(values: torch.Tensor) -> np.ndarray:
    return values.detach().cpu().numpy()
