"""The objects of a run, stacked into arrays so that one compiled program serves them all.

Everything here is in each object's body frame: its centre of mass and principal axes.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from aric_jax.formats.asset import Asset
from aric_jax.formats.textured_mesh import TexturedMesh


class Catalogue(NamedTuple):
    """The first axis runs over assets."""

    inertia: np.ndarray  # (assets, 3) for each kilogram
    feet: np.ndarray  # (assets, 4, feet) centres and radii; padding has a radius of -1
    points: np.ndarray  # (assets, 3, points) on the surface; every leading subset is evenly spread
    rests: np.ndarray  # (assets, poses, 7) the poses in which an episode may start, padded by repeating
    rest_count: np.ndarray  # (assets,)


def body_visual(asset: Asset) -> TexturedMesh:
    transform = asset.collision.asset_from_body
    return asset.visual._replace(vertices=(asset.visual.vertices - transform[:3, 3]) @ transform[:3, :3])


def resting_poses(asset: Asset) -> np.ndarray:
    """Returns (poses, 7): the body at rest over the origin, in the order of `asset.json`."""
    poses = []
    for rest in asset.properties.resting_poses:
        x, y, z = np.array(rest.down) @ asset.collision.asset_from_body[:3, :3]
        # The shortest turn that takes (x, y, z) to -z.
        quaternion = np.array([1 - z, -y, x, 0]) if z < 1 - 1e-9 else np.array([0.0, 1, 0, 0])
        height = np.max(asset.collision.feet @ [x, y, z, 1])
        poses.append([0, 0, height, *quaternion / np.linalg.norm(quaternion)])
    return np.array(poses)


def starting_poses(asset: Asset) -> np.ndarray:
    """Returns the resting poses that do not roll, or all of them for an object that always rolls."""
    steady = np.array([not rest.rolls for rest in asset.properties.resting_poses])
    return resting_poses(asset)[steady if steady.any() else ~steady]


def standing_heights(asset: Asset) -> np.ndarray:
    """Returns how tall the object is in each pose in which an episode may start."""
    w, x, y, z = starting_poses(asset)[:, 3:].T
    up = np.stack([2 * (x * z - w * y), 2 * (y * z + w * x), 1 - 2 * (x * x + y * y)])
    return np.ptp(asset.collision.points @ up, axis=0)


def body_inertia(asset: Asset) -> np.ndarray:
    axes = asset.collision.asset_from_body[:3, :3]
    return np.diag(axes.T @ np.array(asset.properties.inertia) @ axes) / asset.properties.mass


def _stack(rows: Sequence[np.ndarray]) -> np.ndarray:
    size = max(map(len, rows))
    return np.stack([row[np.arange(size) % len(row)] for row in rows]).astype(np.float32)


def make_catalogue(assets: Sequence[Asset]) -> Catalogue:
    rests = [starting_poses(asset) for asset in assets]
    feet = [asset.collision.feet for asset in assets]
    most = max(8, *map(len, feet))
    return Catalogue(
        inertia=_stack([body_inertia(asset) for asset in assets]),
        feet=_stack([np.concatenate([f, np.tile([0, 0, 0, -1], (most - len(f), 1))]) for f in feet]).swapaxes(1, 2),
        points=_stack([asset.collision.points for asset in assets]).swapaxes(1, 2),
        rests=_stack(rests),
        rest_count=np.array([len(poses) for poses in rests], np.int32),
    )
