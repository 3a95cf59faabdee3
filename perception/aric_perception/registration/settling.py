"""Settles many rough alignments at once by point-to-plane ICP, and by their tones where the shape lets them slide."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy import ndimage, spatial

from aric_jax.formats import transforms
from aric_perception.clouds import Cloud
from aric_perception.devices import array, tensor
from aric_perception.registration import tones

_CELLS = 6e5
_PARALLEL = 0.75  # the least cosine between the normals of two points that are taken to be the same
_TONE_WEIGHT = 0.5


class Goal(NamedTuple):
    """A cloud to settle on."""

    find: Callable[[torch.Tensor], torch.Tensor]
    """Returns the index of the nearest point."""
    rows: torch.Tensor  # (n, 6) points and normals
    reach: float  # how far the nearest point may be from a place on the surface
    tones: torch.Tensor | None  # (n, 12) the tones and their slopes, if both clouds have colours


def _goal(find: Callable[[torch.Tensor], torch.Tensor], cloud: Cloud, reach: float, toned: bool) -> Goal:
    rows = tensor(np.hstack([cloud.colours, tones.slopes(cloud).reshape(-1, 9)])) if toned else None
    return Goal(find, tensor(np.hstack(cloud[:2])), reach, rows)


def rough_goal(cloud: Cloud, margin: float, toned: bool, cells: float = _CELLS) -> Goal:
    """Keeps each cell's nearest point in a grid, so that a search is one look-up."""
    low, high = cloud.points.min(axis=0) - margin, cloud.points.max(axis=0) + margin
    cell = float(np.prod(high - low) / cells) ** (1 / 3)
    owner = np.full(((high - low) / cell).astype(int) + 1, -1, np.int32)
    owner[*((cloud.points - low) / cell).astype(int).T] = np.arange(len(cloud.points))
    nearest = np.asarray(ndimage.distance_transform_edt(owner < 0, return_distances=False, return_indices=True))
    table, corner = tensor(owner[*nearest].ravel(), torch.int32), tensor(low)
    last, strides = tensor(owner.shape) - 1, tensor(owner.strides) / owner.itemsize

    def find(points: torch.Tensor) -> torch.Tensor:
        return table.index_select(
            0, (torch.minimum(((points - corner) / cell).floor_().clamp_min_(0), last) @ strides).int()
        )

    return _goal(find, cloud, 0.03, toned)


def exact_goal(cloud: Cloud, tree: spatial.KDTree, reach: float, toned: bool) -> Goal:
    def find(points: torch.Tensor) -> torch.Tensor:
        return tensor(np.asarray(tree.query(array(points), distance_upper_bound=reach + 0.04)[1]) % tree.n, torch.int32)

    return _goal(find, cloud, reach, toned)


def _motion(step: np.ndarray) -> np.ndarray:
    """Takes (..., 7): a shift, a turn and the logarithm of a scale, about the origin."""
    motion = transforms.from_vector(step[..., :6])
    motion[..., :3, :3] *= np.exp(step[..., 6, None, None])
    return motion


def _equations(points: torch.Tensor, slope: torch.Tensor, gap: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    """Returns the (poses, 8, 8) normal equations that close gaps, which shrink as points move along `slope`."""
    swell = (points * slope).sum(dim=2, keepdim=True)
    rows = torch.cat([slope, torch.linalg.cross(points, slope), swell, gap[..., None]], dim=2)
    return (rows * weight[..., None]).transpose(1, 2) @ rows


def settle(
    poses: np.ndarray, source: Cloud, goal: Goal, widths: Sequence[float], scales: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Takes a step for each width, within which points pair up. Returns the poses, and the share that then fits.

    Both clouds must lie near the origin, with a radius of about one. The source's colours are its tones.
    """
    points, normals, own = map(tensor, source)
    damping, spread = np.diag([0.05] * 6 + [0.2 if scales else 1e9]), float(own.std(dim=0).norm()) + 1e-9
    for step, width in enumerate(widths, start=1):
        matrices = tensor(poses[:, :3].swapaxes(1, 2))
        moved, size = points @ matrices[:, :3] + matrices[:, 3:], matrices[:, 0].norm(dim=1, keepdim=True)
        index = goal.find(moved.flatten(0, 1))
        near, facing = goal.rows.index_select(0, index).view(len(poses), -1, 6).split(3, dim=2)
        offset, turned = near - moved, normals @ matrices[:, :3] / size[..., None]
        paired = (offset.square().sum(dim=2) < (2 * width) ** 2 + goal.reach**2) & (
            (turned * facing).sum(dim=2) > _PARALLEL
        )
        facing = (facing + turned) / 2
        gap = (offset * facing).sum(dim=2)
        weight = paired / (1 + (gap / (width / 2)) ** 2) ** 2
        system, fit = _equations(moved, facing, gap, weight), weight
        if goal.tones is not None and step > 2:  # the first steps are too long for them
            theirs = goal.tones.index_select(0, index).view(len(poses), -1, 4, 3)
            misses = own - theirs[:, :, 0] + (theirs[:, :, 1:] * offset[:, :, None]).sum(dim=3)
            misfit = misses.square().sum(dim=2) / (0.5 * spread) ** 2
            share = weight * (_TONE_WEIGHT * width / spread) ** 2 / (1 + misfit)
            for tone in range(3):
                system += _equations(moved, theirs[:, :, 1 + tone], misses[..., tone], share)
            if step == len(widths):
                fit = weight * tones.trust(tones.likeness(own, own - misses, weight))[:, None]
        equations = array(system).astype(float)
        poses = (
            _motion(np.linalg.solve(equations[:, :7, :7] + damping, equations[:, :7, 7:])[..., 0].clip(-0.3, 0.3))
            @ poses
        )
    return poses, array(fit.mean(dim=1))
