"""A run's folder: what it was started with, and who may write to it."""

import contextlib
import hashlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import filelock

from aric_jax.formats.asset import Asset
from aric_jax.formats.cell import Cell
from aric_jax.formats.errors import InputError
from aric_jax.formats.files import write_text
from aric_jax.formats.schema import read_document, to_yaml
from aric_jax.learn import buckets, bundle
from aric_jax.learn.checkpoints import Checkpoints, Progress
from aric_jax.learn.config import RunConfig
from aric_jax.learn.devices import Devices
from aric_jax.tasks.env import Setup

MARKER, SKILL_MARKER = "config.yaml", "run.json"

_LOCK = ".aric-lock"
_SIGNS = ((_LOCK,), (MARKER, "cell.yaml", "checkpoints"), (SKILL_MARKER, "checkpoints"))


def _is_run(folder: Path) -> bool:
    """A copy of a workdir may lack its hidden file."""
    return any(all((folder / name).exists() for name in names) for names in _SIGNS)


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[None]:
    if folder.exists() and not folder.is_dir():
        raise InputError(f"--workdir={folder} is a file.")
    if not _is_run(folder) and any(path.suffix not in (".log", ".out", ".err") for path in folder.glob("*")):
        raise InputError(f"--workdir={buckets.origin(folder)} holds other files. Choose a new or empty folder.")
    folder.mkdir(parents=True, exist_ok=True)
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(filelock.FileLock(folder / _LOCK, blocking=False))
        except filelock.Timeout:
            raise InputError(f"--workdir={folder} is in use by another training process.") from None
        (folder / "checkpoints").mkdir(exist_ok=True)
        yield


@contextlib.contextmanager
def claimed(folder: Path, devices: Devices, prepare: Callable[[], None]) -> Iterator[None]:
    """The leading process locks a workdir and prepares it. The others wait for that, and again at the end."""
    with _locked(folder) if devices.leads else contextlib.nullcontext():
        if devices.leads:
            prepare()
            buckets.publish(folder)
        devices.anyone(False)
        if devices.anyone(not buckets.is_copy(folder) and not (folder / _LOCK).exists())[0]:
            raise InputError(f"--workdir={folder} must be a folder that all hosts share, or a gs:// address.")
        yield
        if devices.leads:
            buckets.publish(folder)
        devices.anyone(False)


def prepare(folder: Path, config: RunConfig, setup: Setup) -> None:
    """Either sets a workdir up, or checks that it holds this same run."""
    if (folder / SKILL_MARKER).exists():
        raise InputError(f"--workdir={buckets.origin(folder)} holds a run of a task of skills. Choose a new workdir.")
    if (folder / MARKER).exists():
        check_same(folder, _describe(*_stored_run(folder)), _describe(config, setup))
    else:
        bundle.copy_assets(setup, folder)
        write_text(folder / "cell.yaml", to_yaml(setup.cell))
    write_text(folder / MARKER, to_yaml(config))


def stored_config(folder: Path) -> RunConfig | None:
    return read_document(RunConfig, folder / MARKER) if (folder / MARKER).is_file() and _is_run(folder) else None


def _stored_run(folder: Path) -> tuple[RunConfig, Setup]:
    config, cell = read_document(RunConfig, folder / MARKER), read_document(Cell, folder / "cell.yaml")
    return config, bundle.copied_setup(folder, config, cell, len(list((folder / "objects").glob("*/asset.json"))))


def _describe(config: RunConfig, setup: Setup) -> dict[str, Any]:
    def summary(asset: Asset) -> dict[str, Any]:
        shape = hashlib.sha256((asset.path / "visual.obj").read_bytes()).hexdigest()[:8]
        return asset.properties.model_dump(include={"name", "mass", "friction", "fit"}) | {"shape": shape}

    settings = config.model_dump(mode="json")
    del settings["training"]["steps"]
    return {
        "config": settings,
        "cell": setup.cell.as_trained(),
        "objects": {"count": len(setup.assets)} | dict(enumerate(map(summary, setup.assets))),
        "tool": summary(setup.tool) if setup.tool else None,
    }


def _differences(old: Any, new: Any, name: str) -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from _differences(old.get(key), new.get(key), f"{name}.{key}".lstrip("."))
    elif old != new:
        yield f"{name} was {str(old)[:200]}, and is now {str(new)[:200]}"


def check_same(folder: Path, old: dict[str, Any], new: dict[str, Any]) -> None:
    if changes := list(_differences(old, new, "")):
        raise InputError(
            f"--workdir={buckets.origin(folder)} holds a run with a different config: {'; '.join(changes[:5])}. "
            "Repeat its settings to resume it, or choose a new workdir."
        )


def read_policy(folder: Path) -> bundle.Bundle:
    """Returns the best policy of a workdir, which may still be training, or the policy of a bundle."""
    if (folder / bundle.MARKER).is_file():
        return bundle.read_bundle(folder)
    if not (folder / MARKER).is_file():
        raise InputError(
            f"{buckets.origin(folder)} is neither a workdir of `aric train` nor a bundle of `aric export`."
        )
    config, setup = _stored_run(folder)
    restored = Checkpoints(folder / "checkpoints", Progress).restore(policy=bundle.blank_actor(config, setup))
    if restored is None:
        raise InputError(f"{buckets.origin(folder)} has no checkpoint yet. Run `aric train` on it for longer.")
    items, progress = restored
    steps, success = (best.env_steps, best.success_rate) if (best := progress.best) else (progress.env_steps, None)
    return bundle.Bundle(config, setup, items["policy"], steps, success)
