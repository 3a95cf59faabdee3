"""Settles many rough alignments at once by point-to-plane ICP."""

import numpy as np
import torch
from scipy import ndimage, spatial

from aric_jax.formats import transforms
from aric_perception.clouds import Cloud
from aric_perception.devices import array, tensor

_CELLS = 1.2e6
_PARALLEL = 0.75  # the least cosine between the normals of two points that are taken to be the same


class Nearest:
    """A grid of each cell's nearest point, so that a search is one look-up."""

    def __init__(self, cloud: Cloud, margin: float):
        low, high = cloud.points.min(axis=0) - margin, cloud.points.max(axis=0) + margin
        self._cell = float(np.prod(high - low) / _CELLS) ** (1 / 3)
        owner = np.full(((high - low) / self._cell).astype(int) + 1, -1, np.int32)
        owner[*((cloud.points - low) / self._cell).astype(int).T] = np.arange(len(cloud.points))
        nearest = owner[
            *np.asarray(ndimage.distance_transform_edt(owner < 0, return_distances=False, return_indices=True))
        ]
        self._low, self._last, self._owner = tensor(low), tensor(owner.shape) - 1, tensor(nearest.ravel(), torch.int32)
        self._strides, self._rows = tensor(owner.strides) / owner.itemsize, tensor(np.hstack(cloud[:2]))

    def __call__(self, points: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Returns the nearest points and their normals."""
        cells = torch.minimum(((points - self._low) / self._cell).floor_().clamp_min_(0), self._last) @ self._strides
        rows = self._rows.index_select(0, self._owner.index_select(0, cells.int().ravel())).view(*cells.shape, 6)
        return rows[..., :3], rows[..., 3:]


def _motion(step: np.ndarray) -> np.ndarray:
    """Takes (..., 7): a shift, a turn and the logarithm of a scale, about the origin."""
    motion = transforms.from_vector(step[..., :6])
    motion[..., :3, :3] *= np.exp(step[..., 6, None, None])
    return motion


def settle_all(
    poses: np.ndarray, source: Cloud, target: Nearest, widths: list[float], scales: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Takes a step for each width, within which points pair up. Returns the poses, and the share that then fits.

    Both clouds must lie near the origin, with a radius of about one.
    """
    points, normals = tensor(source.points), tensor(source.normals)
    damping = np.diag([0.05] * 6 + [0.5 if scales else 1e9])
    for width in widths:
        matrices = tensor(poses[:, :3].swapaxes(1, 2))
        moved = points @ matrices[:, :3] + matrices[:, 3:]
        near, facing = target(moved)
        offset = near - moved
        gap, size = (offset * facing).sum(dim=2), matrices[:, 0].norm(dim=1, keepdim=True)
        paired = (offset.square().sum(dim=2) < (2 * width) ** 2 + 0.03**2) & (
            ((normals @ matrices[:, :3]) * facing).sum(dim=2) > _PARALLEL * size
        )
        weight = paired / (1 + (gap / (width / 2)) ** 2) ** 2
        slopes = torch.cat(
            [facing, torch.linalg.cross(moved, facing), (moved * facing).sum(dim=2, keepdim=True), gap[..., None]],
            dim=2,
        )
        system = array((slopes * weight[..., None]).transpose(1, 2) @ slopes).astype(float)
        poses = _motion(np.linalg.solve(system[:, :7, :7] + damping, system[:, :7, 7:])[..., 0].clip(-0.3, 0.3)) @ poses
    return poses, array(weight.mean(dim=1))


def settle(
    pose: np.ndarray,
    source: Cloud,
    target: Cloud,
    tree: spatial.KDTree,
    widths: list[float],
    reach: float,
    scales: bool,
) -> np.ndarray:
    """Does the same for one pose, with exact neighbours. `reach` is the spacing of the target's points, or more."""
    for width in widths:
        moved = source.moved(pose)
        distance, index = map(np.asarray, tree.query(moved.points, distance_upper_bound=reach + 2 * width))
        moved, near = moved.only(np.isfinite(distance)), target.only(index[np.isfinite(distance)])
        facing = (near.normals + moved.normals) / 2
        gap = ((near.points - moved.points) * facing).sum(axis=1)
        weight = ((near.normals * moved.normals).sum(axis=1) > _PARALLEL) / (1 + (gap / width) ** 2) ** 2
        slopes = np.column_stack([facing, np.cross(moved.points, facing), (moved.points * facing).sum(axis=1)])
        normal = (slopes.T * weight) @ slopes + np.diag([0.02] * 6 + [0.02 if scales else 1e12])
        pose = _motion(np.linalg.solve(normal, (slopes.T * weight) @ gap)) @ pose
    return pose
