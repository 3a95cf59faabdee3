"""Every view of one object, cut out and resampled to one size, so that they form a batch."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import NamedTuple, Self

import cv2
import numpy as np
import torch
from torch.nn import functional

from aric_jax.formats import transforms
from aric_perception.devices import tensor
from aric_perception.views import View

LARGEST_SIDE = 256

_MARGIN = 1.14
_BATCH = 2**16  # points to project at once


class Silhouette(NamedTuple):
    """One object in one view. A pixel that is in neither mask shows the background behind it."""

    mask: np.ndarray
    unknown: np.ndarray  # where something may hide it


def signed_distance(mask: np.ndarray) -> np.ndarray:
    """In pixels from the mask's edge, and negative inside."""
    inside, outside = (
        cv2.distanceTransform(each.view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE) for each in (mask, ~mask)
    )
    return cv2.GaussianBlur(np.where(mask, 0.5 - inside, outside - 0.5).clip(-1e3, 1e3), (0, 0), 0.7)


@dataclasses.dataclass(frozen=True)
class Crops:
    rgb: torch.Tensor  # (views, 3, side, side) from 0 to 1
    to_mask: torch.Tensor  # (views, side, side) signed distance in pixels to the mask,
    to_background: torch.Tensor  # and to the mask together with what is unknown
    depth: torch.Tensor | None  # (views, side, side); 0 is unknown
    camera_from_world: torch.Tensor  # (views, 3, 4)
    focal: torch.Tensor  # (views, 2)
    centre: torch.Tensor  # (views, 2) with pixel centres at whole numbers

    @classmethod
    def cut(cls, views: Sequence[View], silhouettes: Sequence[Silhouette], corners: np.ndarray) -> Self:
        """`corners` are (n, 3) points whose hull holds the object."""
        boxes = np.array([[(pixels := view.project(corners)).min(axis=0), pixels.max(axis=0)] for view in views])
        spans = _MARGIN * np.ptp(boxes, axis=1).max(axis=1)
        side = int(np.clip(16 * np.ceil(np.median(spans) / 16), 128, LARGEST_SIDE))
        layers, lenses = [], []
        for view, silhouette, middle, span in zip(views, silhouettes, boxes.mean(axis=1), spans, strict=True):
            step = span / side
            corner = middle - step * (side - 1) / 2
            layers.append(_resampled(view, silhouette, corner, step, side))
            lenses.append([np.diag(view.lens.opencv)[:2] / step, (view.lens.opencv[:2, 2] - corner) / step])
        rgb, to_mask, to_background, depth = (tensor(np.array(each)) for each in zip(*layers, strict=True))
        poses = transforms.inverse(np.array([view.world_from_camera for view in views]))[:, :3]
        focal, centre = tensor(lenses).unbind(dim=1)
        has_depth = bool((depth > 0)[to_mask < 0].float().mean() > 0.3)
        return cls(
            rgb.permute(0, 3, 1, 2) / 255,
            to_mask,
            to_background,
            depth if has_depth else None,
            tensor(poses),
            focal,
            centre,
        )

    def __len__(self) -> int:
        return len(self.rgb)

    @property
    def side(self) -> int:
        return self.rgb.shape[-1]

    def halved(self) -> "Crops":
        def pooled(images: torch.Tensor) -> torch.Tensor:
            return functional.avg_pool2d(images, 2)

        depth = None if self.depth is None else pooled(self.depth) * (pooled((self.depth > 0).float()) == 1)
        distances = pooled(self.to_mask) / 2, pooled(self.to_background) / 2
        return Crops(
            pooled(self.rgb), *distances, depth, self.camera_from_world, self.focal / 2, (self.centre - 0.5) / 2
        )

    @functools.cached_property
    def eyes(self) -> torch.Tensor:
        return -torch.einsum("vij,vi->vj", self.camera_from_world[:, :, :3], self.camera_from_world[:, :, 3])

    @functools.cached_property
    def projections(self) -> torch.Tensor:
        """(views, 3, 4) matrices into the coordinates of `grid_sample`, times depth."""
        half = (self.side - 1) / 2
        lens = torch.diag_embed(functional.pad(self.focal / half, (0, 1), value=1))
        lens[:, :2, 2] = self.centre / half - 1
        return lens @ self.camera_from_world

    def rays(self, view: int) -> torch.Tensor:
        """Returns (side, side, 3) directions in the world, of unit length along the optical axis."""
        steps = torch.arange(self.side, device=self.rgb.device)
        flat = (torch.stack(torch.meshgrid(steps, steps, indexing="xy"), dim=-1) - self.centre[view]) / self.focal[view]
        return functional.pad(flat, (0, 1), value=1) @ self.camera_from_world[view, :, :3]

    def pixel_size(self, point: torch.Tensor) -> float:
        """In metres at a point, for a typical view."""
        return float(
            ((self.camera_from_world[:, 2, :3] @ point + self.camera_from_world[:, 2, 3]) / self.focal[:, 0]).median()
        )

    def sample(
        self, images: torch.Tensor, points: torch.Tensor, mode: str = "bilinear"
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Returns the (views, channels, n) values of (views, channels, side, side) images at (n, 3) points, and the
        (views, n) depths of those."""
        x, y, z = (
            (self.projections.reshape(-1, 4) @ functional.pad(points, (0, 1), value=1).T)
            .view(len(self), 3, -1)
            .unbind(1)
        )
        z = z.clamp_min(1e-3)
        grid = torch.stack([x / z, y / z], dim=-1)[:, None]
        return functional.grid_sample(images, grid, mode, "border", align_corners=True)[:, :, 0], z

    def batches(self, points: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return points.split(_BATCH * 8 // len(self) * (1 if points.device.type == "cpu" else 64))


def _resampled(view: View, silhouette: Silhouette, corner: np.ndarray, step: float, side: int) -> list[np.ndarray]:
    def warped(image: np.ndarray, interpolation: int = cv2.INTER_LINEAR, outside: float | None = None) -> np.ndarray:
        border = cv2.BORDER_REPLICATE if outside is None else cv2.BORDER_CONSTANT
        matrix = np.column_stack([step * np.eye(2), corner])
        return cv2.warpAffine(
            image, matrix, (side, side), None, interpolation | cv2.WARP_INVERSE_MAP, border, outside or 0
        )

    hidden = silhouette.unknown if view.valid is None else silhouette.unknown | (view.valid == 0)
    rgb = cv2.GaussianBlur(view.rgb, (0, 0), 0.4 * step) if step > 1.3 else view.rgb
    # Beyond the photograph's edge, anything may be.
    to_background = warped(signed_distance(silhouette.mask | hidden), outside=-side * step) / step
    depth = np.zeros((side, side), np.float32) if view.depth is None else warped(view.depth, cv2.INTER_NEAREST, 0)
    return [warped(rgb), warped(signed_distance(silhouette.mask), outside=side * step) / step, to_background, depth]
