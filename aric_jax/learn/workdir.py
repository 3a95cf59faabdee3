"""A run's folder: what it was started with, and who may write to it."""

import contextlib
import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock
import yaml

from aric_jax.formats.asset import Asset
from aric_jax.formats.cell import Cell
from aric_jax.formats.errors import InputError
from aric_jax.formats.files import write_text
from aric_jax.formats.schema import read_document, to_yaml
from aric_jax.learn import bundle
from aric_jax.learn.checkpoints import Checkpoints
from aric_jax.learn.config import RunConfig

MARKER = "config.yaml"

_LOCK = ".aric-lock"


@contextlib.contextmanager
def claim(folder: Path, config: RunConfig, cell: Cell, assets: list[Asset]) -> Iterator[None]:
    """Locks a workdir for one process, and either sets it up or checks that it holds this same run."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"--workdir={folder} is a file.")
    is_run = (folder / _LOCK).exists() or (folder / "checkpoints").is_dir()
    if not is_run and any(path.suffix not in (".log", ".out", ".err") for path in folder.glob("*")):
        raise InputError(f"--workdir={folder} holds other files. Choose a new or empty folder.")
    (folder / "checkpoints").mkdir(parents=True, exist_ok=True)
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(filelock.FileLock(folder / _LOCK, blocking=False))
        except filelock.Timeout:
            raise InputError(f"--workdir={folder} is in use by another training process.") from None
        if (folder / MARKER).exists():
            _check_same_run(folder, config, cell, assets)
        else:
            bundle.copy_assets(assets, folder)
            write_text(folder / "cell.yaml", to_yaml(cell))
        write_text(folder / MARKER, to_yaml(config))
        yield


def _stored_run(folder: Path) -> tuple[RunConfig, Cell, list[Asset]]:
    assets = bundle.copied_assets(folder, len(list((folder / "objects").glob("*/asset.json"))))
    return read_document(RunConfig, folder / MARKER), read_document(Cell, folder / "cell.yaml"), assets


def _describe(config: RunConfig, cell: Cell, assets: list[Asset]) -> dict[str, Any]:
    def shape(asset: Asset) -> str:
        return hashlib.sha256((asset.path / "visual.obj").read_bytes()).hexdigest()[:8]

    objects = [
        f"{a.properties.name}: shape {shape(a)}, {a.properties.mass:g} kg, friction {a.properties.friction:g}"
        for a in assets
    ]
    settings = yaml.safe_load(to_yaml(config))
    del settings["training"]["steps"]
    return {"config": settings, "cell": cell.model_dump(mode="json"), "objects": objects}


def _differences(old: Any, new: Any, name: str) -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from _differences(old.get(key), new.get(key), f"{name}.{key}".lstrip("."))
    elif old != new:
        yield f"{name} was {str(old)[:200]}, and is now {str(new)[:200]}"


def _check_same_run(folder: Path, config: RunConfig, cell: Cell, assets: list[Asset]) -> None:
    if changes := list(_differences(_describe(*_stored_run(folder)), _describe(config, cell, assets), "")):
        raise InputError(
            f"--workdir={folder} holds a run with a different config: {'; '.join(changes[:5])}. "
            "Repeat its settings to resume it, or choose a new workdir."
        )


def read_policy(folder: Path) -> bundle.Bundle:
    """Returns the best policy of a workdir, which may still be training, or the policy of a bundle."""
    if (folder / bundle.MARKER).is_file():
        return bundle.read_bundle(folder)
    if not (folder / MARKER).is_file():
        raise InputError(f"{folder} is neither a workdir of `aric train` nor a bundle of `aric export`.")
    config, cell, assets = _stored_run(folder)
    restored = Checkpoints(folder / "checkpoints").restore(policy=bundle.blank_actor(config, cell))
    if restored is None:
        raise InputError(f"{folder} has no checkpoint yet. Run `aric train` on it for longer.")
    items, progress = restored
    steps, success = (best.env_steps, best.success_rate) if (best := progress.best) else (progress.env_steps, None)
    return bundle.Bundle(config, cell, assets, items["policy"], steps, success)
