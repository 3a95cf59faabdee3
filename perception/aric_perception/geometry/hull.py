"""The visual hull: all that no view shows to be background."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch.nn import functional

from aric_jax.formats.capture import focus
from aric_jax.formats.errors import InputError
from aric_perception.devices import array, tensor
from aric_perception.geometry.crops import Crops, Silhouette
from aric_perception.geometry.volume import Volume
from aric_perception.views import View

FINE_NODES, FINEST = 1.6e6, 0.0007

_COARSE_NODES = 1.2e5
_SEEN_SHARE = 0.3  # of the views, whose masks must hold a point
_MOST_SHORTFALL = 0.003
_LEAST_BITE = 0.04
_CORNERS = np.indices((2, 2, 2)).reshape(3, -1).T


def box_corners(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    return low + _CORNERS * (high - low)


def rough_box(views: Sequence[View], masks: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Returns the corners of a box that holds an object with room to spare."""
    seen = [(view, np.argwhere(mask[::2, ::2])[:, ::-1] * 2) for view, mask in zip(views, masks, strict=True)]
    seen = [(view, pixels) for view, pixels in seen if len(pixels)]
    axes = np.zeros((len(seen), 4, 4))
    for axis, (view, pixels) in zip(axes, seen, strict=True):
        ray = view.rays(pixels.mean(axis=0))
        axis[:3, 2], axis[:3, 3] = ray / np.linalg.norm(ray), view.eye
    centre = focus(axes)
    reaches = [
        np.linalg.norm(pixels - view.project(centre), axis=1).max() * view.in_camera(centre)[2] / view.lens.fl_x
        for view, pixels in seen
    ]
    radius = 1.25 * np.percentile(reaches, 85) + 0.005
    return centre - radius, centre + radius


class Doubt(NamedTuple):
    """How far masks are believed: up to `views` of them may cut at most `depth` into what the others agree on."""

    views: int
    depth: float


def distance(crops: Crops, points: torch.Tensor, doubt: Doubt) -> torch.Tensor:
    """Returns how far outside the hull points lie."""
    images, parts = torch.stack([crops.to_background, crops.to_mask], dim=1), []
    for batch in crops.batches(points):
        pixels, depth = crops.sample(images, batch)
        outside = pixels[:, 0] * depth / crops.focal[:, :1]
        furthest = outside.topk(doubt.views + 1, dim=0).values
        outside = torch.minimum(furthest[0], furthest[-1] + doubt.depth)
        # Where no view is sure, as behind a neighbour, the hull would have no end.
        unseen = (pixels[:, 1] < 3).sum(dim=0) < _SEEN_SHARE * len(crops)
        parts.append(torch.where(unseen, outside.clamp_min(0.05), outside))
    return torch.cat(parts)


def coarse_hull(crops: Crops, low: np.ndarray, high: np.ndarray, doubt: Doubt, floor: float | None) -> Volume:
    volume = Volume.empty(low, high, _COARSE_NODES).updated(None, lambda points: distance(crops, points, doubt))
    volume = volume if floor is None else volume.above(floor)
    if not (volume.values < 0).any():
        raise InputError("no shape fits the masks under these poses. Do they show one object, which stood still?")
    return volume


def bounds(coarse: Volume) -> tuple[np.ndarray, np.ndarray]:
    inside = array(coarse.nodes(coarse.values < 0.6 * coarse.spacing))
    return inside.min(axis=0) - coarse.spacing, inside.max(axis=0) + coarse.spacing


def extremes(coarse: Volume) -> np.ndarray:
    """Returns points whose convex hull holds the object."""
    inside = array(coarse.nodes((coarse.values < coarse.spacing) & (coarse.values > -2 * coarse.spacing)))
    return inside[:: len(inside) // 4000 + 1]


def fine_hull(crops: Crops, coarse: Volume, doubt: Doubt) -> Volume:
    low, high = bounds(coarse)
    volume = Volume.empty(low - _MOST_SHORTFALL, high + _MOST_SHORTFALL, FINE_NODES, FINEST).updated(None, coarse.at)
    near = volume.values.abs() < 1.5 * coarse.spacing + _MOST_SHORTFALL
    volume = volume.updated(near, lambda points: distance(crops, points, doubt))
    return volume.with_values(volume.values - shortfall(crops, volume))


def shortfall(crops: Crops, hull: Volume) -> float:
    """Returns how far the rays along the masks' edges typically pass outside the hull.

    Each noisy mask cuts a little too deep somewhere, and no cut is undone, so their intersection is too small.
    """
    inside, gaps = hull.nodes(hull.values < 0)[::50], []
    for view in range(len(crops)):
        edge = (crops.to_mask[view].abs() < 0.3) & (crops.to_background[view] > -0.5)
        rays, own = crops.rays(view)[edge][::4], crops.to_mask[view][edge][::4]
        depths = inside @ crops.camera_from_world[view, 2, :3] + crops.camera_from_world[view, 2, 3]
        steps = torch.linspace(float(depths.min()), float(depths.max()), 128, device=rays.device)
        nearest, where = hull.at(crops.eyes[view] + steps[:, None, None] * rays).min(dim=0)
        gaps.append(nearest - own * steps[where] / crops.focal[view, 0])
    return float(torch.cat(gaps).nanmedian().nan_to_num().clamp(0, _MOST_SHORTFALL))


def shadow(view: View, points: np.ndarray, spacing: float) -> np.ndarray:
    """Returns the pixels that a solid of (n, 3) nodes covers."""
    mask = np.zeros((view.lens.h, view.lens.w), np.uint8)
    if not len(points):
        return mask > 0
    columns, rows = view.project(points).round().astype(int).T
    inside = (columns >= 0) & (columns < view.lens.w) & (rows >= 0) & (rows < view.lens.h)
    mask[rows[inside], columns[inside]] = 1
    side = int(np.ceil(spacing * view.lens.fl_x / max(view.in_camera(points.mean(axis=0))[2], 0.02))) | 1
    return (
        cv2.morphologyEx(cv2.dilate(mask, np.ones((side, side), np.uint8)), cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8))
        > 0
    )


def forgive(views: Sequence[View], silhouettes: Sequence[Silhouette], tolerant: Volume) -> list[Silhouette]:
    """Marks as unknown what a mask lacks of the hull on which the other views agree: it was hidden, or lost."""
    core, bites = array(tolerant.nodes(tolerant.values < -0.3 * tolerant.spacing)), []
    for view, (mask, unknown) in zip(views, silhouettes, strict=True):
        expected = shadow(view, core, tolerant.spacing)
        size = max(int(0.07 * np.sqrt(expected.sum())) | 1, 5)
        disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (size, size))
        bite = cv2.morphologyEx((expected & ~mask & ~unknown).view(np.uint8), cv2.MORPH_OPEN, disc)
        bites.append((bite.sum() / (expected.sum() + 1), cv2.dilate(bite, disc, iterations=2) > 0))
    # Every view lacks a little of a hull that is too large.
    usual = 3 * np.median([share for share, _ in bites]) + _LEAST_BITE
    return [
        Silhouette(mask, unknown | (bite & ~mask)) if share > usual else Silhouette(mask, unknown)
        for (mask, unknown), (share, bite) in zip(silhouettes, bites, strict=True)
    ]


def lowest_outline(crops: Crops, hull: Volume) -> float:
    """Returns the greatest height at which the hull can be cut off, and still fill the masks.

    Beneath an object, views from above leave a cone that adds nothing to any silhouette.
    """
    points, small = hull.nodes((hull.values < 0) & (hull.values > -3 * hull.spacing)), crops.halved()
    tops = []
    for view in range(len(small)):
        x, y, z = small.projections[view] @ functional.pad(points, (0, 1), value=1).T
        column, row = (
            ((each / z + 1) * (small.side - 1) / 2).round().long().clamp(0, small.side - 1) for each in (x, y)
        )
        top = tensor(-np.inf).repeat(small.side**2).scatter_reduce(0, row * small.side + column, points[:, 2], "amax")
        tops.append(top[(small.to_mask[view].ravel() < -0.5) & top.isfinite()])
    return float(torch.quantile(torch.cat(tops), 0.002)) - 2 * hull.spacing
