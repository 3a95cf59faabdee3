"""Fits Gaussian surfels to the views of one object (Dai et al., 2024; ARIC, section III-A)."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch.nn import functional

from aric_jax.formats.schema import Count, NonNegative, Section
from aric_perception.clouds import Cloud
from aric_perception.devices import array, tensor
from aric_perception.geometry.crops import Crops
from aric_perception.geometry.rasteriser import Rendering, Splats, rasterise

_SIZE = 0.62  # standard deviation over the spacing between surfels
_SPLIT_SHARE = 0.08
_LARGEST = 2.5
_FAINT = 0.1


class SurfelSettings(Section):
    steps: Count = 240
    mask_weight: NonNegative = 0.3
    depth_weight: NonNegative = 0.1
    """For each pixel's width that the surface lies from a measured depth."""
    normal_weight: NonNegative = 0.05
    """Rendered normals must be those of the rendered depth."""
    opacity_weight: NonNegative = 0.01
    """Surfels must be opaque or gone."""
    anchor_weight: NonNegative = 0.03
    """Keeps a surfel near its start where the images say little, as on plain or glossy surfaces."""


class Surfels(NamedTuple):
    position: torch.Tensor  # (n, 3)
    normal: torch.Tensor  # (n, 3) of any length
    tangent: torch.Tensor  # (n, 3) its part across the normal is the first axis
    log_scale: torch.Tensor  # (n, 2)
    logit_opacity: torch.Tensor  # (n,)
    colour: torch.Tensor  # (n, 3)
    sheen: torch.Tensor  # (n, 3) how brightness changes with the direction of view

    def seen_from(self, camera_from_world: torch.Tensor, eye: torch.Tensor) -> Splats:
        rotation, normal = camera_from_world[:, :3], functional.normalize(self.normal, dim=1)
        second = functional.normalize(torch.linalg.cross(normal, self.tangent), dim=1)
        axes = torch.stack([torch.linalg.cross(second, normal), second, normal], dim=1) @ rotation.T
        shine = ((functional.normalize(eye - self.position.detach(), dim=1) - normal.detach()) * self.sheen).sum(dim=1)
        centre = self.position @ rotation.T + camera_from_world[:, 3]
        return Splats(centre, axes, self.log_scale.exp(), self.logit_opacity.sigmoid(), self.colour + shine[:, None])


def _depth_normals(depth: torch.Tensor, rays: torch.Tensor) -> torch.Tensor:
    points = rays * depth[..., None]
    across, down = points[1:-1, 2:] - points[1:-1, :-2], points[2:, 1:-1] - points[:-2, 1:-1]
    return functional.normalize(torch.linalg.cross(down, across), dim=-1)


def view_loss(
    drawn: Rendering, crops: Crops, view: int, measured: torch.Tensor, pixel: float, settings: SurfelSettings
) -> torch.Tensor:
    inside, solid = crops.to_mask[view] < -1, drawn.alpha.detach() > 0.7
    alpha, area = drawn.alpha.clamp_min(0.05), (crops.to_mask[view] < 0).sum().clamp_min(50)
    colour, photo, both = drawn.colour / alpha[..., None], crops.rgb[view].permute(1, 2, 0), inside & solid
    # Each view has its own exposure, and highlights are outliers.
    gain = (photo * both[..., None]).sum(dim=(0, 1)).add(1) / (colour.detach() * both[..., None]).sum(dim=(0, 1)).add(1)
    photometric = (0.1 * torch.log1p((gain * colour - photo).abs().mean(dim=2) / 0.1) * both).sum()

    must_cover, must_not = (-0.5 - crops.to_mask[view]).clamp(0, 1), (crops.to_background[view] - 0.5).clamp(0, 1)
    mask = (must_cover * (0.9 - drawn.alpha).clamp_min(0) + must_not * drawn.alpha).sum()

    depth = drawn.depth / alpha
    depth_error = (torch.log1p(((depth - measured) / pixel) ** 2) * (solid & (measured > 0))).sum()

    rays = crops.rays(view) @ crops.camera_from_world[view, :, :3].T
    near, far = (sign * functional.max_pool2d(sign * depth.detach()[None], 3, 1)[0] for sign in (-1, 1))
    agreement = (functional.normalize(drawn.normal[1:-1, 1:-1], dim=-1) * _depth_normals(depth, rays)).sum(dim=-1)
    normal = ((1 - agreement) * (both[1:-1, 1:-1] & (far - near < 8 * pixel))).sum()
    weighted = settings.mask_weight * mask + settings.depth_weight * depth_error + settings.normal_weight * normal
    return (photometric + weighted) / area


def _regrown(surfels: Surfels, strain: torch.Tensor) -> tuple[Surfels, torch.Tensor]:
    """Drops faint surfels, and splits the most strained in two along their longer axis. Also returns their parents."""
    kept = (surfels.logit_opacity.sigmoid() > _FAINT).nonzero()[:, 0]
    split = strain[kept].topk(int(_SPLIT_SHARE * len(kept))).indices
    parent = torch.cat([kept, kept[split]])
    grown = Surfels(*(field.detach()[parent] for field in surfels))
    twins = torch.arange(len(kept), len(parent), device=kept.device)
    identity = torch.eye(3, 4, device=kept.device)
    size, longer = grown.log_scale[split].max(dim=1)
    step = 0.5 * size.exp()[:, None] * grown.seen_from(identity, identity[:, 3]).axes[split, longer]
    for rows, sign in ((split, 1), (twins, -1)):
        grown.position[rows] += sign * step
        grown.log_scale[rows, longer] -= 0.3
    return grown, parent


def fit_surfels(
    start: Cloud,
    spacing: float,
    crops: Crops,
    measured: torch.Tensor,
    settings: SurfelSettings,
    tick: Callable[[], object],
) -> Cloud:
    """Returns the opaque surfels. `start` lies `spacing` apart, and `measured` are depths, or zeros."""
    anchor, facing, count = tensor(start.points), tensor(start.normals), len(start.points)
    random, size = torch.Generator().manual_seed(0), tensor(_SIZE * spacing).log()
    tangent = torch.randn(count, 3, generator=random).to(anchor.device)
    surfels = Surfels(
        anchor, facing, tangent, size.repeat(count, 2), tensor(2.5).repeat(count), tensor(start.colours), 0 * anchor
    )
    pixel, done = crops.pixel_size(anchor.mean(dim=0)), 0
    rates = (0.04 * pixel, 0.01, 0.02, 0.01, 0.04, 0.008, 0.006)
    views = torch.cat([torch.randperm(len(crops), generator=random) for _ in range(settings.steps // len(crops) + 1)])
    for stage in views[: settings.steps].tensor_split(3):
        surfels = Surfels(*(field.detach().clone().requires_grad_() for field in surfels))
        groups = [{"params": [field], "lr": rate} for field, rate in zip(surfels, rates, strict=True)]
        optimiser, strain = torch.optim.Adam(groups, eps=1e-12, fused=True), torch.zeros_like(surfels.logit_opacity)
        for view in stage.tolist():
            optimiser.param_groups[0]["lr"] = rates[0] * 0.2 ** (done / settings.steps)
            splats = surfels.seen_from(crops.camera_from_world[view], crops.eyes[view])
            drawn = rasterise(splats, crops.focal[view], crops.centre[view], crops.side)
            drift = ((surfels.position - anchor) / pixel).square().sum(dim=1)
            drift = drift + 2 * (functional.normalize(surfels.normal, dim=1) - facing).square().sum(dim=1)
            priors = settings.anchor_weight * drift + settings.opacity_weight * 4 * splats.opacity * (
                1 - splats.opacity
            )
            optimiser.zero_grad()
            (view_loss(drawn, crops, view, measured[view], pixel, settings) + priors.mean()).backward()
            optimiser.step()
            with torch.no_grad():
                strain += torch.as_tensor(surfels.position.grad).norm(dim=1)
                surfels.log_scale.clamp_(max=size + tensor(_LARGEST).log())
            done += 1
            tick()
        if done < settings.steps:
            before = surfels.position.detach()
            surfels, parent = _regrown(surfels, strain)
            anchor, facing = anchor[parent] + surfels.position - before[parent], facing[parent]
    opaque = surfels.logit_opacity > 0
    normals, colours = functional.normalize(surfels.normal, dim=1), surfels.colour.clamp(0, 1)
    return Cloud(*(array(field[opaque]).astype(float) for field in (surfels.position, normals, colours)))
