"""Finds what a task is about among the things on the table, and finds it again after a push."""

import functools
from collections.abc import Callable

import numpy as np

from aric_jax.formats import transforms
from aric_jax.formats.asset import Asset
from aric_jax.learn.bundle import Bundle
from aric_jax.tasks.scrubbing import Scrubbing
from aric_robot.deployment import tracking
from aric_robot.deployment.fit import tallest_object
from aric_robot.deployment.planar_pose import GOOD_FIT, Model
from aric_robot.deployment.views import Look
from aric_robot.sight import Sight

_TALLER_THAN_BLOCKS = 0.015
_OVER_THE_EDGE = 0.03


def recognised(sight: Sight, target: np.ndarray, asset: Asset, model: Model) -> Look:
    matches = model.matches(sight, target) if target.any() else []
    return Look(sight, target, asset, matches if matches and matches[0].misfit < GOOD_FIT else [])


class Finder:
    def __init__(self, bundle: Bundle):
        self._assets, self._sweeps = bundle.setup.assets, isinstance(bundle.config.task, Scrubbing)
        self._reach = np.divide(bundle.setup.cell.workspace.size, 2) + _OVER_THE_EDGE
        self._tallest, self._models = tallest_object(bundle), dict[int, Model]()

    def pick(self, sight: Sight, name: str | None, click: Callable[[], np.ndarray]) -> Look | None:
        """Picks the object that is named, or the only one, or the one that is clicked. None means there is none."""
        if self._sweeps:
            return Look(sight, blocks) if (blocks := self._blocks(sight)).any() else None
        blobs = tracking.blobs(sight, sight.mask)
        blobs = [blob for blob in blobs if np.all(np.abs(sight.points(blob)[:, :2]) < self._reach, axis=1).any()]
        named = [asset for asset in self._assets if asset.properties.name == name]
        if len(blobs) > 1 and not named:
            blobs = [tracking.nearest_blob(blobs, click())]
        looks = [self._recognise(sight, blob, asset) for blob in blobs for asset in named or self._likely(sight, blob)]
        if known := [look for look in looks if look.matches]:
            return min(known, key=lambda look: look.matches[0].misfit)
        return Look(sight, blobs[0]) if blobs and not named else None

    def follow(self, before: Look, sight: Sight, travel: np.ndarray) -> Look:
        if self._sweeps:
            return Look(sight, self._blocks(sight))
        return self._recognise(sight, tracking.follow(before.sight, before.target, sight, travel), before.asset)

    def _recognise(self, sight: Sight, target: np.ndarray, asset: Asset | None) -> Look:
        if asset is None:
            return Look(sight, target)
        if id(asset) not in self._models:
            self._models[id(asset)] = Model.resting(asset)
        return recognised(sight, target, asset, self._models[id(asset)])

    def _blocks(self, sight: Sight) -> np.ndarray:
        blobs = tracking.blobs(sight, sight.mask)
        low = (
            blob for blob in blobs if np.percentile(sight.points(blob)[:, 2], 50) < self._tallest + _TALLER_THAN_BLOCKS
        )
        return functools.reduce(np.logical_or, low, np.zeros_like(sight.mask))

    def _likely(self, sight: Sight, blob: np.ndarray) -> list[Asset]:
        """Returns the few assets that, in one of their resting poses, are nearest in height and width."""
        surface = tracking.top_surface(sight, blob)
        height, reach = surface[:, 2].max(), np.linalg.norm(surface[:, :2] - surface[:, :2].mean(axis=0), axis=1).max()

        def difference(asset: Asset) -> float:
            points = transforms.apply(asset.collision.asset_from_body, asset.collision.points[:256])
            points -= asset.properties.centre_of_mass
            along = points @ np.array([pose.down for pose in asset.properties.resting_poses]).T
            across = np.sqrt(((points**2).sum(axis=1)[:, None] - along**2).max(axis=0))
            return float((sight.has_depth * np.abs(np.ptp(along, axis=0) - height) + np.abs(across - reach) / 2).min())

        return sorted(self._assets, key=difference)[:4]
