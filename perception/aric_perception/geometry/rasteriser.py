"""A differentiable rasteriser for Gaussian surfels, in plain PyTorch.

A surfel is a flat Gaussian with a front. Each ray meets the surfels' planes exactly, and blends what it meets by depth.
Only the pairs of a pixel and a surfel that matter are ever formed, so the cost follows the area that is covered.
"""

from typing import NamedTuple

import torch
from torch.nn import functional

CUTOFF = 2.5
"""In standard deviations. Beyond it a surfel is transparent."""
MOST_ALPHA = 0.99
LEAST_LIGHT = 0.01
"""Nothing is drawn behind what lets less than this through."""
LEAST_FACING = 0.05

_WIDEST = 16  # pixels from a surfel's centre


class Splats(NamedTuple):
    """Surfels in a camera's frame."""

    centre: torch.Tensor  # (n, 3)
    axes: torch.Tensor  # (n, 3, 3) rows: two tangents, and the normal
    scale: torch.Tensor  # (n, 2) standard deviations along the tangents
    opacity: torch.Tensor  # (n,)
    colour: torch.Tensor  # (n, 3)


class Rendering(NamedTuple):
    """The images are sums weighted by alpha, so divide by `alpha` for a surface's own values."""

    colour: torch.Tensor  # (side, side, 3)
    normal: torch.Tensor  # (side, side, 3)
    depth: torch.Tensor  # (side, side)
    alpha: torch.Tensor  # (side, side)
    exposure: torch.Tensor  # (n,) how many pixels' worth each surfel gave, without a gradient


def _hits(planes: torch.Tensor, x: torch.Tensor, y: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Returns the depth at which rays (x, y, 1) meet surfels, and the squared distance there in standard deviations."""
    ux, uy, uz, u0, vx, vy, vz, v0, nx, ny, nz, n0 = planes.unbind()
    depth = n0 / (nx * x + ny * y + nz).clamp_max(-1e-6)
    return depth, (depth * (ux * x + uy * y + uz) - u0) ** 2 + (depth * (vx * x + vy * y + vz) - v0) ** 2


def _light(alpha: torch.Tensor, first: torch.Tensor) -> torch.Tensor:
    """Returns what reaches each fragment, given the index of the first one on its pixel."""
    logs = torch.log1p(-alpha).double()
    before = logs.cumsum(dim=0) - logs
    return (before - before.index_select(0, first)).exp().to(alpha.dtype)


def _firsts(pixel: torch.Tensor) -> torch.Tensor:
    counts = torch.unique_consecutive(pixel, return_counts=True)[1]
    return (counts.cumsum(dim=0) - counts).repeat_interleave(counts)


@torch.no_grad()
def _fragments(
    splats: Splats, planes: torch.Tensor, focal: torch.Tensor, centre: torch.Tensor, side: int
) -> tuple[torch.Tensor, torch.Tensor]:
    """Returns the surfel and the pixel of each fragment that shows, pixel by pixel and nearest first."""
    position, z = splats.centre[:, :2] / splats.centre[:, 2:], splats.centre[:, 2:]
    tangents = splats.axes[:, :2] * splats.scale[..., None] * CUTOFF
    sideways = (tangents[..., :2] - position[:, None] * tangents[..., 2:]).square().sum(dim=1).sqrt()
    nearest = z - tangents[..., 2].norm(dim=1, keepdim=True)
    reach, middle = (focal * sideways / nearest).clamp(0, _WIDEST), focal * position + centre
    low, high = (middle - reach).ceil().clamp(0, side).long(), (middle + reach).floor().clamp(-1, side - 1).long()
    shows = (planes[11] < -LEAST_FACING * splats.centre.norm(dim=1)) & (nearest[:, 0] > 1e-3)
    width, height = ((high - low + 1).clamp_min(0) * shows[:, None]).unbind(dim=1)
    counts = width * height
    surfel = torch.repeat_interleave(counts)
    start, columns, left, top = (
        torch.stack([counts.cumsum(dim=0) - counts, width, *low.T]).float().index_select(1, surfel)
    )
    place = torch.arange(len(surfel), device=surfel.device) - start
    down = ((place + 0.5) / columns).floor()
    column, row = left + place - down * columns, top + down
    depth, distance = _hits(
        planes.index_select(1, surfel), (column - centre[0]) / focal[0], (row - centre[1]) / focal[1]
    )
    kept = (distance < CUTOFF**2).nonzero()[:, 0]
    pixel = (row * side + column)[kept].long()
    # A positive float's bits rise with it, so one sort of integers orders by pixel and then by depth.
    order = (pixel << 32 | depth[kept].float().view(torch.int32)).argsort()
    pixel, kept = pixel[order], kept[order]
    surfel = surfel[kept]
    alpha = (splats.opacity[surfel] * torch.exp(-distance[kept] / 2)).clamp_max(MOST_ALPHA)
    lit = _light(alpha, _firsts(pixel)) > LEAST_LIGHT
    return surfel[lit], pixel[lit]


def rasterise(splats: Splats, focal: torch.Tensor, centre: torch.Tensor, side: int) -> Rendering:
    """Draws a square image. `focal` and `centre` are (2,) in pixels, whose centres lie at whole numbers."""
    axes = splats.axes / functional.pad(splats.scale, (0, 1), value=1)[..., None]
    planes = torch.cat([axes, (axes * splats.centre[:, None]).sum(dim=2, keepdim=True)], dim=2).flatten(1).T
    packed = torch.cat([planes, splats.opacity[None], splats.colour.T]).contiguous()
    surfel, pixel = _fragments(splats, packed[:12], focal, centre, side)
    own = packed.index_select(1, surfel)
    planes, (opacity,), colour = own.split([12, 1, 3])
    depth, distance = _hits(planes, (pixel % side - centre[0]) / focal[0], (pixel // side - centre[1]) / focal[1])
    alpha = (opacity * torch.exp(-distance / 2)).clamp_max(MOST_ALPHA)
    weight = alpha * _light(alpha, _firsts(pixel))
    values = torch.cat([colour, planes[8:11], depth[None], torch.ones_like(depth)[None]]) * weight
    image = values.new_zeros(8, side * side).index_add(1, pixel, values).T.reshape(side, side, 8)
    exposure = torch.zeros_like(splats.opacity).index_add(0, surfel, weight.detach())
    return Rendering(image[..., :3], image[..., 3:6], image[..., 6], image[..., 7], exposure)
