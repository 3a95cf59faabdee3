"""What of a surface's colour stays the same when it turns under a lamp: its hue, and its local contrast."""

from typing import TypeVar

import numpy as np
import torch
from scipy import spatial

from aric_perception.clouds import Cloud

_NOISE = 0.012  # tones that vary less than this say nothing
_NEIGHBOURS, _SURROUNDINGS = 9, 60
_HUES = np.array([[1, -1, 0], [1, 1, -2]]) / np.sqrt([[2], [6]])

_Numbers = TypeVar("_Numbers", float, torch.Tensor)


def toned(cloud: Cloud) -> Cloud:
    """Returns an evenly spread cloud with tones in place of its colours."""
    logs = np.log(cloud.colours + 0.05)
    near = np.asarray(spatial.KDTree(cloud.points).query(cloud.points, _SURROUNDINGS)[1])
    brightness = logs.mean(axis=1)
    alike = (cloud.normals[near] * cloud.normals[:, None]).sum(axis=2).clip(0) ** 8 + 1e-9
    # Shading follows the normal, so a point is compared with those around it that face the same way.
    contrast = brightness - (brightness[near] * alike).sum(axis=1) / alike.sum(axis=1)
    return cloud._replace(colours=np.column_stack([logs @ _HUES.T, contrast]))


def slopes(cloud: Cloud) -> np.ndarray:
    """Returns the (n, 3, 3) gradient of each tone along the surface."""
    near = np.asarray(spatial.KDTree(cloud.points).query(cloud.points, _NEIGHBOURS)[1])
    offsets = cloud.points[near] - cloud.points[:, None]
    offsets -= cloud.normals[:, None] * (offsets * cloud.normals[:, None]).sum(axis=2, keepdims=True)
    moments = offsets.swapaxes(1, 2) @ offsets
    moments += (0.02 * np.trace(moments, axis1=1, axis2=2) + 1e-18)[:, None, None] * np.eye(3)
    return np.linalg.solve(moments, offsets.swapaxes(1, 2) @ (cloud.colours[near] - cloud.colours[:, None])).swapaxes(
        1, 2
    )


def at(cloud: Cloud, points: np.ndarray) -> np.ndarray:
    """Interpolates a cloud's tones."""
    distance, near = map(np.asarray, spatial.KDTree(cloud.points).query(points, 3))
    weight = 1 / (distance + 1e-9) ** 2
    return np.einsum("nk,nkc->nc", weight / weight.sum(axis=1, keepdims=True), cloud.colours[near])


def likeness(ours: torch.Tensor, theirs: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    """Returns the weighted correlation of (..., n, 3) tones. Where both are plain, it is zero.

    Hue and contrast count alike, so that a few large patches of colour do not drown the print on them.
    """
    share = (weight / (weight.sum(dim=-1, keepdim=True) + 1e-9))[..., None]
    a, b = (each - (each * share).sum(dim=-2, keepdim=True) for each in (ours, theirs))
    parts = ours.new_tensor([[1, 0], [1, 0], [0, 1]])
    products, first, second = ((x * y * share).sum(dim=-2) @ parts for x, y in ((a, b), (a, a), (b, b)))
    return (products / ((first * second).sqrt() + _NOISE**2)).mean(dim=-1)


def trust(likeness: _Numbers) -> _Numbers:
    """Returns by how much a likeness multiplies an alignment's score."""
    return 20 ** (likeness - 1)
