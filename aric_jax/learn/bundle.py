"""The policy bundle: a folder that holds all that is needed to run and to evaluate a policy."""

import dataclasses
import functools
import shutil
from pathlib import Path
from typing import Literal

import jax
import numpy as np
from flax import traverse_util

from aric_jax.formats.arrays import read_arrays
from aric_jax.formats.asset import Asset, load_asset
from aric_jax.formats.cell import Cell
from aric_jax.formats.errors import InputError
from aric_jax.formats.schema import Count, Section, Vector3, read_document, to_json
from aric_jax.learn.config import RunConfig
from aric_jax.learn.head import Head, Params
from aric_jax.tasks.batch import zeros
from aric_jax.tasks.pushing import Observation, no_push

MARKER = "bundle.json"


class Contract(Section):
    """What the policy takes and gives, for readers of the file. The config and the cell determine it."""

    frame: Literal["table"] = "table"
    image_shape: tuple[int, int, int]
    image_side: float
    action: Literal["push: x, y, theta"] = "push: x, y, theta"
    action_bounds: Vector3


class Manifest(Section):
    format_version: Literal[1] = 1
    network_version: Literal[1] = 1
    """Rises whenever a head's inputs or layers change their meaning."""
    contract: Contract
    config: RunConfig
    cell: Cell
    objects: Count
    env_steps: int
    validation_success: float | None


@dataclasses.dataclass(frozen=True)
class Bundle:
    """A trained policy in memory, whether it came from a bundle or from a workdir."""

    config: RunConfig
    cell: Cell
    assets: list[Asset]
    actor: Params
    env_steps: int
    validation_success: float | None

    @functools.cached_property
    def head(self) -> Head:
        return self.config.make_head(self.cell)


def blank_actor(config: RunConfig, cell: Cell) -> Params:
    head, size = config.make_head(cell), config.view.size

    def init() -> Params:
        observation = Observation(jax.numpy.zeros((size, size, 3), np.uint8), jax.numpy.zeros(2), no_push())
        return head.init(jax.random.key(0), head.perceive(observation, None))

    return zeros(jax.eval_shape(init))


def copy_assets(assets: list[Asset], folder: Path) -> None:
    """Copies what simulation needs, and nothing else that a user keeps in an asset folder."""
    for index, asset in enumerate(assets):
        (folder / "objects" / str(index)).mkdir(parents=True, exist_ok=True)
        for name in ("asset.json", "collision.npz", "model.xml", "texture.png", "visual.mtl", "visual.obj"):
            shutil.copyfile(asset.path / name, folder / "objects" / str(index) / name)


def copied_assets(folder: Path, count: int) -> list[Asset]:
    return [load_asset(folder / "objects" / str(index)) for index in range(count)]


def write_bundle(bundle: Bundle, folder: Path) -> None:
    pushing = bundle.config.pushing(bundle.cell)
    size = pushing.view.size
    manifest = Manifest(
        contract=Contract(
            image_shape=(size, size, 3), image_side=pushing.view.side, action_bounds=pushing.bounds.tolist()
        ),
        config=bundle.config,
        cell=bundle.cell,
        objects=len(bundle.assets),
        env_steps=bundle.env_steps,
        validation_success=bundle.validation_success,
    )
    (folder / MARKER).write_text(to_json(manifest), encoding="utf-8")
    np.savez(folder / "weights.npz", **traverse_util.flatten_dict(jax.device_get(bundle.actor), sep="/"))
    copy_assets(bundle.assets, folder)


def read_bundle(folder: Path) -> Bundle:
    manifest = read_document(Manifest, folder / MARKER)
    expected = traverse_util.flatten_dict(blank_actor(manifest.config, manifest.cell), sep="/")
    weights = read_arrays(folder / "weights.npz", expected)
    for name, array in weights.items():
        if array.shape != expected[name].shape or not np.isfinite(array).all():
            raise InputError(
                f"{folder / 'weights.npz'}: '{name}' does not fit the network in {MARKER}, or is not finite."
            )
    actor, assets = traverse_util.unflatten_dict(weights, sep="/"), copied_assets(folder, manifest.objects)
    return Bundle(manifest.config, manifest.cell, assets, actor, manifest.env_steps, manifest.validation_success)
