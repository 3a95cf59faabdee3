"""Carves measured depths into the visual hull."""

import torch

from aric_perception.geometry.crops import Crops
from aric_perception.geometry.volume import Volume

_AHEAD, _BEHIND = 3.0, 2.0  # voxels. A wall thinner than the second would swell.
_HULL_WEIGHT = 0.7  # in views


def fuse(crops: Crops, depths: torch.Tensor, hull: Volume) -> Volume:
    """Where nothing was measured, the hull stays."""
    ahead, behind = _AHEAD * hull.spacing, _BEHIND * hull.spacing

    def carved(points: torch.Tensor) -> torch.Tensor:
        parts = []
        for batch in crops.batches(points):
            measured, depth = crops.sample(depths[:, None], batch, "nearest")
            gap, prior = measured[:, 0] - depth, hull.at(batch)
            counts = gap > -behind
            total = (gap.clamp_max(ahead) * counts).sum(dim=0) + _HULL_WEIGHT * prior.clamp(-behind, ahead)
            parts.append(torch.maximum(prior, total / (counts.sum(dim=0) + _HULL_WEIGHT)))
        return torch.cat(parts)

    volume = hull.updated(hull.values < 2 * hull.spacing, carved).smoothed()
    return volume.only(volume.pieces()[0]) if (volume.values < 0).any() else hull
