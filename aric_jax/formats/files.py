"""Writes that either finish or leave nothing behind."""

import contextlib
import itertools
import os
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path

import platformdirs

from aric_jax.formats.errors import InputError

PathLike = str | os.PathLike[str]


def absolute(path: PathLike) -> Path:
    return Path(path).expanduser().resolve()


def new_folder(out: PathLike | None, stem: str) -> Path:
    """Returns `out`, which must be new or empty, or else the first unused `runs/STEM-N`."""
    unused = (path for number in itertools.count(1) if not (path := Path(f"runs/{stem}-{number}")).exists())
    folder = absolute(out or next(unused))
    if folder.is_file() or any(folder.glob("*")):
        raise InputError(f"--out={folder} is not empty. Choose a new folder.")
    return folder


def cache_folder() -> Path:
    """Holds what can be rebuilt: compiled programs and the built-in objects. `ARIC_CACHE` moves it."""
    return absolute(os.environ.get("ARIC_CACHE") or platformdirs.user_cache_path("aric"))


def _sibling(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.with_name(f".partial-{uuid.uuid4().hex[:8]}{path.suffix}")


@contextlib.contextmanager
def atomic_file(path: Path) -> Iterator[Path]:
    """Yields a scratch path with the same suffix, which replaces `path` if the block succeeds."""
    scratch = _sibling(path)
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic_file(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


@contextlib.contextmanager
def atomic_folder(path: Path) -> Iterator[Path]:
    """Yields a scratch folder, which replaces `path` if the block succeeds."""
    scratch, previous = _sibling(path), _sibling(path)
    scratch.mkdir()
    try:
        yield scratch
        if path.exists():
            path.rename(previous)
        scratch.rename(path)
        shutil.rmtree(previous, ignore_errors=True)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def check_replaceable(path: Path, marker: str, overwrite: bool) -> None:
    """Refuses a destination that holds anything, unless it is our own (it holds `marker`) and `overwrite` is set."""
    if path.exists() and not path.is_dir():
        raise InputError(f"{path} is a file; the output must be a folder.")
    if not path.exists() or not any(path.iterdir()):
        return
    if not (path / marker).is_file():
        raise InputError(f"{path} already holds other files. Choose a new or empty folder.")
    if not overwrite:
        raise InputError(f"{path} already exists. Choose another folder, or pass --overwrite to replace it.")
