"""Carves measured depths into the visual hull."""

import torch

from aric_perception.geometry.crops import Crops
from aric_perception.geometry.volume import Volume, blurred

THINNEST_WALL = 0.002

_AHEAD, _BEHIND = 2.0, 2.5  # voxels
_HULL_WEIGHT, _HULL_REACH = 4.0, 0.0035  # the hull counts as this many views, down to about this depth
_SURROUNDINGS, _BORROWED, _SOLID_BIAS = 2.0, 2.0, 0.3
_FAR_WALL_TRIES = 8
_NARROWEST_GROOVE = 0.012


def _short_of_far_walls(crops: Crops, depths: torch.Tensor, hull: Volume) -> torch.Tensor:
    """A depth that is a little too great, inside a cup, would pierce its wall. The silhouettes say where that ends."""
    wall, result = max(THINNEST_WALL, 1.8 * hull.spacing), depths.clone()
    back = torch.linspace(0, 2.5 * wall, _FAR_WALL_TRIES, device=depths.device)[:, None]
    for view, depth in enumerate(depths):
        known = depth > 0
        inside = hull.at(crops.eyes[view] + crops.rays(view)[known] * (depth[known] - back)[..., None])
        leaving = (inside[0] > -wall) & (inside[0] > inside[2] + 0.1 * back[2])
        retreat = back[:, 0][(inside.clamp_min(-wall) + 1e-3 * back).argmin(dim=0)]
        result[view][known] = depth[known] - leaving * retreat
    return result


def without_grooves(crops: Crops, depths: torch.Tensor, hull: Volume) -> tuple[Volume, torch.Tensor]:
    """Fuses depths from stereo, and returns those that stand. A highlight seems to lie beneath a glossy surface, and
    cuts a narrow groove as it moves from view to view."""
    volume = fuse(crops, depths, hull).closed(_NARROWEST_GROOVE / 2)
    volume = volume.with_values(torch.maximum(volume.values, hull.values))
    points = torch.stack([crops.eyes[view] + crops.rays(view) * depth[..., None] for view, depth in enumerate(depths)])
    return volume, depths * (volume.at(points) > -hull.spacing)


def fuse(crops: Crops, depths: torch.Tensor, hull: Volume, hull_weight: float = _HULL_WEIGHT) -> Volume:
    """Where nothing was measured, the hull stays."""
    ahead, behind = _AHEAD * hull.spacing, _BEHIND * hull.spacing
    depths = _short_of_far_walls(crops, depths, hull)

    near, totals, counts = hull.values < 2 * hull.spacing, [], []
    for batch in crops.batches(hull.nodes(near)):
        measured, depth = crops.sample(depths[:, None], batch, "nearest")
        gap = measured[:, 0] - depth
        counts.append((gap > -behind).sum(dim=0).float())
        totals.append((gap.clamp_max(ahead) * (gap > -behind)).sum(dim=0))
    total, count = (torch.zeros_like(hull.values).masked_scatter(near, torch.cat(each)) for each in (totals, counts))
    # Between the rays that were measured lie slivers that none crossed. They follow their surroundings.
    share = 1 / count.clamp_min(1)
    total_around, count_around = (blurred(each * share, _SURROUNDINGS) for each in (total, count))
    borrowed = _BORROWED * (count < 2)
    weight = hull_weight * torch.exp(-((hull.values / _HULL_REACH) ** 2)) + _SOLID_BIAS
    total = total + borrowed * total_around + weight * hull.values.clamp(-behind, ahead)
    volume = hull.with_values(torch.maximum(hull.values, total / (count + borrowed * count_around + weight))).smoothed()
    return volume.only(volume.pieces()[0]) if (volume.values < 0).any() else hull
