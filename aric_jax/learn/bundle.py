"""The policy bundle: a folder that holds all that is needed to run and to evaluate a policy."""

import dataclasses
import functools
from pathlib import Path
from typing import Literal

import jax
import numpy as np
from flax import traverse_util

from aric_jax.formats.arrays import read_arrays
from aric_jax.formats.asset import copy_asset, load_asset
from aric_jax.formats.cell import Cell
from aric_jax.formats.errors import InputError
from aric_jax.formats.schema import Count, Section, Vector3, read_document, to_json
from aric_jax.learn.config import RunConfig
from aric_jax.learn.head import Head, Params
from aric_jax.tasks.batch import zeros
from aric_jax.tasks.env import Setup
from aric_jax.tasks.pushing import Observation, Pushing, no_push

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
    setup: Setup
    actor: Params
    env_steps: int
    validation_success: float | None

    @functools.cached_property
    def pushing(self) -> Pushing:
        return self.config.pushing(self.setup.cell, self.setup.tool)

    @functools.cached_property
    def head(self) -> Head:
        return self.config.make_head(self.pushing)


def blank_actor(config: RunConfig, setup: Setup) -> Params:
    pushing = config.pushing(setup.cell, setup.tool)
    head = config.make_head(pushing)

    def init() -> Params:
        observation = Observation(jax.numpy.zeros(pushing.image_shape, np.uint8), jax.numpy.zeros(2), no_push())
        return head.init(jax.random.key(0), head.perceive(observation, None))

    return zeros(jax.eval_shape(init))


def copy_assets(setup: Setup, folder: Path) -> None:
    places = {folder / "objects" / str(index): asset for index, asset in enumerate(setup.assets)}
    for place, asset in (places | ({folder / "tool": setup.tool} if setup.tool else {})).items():
        copy_asset(asset, place)


def copied_setup(folder: Path, config: RunConfig, cell: Cell, objects: int) -> Setup:
    assets = [load_asset(folder / "objects" / str(index)) for index in range(objects)]
    return Setup(cell, assets, load_asset(folder / "tool") if config.task.grip() else None)


def write_bundle(bundle: Bundle, folder: Path) -> None:
    pushing = bundle.pushing
    manifest = Manifest(
        contract=Contract(
            image_shape=pushing.image_shape, image_side=pushing.view.side, action_bounds=pushing.bounds.tolist()
        ),
        config=bundle.config,
        cell=bundle.setup.cell,
        objects=len(bundle.setup.assets),
        env_steps=bundle.env_steps,
        validation_success=bundle.validation_success,
    )
    (folder / MARKER).write_text(to_json(manifest), encoding="utf-8")
    write_weights(folder, bundle.actor)
    copy_assets(bundle.setup, folder)


def write_weights(folder: Path, weights: Params) -> None:
    np.savez(folder / "weights.npz", **traverse_util.flatten_dict(jax.device_get(weights), sep="/"))


def read_bundle(folder: Path) -> Bundle:
    manifest = read_document(Manifest, folder / MARKER)
    setup = copied_setup(folder, manifest.config, manifest.cell, manifest.objects)
    actor = read_weights(folder, blank_actor(manifest.config, setup))
    return Bundle(manifest.config, setup, actor, manifest.env_steps, manifest.validation_success)


def read_weights(folder: Path, blank: Params) -> Params:
    expected = traverse_util.flatten_dict(blank, sep="/")
    weights = read_arrays(folder / "weights.npz", expected)
    for name, array in weights.items():
        if array.shape != expected[name].shape or not np.isfinite(array).all():
            raise InputError(
                f"{folder / 'weights.npz'}: '{name}' does not fit the network in {MARKER}, or is not finite."
            )
    return traverse_util.unflatten_dict(weights, sep="/")
