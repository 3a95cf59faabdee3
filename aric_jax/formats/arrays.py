"""Named arrays in a pickle-free `.npz` file."""

import zipfile
import zlib
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from aric_jax.formats.errors import InputError


def read_arrays(path: Path, names: Iterable[str] | None = None) -> dict[str, np.ndarray]:
    try:
        with np.load(path, allow_pickle=False) as archive:
            return {name: archive[name] for name in (archive.files if names is None else names)}
    except (OSError, EOFError, KeyError, ValueError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path} is missing or damaged: {error}") from None
