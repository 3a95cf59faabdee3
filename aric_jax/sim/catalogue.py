"""The objects of a run, stacked into arrays so that one compiled program serves them all.

Everything here is in each object's body frame: its centre of mass and principal axes.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from aric_jax.formats.asset import Asset
from aric_jax.formats.textured_mesh import TexturedMesh
from aric_jax.sim import support

_ANGLES = np.arange(16) * np.pi / 8
DIRECTIONS = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)]).astype(np.float32)

_ROUND = 1.12
_SAME_POSE = np.cos(np.radians(10))


class Rest(NamedTuple):
    """One way for an object to lie at the start of an episode."""

    pose: np.ndarray  # (7,) over the origin
    base: np.ndarray  # (3, 3) for `support.pads`; zeros if it stands on its feet
    fitted: np.ndarray  # whether the asset's fit to real pushes is of this pose
    outline: np.ndarray  # (16, 2) its furthest point along each of `DIRECTIONS`, seen from above
    height: np.ndarray  # of its top


class Catalogue(NamedTuple):
    """The first axis runs over assets."""

    points: np.ndarray  # (assets, 3, points) on the surface; every leading subset is evenly spread
    rests: Rest  # (assets, poses, ...) padded by repeating
    rest_count: np.ndarray  # (assets,)

    def is_round(self) -> np.ndarray:
        """Marks the objects whose outline, as they lie lowest, cannot show how they have turned."""
        radii = np.linalg.norm(self.rests.outline[:, 0], axis=-1)
        reaches = (self.rests.outline[:, 0] * DIRECTIONS).sum(axis=-1)
        return radii.max(axis=1) < _ROUND * reaches.min(axis=1)


def body_visual(asset: Asset) -> TexturedMesh:
    transform = asset.collision.asset_from_body
    return asset.visual._replace(vertices=(asset.visual.vertices - transform[:3, 3]) @ transform[:3, :3])


def body_inertia(asset: Asset) -> np.ndarray:
    """Returns the principal moments for each kilogram."""
    axes = asset.collision.asset_from_body[:3, :3]
    return np.diag(axes.T @ np.array(asset.properties.inertia) @ axes) / asset.properties.mass


def level(down: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the shortest turn that takes a unit vector to -z, as a quaternion and as a matrix."""
    quaternion = np.array([1 - down[2], -down[1], down[0], 0]) if down[2] < 1 - 1e-9 else np.array([0.0, 1, 0, 0])
    quaternion /= np.linalg.norm(quaternion)
    cross = np.cross(np.eye(3), quaternion[1:])
    return quaternion, np.eye(3) + 2 * quaternion[0] * cross + 2 * cross @ cross


def make_rest(asset: Asset, down_in_asset: Sequence[float], on_pads: bool | None = None) -> Rest:
    """`on_pads` is by default whether the base is flat and wide, or has been fitted."""
    collision, fit = asset.collision, asset.properties.fit
    down = np.array(down_in_asset) @ collision.asset_from_body[:3, :3]
    fitted = fit is not None and np.dot(fit.down, down_in_asset) > _SAME_POSE
    base, flat = support.base_axes(collision.points, down)
    on_pads = (flat or fitted) if on_pads is None else on_pads
    height = base[0] @ down + support.PAD_RADIUS if on_pads else np.max(collision.feet @ [*down, 1])
    quaternion, rotation = level(down)
    points = collision.points @ rotation.T
    outline = points[np.argmax(points[:, :2] @ DIRECTIONS.T, axis=0), :2]
    return Rest(np.array([0, 0, height, *quaternion]), base * on_pads, np.array(fitted), outline, np.ptp(points[:, 2]))


def starting_rests(asset: Asset, on_pads: bool | None = None) -> list[Rest]:
    """Returns the resting poses that do not roll, or all of them for an object that always rolls."""
    poses = asset.properties.resting_poses
    return [make_rest(asset, pose.down, on_pads) for pose in [pose for pose in poses if not pose.rolls] or poses]


def _stack(rows: Sequence[np.ndarray]) -> np.ndarray:
    size = max(map(len, rows))
    return np.stack([row[np.arange(size) % len(row)] for row in rows]).astype(np.float32)


def make_catalogue(assets: Sequence[Asset], on_pads: bool | None = None) -> Catalogue:
    rests = [starting_rests(asset, on_pads) for asset in assets]
    fields = ([np.array([rest[index] for rest in own]) for own in rests] for index in range(len(Rest._fields)))
    return Catalogue(
        points=_stack([asset.collision.points for asset in assets]).swapaxes(1, 2),
        rests=Rest(*map(_stack, fields)),
        rest_count=np.array([len(own) for own in rests], np.int32),
    )
