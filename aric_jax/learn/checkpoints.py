"""Orbax checkpoints. Each is written in the background under a scratch name, and renamed when it is whole."""

import contextlib
import functools
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Generic, Literal, TypeVar, cast

import jax
import numpy as np

from aric_jax.formats.errors import InputError
from aric_jax.formats.schema import Section, validate
from aric_jax.learn import buckets
from aric_jax.learn.head import Params

_log = logging.getLogger(__name__)


class Validation(Section):
    env_steps: int
    seconds: float
    success_rate: float
    mean_pushes: float

    @property
    def merit(self) -> float:
        """Among policies that nearly always succeed, the count of pushes is the less noisy guide."""
        return self.success_rate - 0.02 * self.mean_pushes


class Progress(Section):
    format_version: Literal[1] = 1
    env_steps: int = 0
    updates: int = 0
    diverged: int = 0
    seconds: float = 0.0
    """Wall time over all invocations."""
    validations: tuple[Validation, ...] = ()
    curves: tuple[dict[str, float], ...] = ()

    @property
    def best(self) -> Validation | None:
        return max(self.validations, key=lambda validation: validation.merit, default=None)


P = TypeVar("P", bound=Section)


class Checkpoints(contextlib.AbstractContextManager["Checkpoints[P]"], Generic[P]):
    """Holds `learning` (agent and replay), `policy` (the best actor so far) and `progress`, in numbered folders."""

    def __init__(self, folder: Path, kind: type[P]):
        self._kind, self._folder = kind, folder
        if buckets.is_copy(folder.parent):
            from etils import epath

            self._folder = cast(Path, epath.Path(buckets.origin(folder)))

    @functools.cached_property
    def _manager(self) -> Any:
        import orbax.checkpoint as ocp  # slow to load, and a new run needs it only at its first save

        options = ocp.CheckpointManagerOptions(max_to_keep=2, cleanup_tmp_directories=True)
        return ocp.CheckpointManager(self._folder, options=options)

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        # A save waits for every host, and an error may mean that one has gone.
        if "_manager" in vars(self) and not (error and jax.process_count() > 1):
            with self._writing():
                self._manager.close()

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except ValueError as error:  # as TensorStore reports a full disk
            cause = str(error).rpartition(": ")[2]
            raise OSError(f"{self._folder}: a checkpoint cannot be written ({cause}). Earlier ones are kept.") from None

    def save(self, learning: Any, policy: Params, progress: P) -> None:
        """All hosts call it. Each writes its own shares, and any number of devices can read the result."""
        import orbax.checkpoint as ocp

        items = ocp.args.Composite(
            learning=ocp.args.StandardSave(_named(learning)),
            policy=ocp.args.StandardSave(_named(policy)),
            progress=ocp.args.JsonSave(progress.model_dump(mode="json")),
        )
        with self._writing():
            self._manager.wait_until_finished()
            self._manager.save((self._manager.latest_step() or 0) + 1, args=items)

    def restore(self, **templates: Any) -> tuple[dict[str, Any], P] | None:
        """Reads the named items of the newest checkpoint that is whole. Returns None if there has never been one."""
        steps = self._numbers()
        for step in steps:
            try:
                return self._read(self._folder / str(step), templates)
            except InputError:
                raise
            except Exception as error:  # Orbax and TensorStore raise many kinds
                _log.warning("Checkpoint %d cannot be read: %s", step, str(error)[:200])
        if steps:
            raise InputError(f"{self._folder}: every checkpoint is damaged.")
        return None

    def _numbers(self) -> list[int]:
        if not any(self._folder.glob("*")):
            return []
        import orbax.checkpoint as ocp

        return sorted(ocp.utils.checkpoint_steps(self._folder), reverse=True)

    def _read(self, folder: Path, templates: dict[str, Any]) -> tuple[dict[str, Any], P]:
        import orbax.checkpoint as ocp

        wanted = {name: ocp.args.StandardRestore(_named(template)) for name, template in templates.items()}
        with ocp.Checkpointer(ocp.CompositeCheckpointHandler()) as reader:
            items = reader.restore(folder, ocp.args.Composite(progress=ocp.args.JsonRestore(), **wanted))
        trees = {
            name: jax.tree.unflatten(jax.tree.structure(template), [items[name][key] for key in _paths(template)])
            for name, template in templates.items()
        }
        return trees, validate(self._kind, items["progress"], folder)


def _paths(tree: Any) -> list[str]:
    return [jax.tree_util.keystr(path, simple=True, separator="-") for path, _ in jax.tree.leaves_with_path(tree)]


def _named(tree: Any) -> dict[str, Any]:
    """Copies what this host has whole, so that training may reuse its buffers."""
    leaves = (
        leaf if not getattr(leaf, "is_fully_addressable", True) else np.array(leaf) for leaf in jax.tree.leaves(tree)
    )
    return dict(zip(_paths(tree), leaves, strict=True))
