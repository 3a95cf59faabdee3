"""A signed distance on a regular grid, negative inside."""

import dataclasses
from collections.abc import Callable
from typing import Self

import igl
import numpy as np
import torch
from scipy import ndimage
from torch.nn import functional

from aric_perception.devices import array, tensor


def blurred(values: torch.Tensor, sigma: float) -> torch.Tensor:
    return tensor(ndimage.gaussian_filter(array(values), sigma, truncate=3))


@dataclasses.dataclass(frozen=True)
class Volume:
    values: torch.Tensor  # (x, y, z)
    origin: np.ndarray  # of node (0, 0, 0)
    spacing: float

    @classmethod
    def empty(cls, low: np.ndarray, high: np.ndarray, nodes: float, finest: float = 0.0) -> Self:
        spacing = max(float(np.prod(high - low) / nodes) ** (1 / 3), finest)
        return cls(tensor(1.0).expand(*(np.ceil((high - low) / spacing).astype(int) + 1).tolist()), low, spacing)

    def nodes(self, chosen: torch.Tensor | None = None) -> torch.Tensor:
        chosen = torch.ones_like(self.values, dtype=torch.bool) if chosen is None else chosen
        return tensor(self.origin) + self.spacing * chosen.nonzero()

    def updated(self, chosen: torch.Tensor | None, function: Callable[[torch.Tensor], torch.Tensor]) -> "Volume":
        """Evaluates a function of (n, 3) points at the chosen nodes, or at all of them."""
        chosen = torch.ones_like(self.values, dtype=torch.bool) if chosen is None else chosen
        return dataclasses.replace(self, values=self.values.masked_scatter(chosen, function(self.nodes(chosen))))

    def with_values(self, values: torch.Tensor) -> "Volume":
        return dataclasses.replace(self, values=values)

    def at(self, points: torch.Tensor) -> torch.Tensor:
        grid = (points - tensor(self.origin)) / (self.spacing * (tensor(self.values.shape) - 1)) * 2 - 1
        flat = grid.flip(-1).reshape(1, 1, 1, -1, 3)
        values = functional.grid_sample(self.values[None, None], flat, padding_mode="border", align_corners=True)
        return values.reshape(points.shape[:-1]) + (grid.abs().amax(dim=-1) > 1) * 1.0

    def heights(self) -> torch.Tensor:
        """Returns the (z,) heights of the layers."""
        return float(self.origin[2]) + self.spacing * torch.arange(self.values.shape[2], device=self.values.device)

    def above(self, height: float) -> "Volume":
        return self.with_values(torch.maximum(self.values, height - self.heights()))

    def pieces(self) -> list[np.ndarray]:
        """Returns masks of the connected solids, largest first, leaving out specks."""
        labels, _ = ndimage.label(array(self.values < 0), np.ones((3, 3, 3)))
        sizes = np.bincount(labels.ravel())[1:]
        return [labels == 1 + index for index in np.argsort(-sizes) if sizes[index] > 0.03 * sizes.max()]

    def only(self, piece: np.ndarray) -> "Volume":
        """Keeps one solid, and fills the voids in it."""
        outside, _ = ndimage.label(np.pad(~piece, 1, constant_values=True))
        solid = tensor(outside[1:-1, 1:-1, 1:-1] != 1, torch.bool)
        return self.with_values(
            torch.where(solid == (self.values < 0), self.values, (0.5 - solid.float()) * 2 * self.spacing)
        )

    def closed(self, radius: float) -> "Volume":
        """Fills what a ball cannot enter."""
        cells = radius / self.spacing
        pad = int(cells) + 2
        free = (
            np.asarray(ndimage.distance_transform_edt(np.pad(array(self.values >= 0), pad, constant_values=True)))
            > cells
        )
        beyond = np.asarray(ndimage.distance_transform_edt(~free))[pad:-pad, pad:-pad, pad:-pad] - cells
        filled = blurred(tensor((0.5 - beyond.clip(-2, 2)) * self.spacing), 0.8)
        return self.with_values(torch.minimum(self.values, filled + 0.3 * self.spacing))

    def smoothed(self) -> "Volume":
        return self.with_values(blurred(self.values.clamp(-1.5 * self.spacing, 1.5 * self.spacing), 0.7))

    def surface(self) -> tuple[np.ndarray, np.ndarray]:
        """Returns the vertices and outward faces of a closed mesh."""
        values = np.pad(array(self.values).astype(float), 1, constant_values=self.spacing)
        # libigl's grids run along x first.
        nodes = self.origin + self.spacing * (np.indices(values.shape).T.reshape(-1, 3) - 1)
        vertices, faces, _ = igl.marching_cubes(values.T.ravel(), nodes, *values.shape, 0)
        inward = len(faces) and np.linalg.det(vertices[faces] - vertices.mean(axis=0)).sum() < 0
        return vertices, faces[:, ::-1].copy() if inward else faces
