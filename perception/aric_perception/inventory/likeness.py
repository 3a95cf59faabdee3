"""All that is known of one object's surface, and the merging of two such (ARIC, section III-D)."""

import dataclasses
import functools
from typing import Self

import numpy as np
from scipy import spatial

from aric_jax.formats import transforms
from aric_perception.clouds import Cloud, joined
from aric_perception.completeness import PRESETS, Completeness, completeness
from aric_perception.geometry.meshes import Mesh, poisson
from aric_perception.geometry.shape import Shape, closed_mesh

_MOST_POINTS, _FINEST = 50_000, 0.001
_BEYOND, _A_PART = 0.004, 0.03
_SLACK, _SUPERSEDED = 0.0005, 0.008


@dataclasses.dataclass(frozen=True)
class Likeness:
    seen: Cloud
    guessed: Cloud
    """What closes the surface. The object lies within it."""
    mesh: Mesh
    eyes: np.ndarray

    @classmethod
    def of(cls, shape: Shape, eyes: np.ndarray) -> Self:
        return cls(shape.seen, shape.guessed, closed_mesh(shape), eyes)

    @functools.cached_property
    def coverage(self) -> Completeness:
        """By the paper's constants. In the default ones, cameras hide the small gaps that a re-posing can fill."""
        return completeness(self.seen, self.eyes, PRESETS["paper"])

    @property
    def centre(self) -> np.ndarray:
        return (self.mesh.vertices.min(axis=0) + self.mesh.vertices.max(axis=0)) / 2

    def moved(self, motion: np.ndarray) -> "Likeness":
        mesh = Mesh(transforms.apply(motion, self.mesh.vertices), self.mesh.faces)
        return Likeness(self.seen.moved(motion), self.guessed.moved(motion), mesh, transforms.apply(motion, self.eyes))

    def vertices(self) -> Cloud:
        """Returns the mesh's vertices in the colours of the nearest surfels that face their way."""
        cloud, turn = self.mesh.cloud(), 0.004
        tree = spatial.KDTree(np.hstack([self.seen.points, turn * self.seen.normals]))
        near = tree.query(np.hstack([cloud.points, turn * cloud.normals]), 2, eps=0.5)[1]
        return cloud._replace(colours=self.seen.colours[near].mean(axis=1))

    def share_beyond(self, other: "Likeness") -> float:
        """Returns how much of its seen surface lies well outside the other."""
        return float(np.mean(other.mesh.distances(self.seen.points[::10], signed=True) > _BEYOND))

    def _still_guessed(self, other: "Likeness") -> Cloud:
        """A guess stands only where the other has no better one, and has not seen the surface."""
        whole = joined(other.seen, other.guessed)
        distance, near = map(np.asarray, spatial.KDTree(whole.points).query(self.guessed.points))
        outside = ((self.guessed.points - whole.points[near]) * whole.normals[near]).sum(axis=1) > _SLACK
        alike = (self.guessed.normals * whole.normals[near]).sum(axis=1) > 0
        seen = near < len(other.seen.points)
        return self.guessed.only(~(outside | (seen & alike & (distance < _SUPERSEDED))))

    def merged(self, other: "Likeness") -> "Likeness":
        """Both must lie in one frame."""
        spacing = max(np.sqrt(self.mesh.area / _MOST_POINTS), _FINEST)
        seen = joined(self.seen, other.seen).averaged(spacing)
        guessed = joined(self._still_guessed(other), other._still_guessed(self))
        # If the masks of one missed a part, it does not bound the object, and its guesses are void.
        if max(lacks := (other.share_beyond(self), self.share_beyond(other))) > _A_PART:
            guessed = (self, other)[int(np.argmin(lacks))].guessed
            guessed = guessed.only(np.asarray(spatial.KDTree(seen.points).query(guessed.points)[0]) > 2 * spacing)
        return Likeness(seen, guessed, poisson(joined(seen, guessed)), np.vstack([self.eyes, other.eyes]))
