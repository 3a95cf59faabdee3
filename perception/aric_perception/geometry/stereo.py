"""Depth from the photographs themselves, by plane sweeps. It opens the cavities that silhouettes cannot show."""

import numpy as np
import torch
from torch.nn import functional

from aric_perception.devices import array, tensor
from aric_perception.geometry.crops import Crops
from aric_perception.geometry.volume import Volume
from aric_perception.views import neighbours

_SOURCES = 4
_LEAST_ANGLE = np.radians(8)
_WINDOW = 5
_STEP = 1.8  # pixels between planes
_NOISE = 0.004  # grey levels, of 1
_TIERS = ((0.5, 0.1, 0.5), (0.4, -1.0, 0.9), (0.5, 0.25, 0.2))  # score, lead, and share of the usual witnesses
_TRUSTED_SHARE = 0.3
_PLANES_AT_ONCE = 12


def _box(images: torch.Tensor) -> torch.Tensor:
    """Sums over each window. Adding shifted slices is several times quicker on a CPU than pooling."""
    padded, (height, width) = functional.pad(images, [_WINDOW // 2] * 4), images.shape[-2:]
    rows = padded[..., :height, :] + padded[..., 1 : height + 1, :]
    for shift in range(2, _WINDOW):
        rows += padded[..., shift : height + shift, :]
    sums = rows[..., :width] + rows[..., 1 : width + 1]
    for shift in range(2, _WINDOW):
        sums += rows[..., shift : width + shift]
    return sums


class _Reference:
    """One view's masked pixels, to be compared with their neighbours' at any depths."""

    def __init__(self, crops: Crops, grey: torch.Tensor, view: int, sources: torch.Tensor):
        mask = crops.to_mask[view] < -0.5
        rows, columns = (mask.any(dim=axis).nonzero()[:, 0] for axis in (1, 0))
        self.window = slice(int(rows[0]), int(rows[-1]) + 1), slice(int(columns[0]), int(columns[-1]) + 1)
        self.mask, self.rays, self.eye = mask[self.window], crops.rays(view)[self.window], crops.eyes[view]
        self._weight, self._sources = self.mask.float(), grey[sources, None]
        self._grey = grey[view][self.window] * self._weight
        self._share = 1 / _box(self._weight).clamp_min(1)
        self._mean = _box(self._grey) * self._share
        self._variance = (_box(self._grey**2) * self._share - self._mean**2).clamp_min(0) + _NOISE**2
        projections = crops.projections[sources]
        self._along = torch.einsum("sij,hwj->ishw", projections[:, :, :3], self.rays)[:, :, None].contiguous()
        self._from = (projections[:, :, :3] @ self.eye + projections[:, :, 3]).T[..., None, None, None]

    def scores(self, depths: torch.Tensor) -> torch.Tensor:
        """Returns, for (planes, height, width) depths, the correlation with all neighbours but the worst."""
        x, y, z = torch.addcmul(self._from, self._along, depths)
        grid = torch.stack([x / z, y / z], dim=-1).flatten(1, 2)
        seen = functional.grid_sample(self._sources, grid, padding_mode="border", align_corners=True).view_as(x)
        seen *= self._weight
        mean, squares, products = (_box(each) * self._share for each in (seen, seen * seen, seen * self._grey))
        variance = torch.addcmul(squares, mean, mean, value=-1).clamp_min_(0).add_(_NOISE**2).mul_(self._variance)
        correlation = torch.addcmul(products, mean, self._mean, value=-1).mul_(variance.rsqrt_())
        return (correlation.sum(dim=0) - correlation.amin(dim=0)) / (len(correlation) - 1)

    def best(self, depths: torch.Tensor, hull: Volume, slack: float) -> tuple[torch.Tensor, ...]:
        """Returns each pixel's best depth within the hull, its score, and its lead over any other."""
        inside = torch.zeros_like(depths, dtype=torch.bool)
        inside[:, self.mask] = hull.at(self.eye + self.rays[self.mask] * depths[:, self.mask, None]) < slack
        used = inside.flatten(1).any(dim=1).nonzero()[:, 0]
        if len(used) < 3:
            return depths[0] * 0, depths[0] * 0, depths[0] * 0
        depths, inside = depths[used[0] : used[-1] + 1], inside[used[0] : used[-1] + 1]
        scores = torch.cat([self.scores(some) for some in depths.split(_PLANES_AT_ONCE)])
        scores = (scores + _box(scores * self._weight) * self._share) / 2
        allowed = torch.where(inside, scores, -1)
        peak, index = allowed.max(dim=0, keepdim=True)
        elsewhere = (torch.arange(len(depths), device=index.device)[:, None, None] - index).abs() > 2
        margin = peak[0] - (allowed * elsewhere).amax(dim=0)
        around = torch.cat([index - 1, index + 1]).clamp(0, len(depths) - 1)
        (before, after), (nearer, further) = scores.gather(0, around), depths.gather(0, around)
        shift = ((after - before) / (2 * (2 * peak[0] - before - after)).clamp_min(1e-4)).clamp(-0.5, 0.5)
        return depths.gather(0, index)[0] + shift * (further - nearer) / 2, peak[0], margin


def _planes(reference: _Reference, normal: torch.Tensor, points: torch.Tensor, step: float) -> torch.Tensor:
    """Returns the depths of parallel planes that lie `step` apart along the rays, and span some points."""
    slopes, offsets = (reference.rays @ normal).clamp_min(0.1), (points - reference.eye) @ normal
    stride = step * float(slopes[reference.mask].median())
    return (
        torch.arange(float(offsets.min()) - stride, float(offsets.max()) + stride, stride, device=points.device)[
            :, None, None
        ].clamp_min(1e-3)
        / slopes
    )


def _sweep(crops: Crops, hull: Volume, points: torch.Tensor) -> torch.Tensor:
    """Returns (3, views, side, side): depths, their scores, and their leads.

    Windows are compared on upright planes and, because cavities have floors, on level ones.
    """
    centre, grey = points.mean(dim=0), crops.rgb.mean(dim=1) - 0.5
    pixel, found = crops.pixel_size(centre), grey.new_zeros(3, *grey.shape)
    for view, sources in enumerate(neighbours(array(crops.eyes - centre), _SOURCES, _LEAST_ANGLE)):
        if (crops.to_mask[view] < -0.5).sum() < 50:
            continue
        reference = _Reference(crops, grey, view, tensor(sources, torch.long))
        forward = functional.normalize(centre - reference.eye, dim=0)
        upright = functional.normalize(forward * tensor([1, 1, 0.2]), dim=0)
        normals = [upright, tensor([0, 0, -1])] if forward[2] < -0.35 else [forward]
        planes = (_planes(reference, normal, points, _STEP * pixel) for normal in normals)
        tries = torch.stack([torch.stack(reference.best(each, hull, 1.5 * pixel)) for each in planes])
        best = tries.gather(0, tries[:, 1:2].argmax(dim=0, keepdim=True).expand(1, 3, -1, -1))[0]
        found[:, view][:, *reference.window] = best * reference.mask
    return found


def _witnesses(crops: Crops, depths: torch.Tensor, tolerance: float) -> torch.Tensor:
    """Counts, for each depth, the other views that measured the same point."""
    counts = torch.zeros_like(depths)
    for view, depth in enumerate(depths):
        if (known := depth > 0).any():
            points = crops.eyes[view] + crops.rays(view)[known] * depth[known, None]
            theirs, ours = crops.sample(depths[:, None], points, "nearest")
            counts[view][known] = ((theirs[:, 0] - ours).abs() < tolerance).sum(dim=0) - 1.0
    return counts


def select(crops: Crops, found: torch.Tensor, pixel: float) -> torch.Tensor:
    """Keeps the depths that are sure. The clearer a match is, the fewer other views must have made it too."""
    depths, scores, leads = found
    many, kept = max(round(len(crops) / 7), 2), torch.zeros_like(depths, dtype=torch.bool)
    for least_score, least_lead, share in _TIERS:
        clear = (scores > least_score) & (leads > least_lead)
        witnesses = _witnesses(crops, depths * clear, pixel)
        if not kept.any() and (witnesses >= many).sum() < _TRUSTED_SHARE * clear.sum():
            # Gloss, plain surfaces or changing light: the views agree little more than by chance.
            return depths * (scores > 0.7) * (leads > 0.3) * (witnesses >= many)
        kept |= clear & (witnesses >= max(share * many, 1))
    return depths * kept


def stereo_depths(crops: Crops, hull: Volume, points: torch.Tensor) -> torch.Tensor:
    """Returns (views, side, side) depths, which are zero unless sure. `points` outline the hull."""
    return select(crops, _sweep(crops, hull, points), crops.pixel_size(points.mean(dim=0)))
