"""Workdirs at gs:// addresses. Orbax writes checkpoints straight there; the small files go through a local copy."""

import functools
import importlib.util
import tempfile
from pathlib import Path
from typing import Any

from aric_jax.formats.errors import InputError
from aric_jax.formats.files import PathLike, absolute

CHECKPOINTS = "checkpoints"

_ADDRESSES: dict[Path, str] = {}


@functools.cache
def _scratch() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="aric-")


def _store() -> Any:
    import fsspec

    return fsspec.filesystem("gs")


def local(workdir: PathLike) -> Path:
    """Returns a workdir's folder. For a gs:// address, that is a fresh copy of all but its checkpoints."""
    address = str(workdir).rstrip("/")
    if "://" not in address:
        return absolute(workdir)
    if not address.startswith("gs://") or "/" not in address.removeprefix("gs://"):
        raise InputError(f"{address} must be a folder, or an address like gs://BUCKET/FOLDER.")
    if importlib.util.find_spec("gcsfs") is None:
        raise InputError(f'{address} needs an extra. In a clone of aric, run: pip install ".[cluster]"')
    folder, store, root = Path(tempfile.mkdtemp(dir=_scratch().name)), _store(), address.removeprefix("gs://")
    try:
        store.invalidate_cache()
        for name in store.find(address):
            path = absolute(folder / name.removeprefix(root).lstrip("/"))
            if folder in path.parents and not name.endswith("/") and not path.is_relative_to(folder / CHECKPOINTS):
                path.parent.mkdir(parents=True, exist_ok=True)
                store.get_file(name, str(path))
    except Exception as error:  # gcsfs and google-auth raise many kinds
        raise InputError(f"{address} cannot be read: {str(error)[:300]}") from None
    _ADDRESSES[folder] = address
    return folder


def is_copy(folder: Path) -> bool:
    return folder in _ADDRESSES


def origin(path: Path) -> Path | str:
    """Returns what the user calls a workdir, or a file or folder directly in one."""
    return _ADDRESSES.get(path) or (f"{_ADDRESSES[path.parent]}/{path.name}" if is_copy(path.parent) else path)


def publish(folder: Path, pattern: str = "**/*") -> None:
    """Sends the files of a copy back. A folder on a disk needs nothing."""
    for path in folder.glob(pattern) if is_copy(folder) else ():
        if path.is_file():
            try:
                _store().put_file(str(path), f"{origin(folder)}/{path.relative_to(folder).as_posix()}")
            except Exception as error:
                raise InputError(f"{origin(folder)} cannot be written: {str(error)[:300]}") from None
