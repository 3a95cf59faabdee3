"""The objects of a skill task, as rigid bodies: one for each role, and one more for a button's cap."""

import dataclasses
import functools
from typing import NamedTuple

import numpy as np

from aric_jax.formats.asset import Asset
from aric_jax.formats.skills import Spring, Step


class Cap(NamedTuple):
    """It is the last body, and slides in another."""

    housing: int
    pose: np.ndarray  # (7,) in the housing's body frame, when it is not pressed
    up: np.ndarray  # (3,) in its own body frame
    spring: Spring


@dataclasses.dataclass(frozen=True)
class Cast:
    names: list[str]
    wholes: list[Asset]
    """Each role's asset."""
    downs: np.ndarray
    """(roles, 3) in each asset's frame: how it lies at the start."""
    bodies: list[Asset]
    cap: Cap | None

    def actors(self, step: Step) -> tuple[int, int]:
        """Returns the bodies that are a step's object and its target, which is -1 if it has none."""
        own = self.names.index(step.object)
        if step.skill == "press":
            return len(self.names), own
        return own, -1 if step.target is None else self.names.index(step.target)

    @functools.cached_property
    def points(self) -> np.ndarray:
        """(bodies, 3, points) on each surface."""
        return np.stack([asset.collision.points.T for asset in self.bodies])

    @functools.cached_property
    def ups(self) -> np.ndarray:
        """(bodies, 3) in each body frame, at the start."""
        downs = [*self.downs, *([self.downs[self.cap.housing]] if self.cap else [])]
        pairs = zip(downs, self.bodies, strict=True)
        return np.array([-down @ asset.collision.asset_from_body[:3, :3] for down, asset in pairs], np.float32)

    @property
    def heights(self) -> np.ndarray:
        return np.ptp(np.einsum("bi,bin->bn", self.ups, self.points), axis=1)

    @functools.cached_property
    def ends(self) -> np.ndarray:
        """(bodies, 2, 3) in each body frame: the lowest and the highest place on the upright through its centre."""
        heights = np.einsum("bi,bin->bn", self.ups, self.points)
        return np.stack([heights.min(axis=1), heights.max(axis=1)], axis=1)[..., None] * self.ups[:, None]

    @functools.cached_property
    def radii(self) -> np.ndarray:
        """About that upright."""
        return np.linalg.norm(np.cross(self.points, self.ups[..., None], axis=1), axis=1).max(axis=1)

    @property
    def rolls(self) -> list[bool]:
        """Whether each body is about as tall whichever way up it is, as an apple is."""
        return (np.abs(self.heights / (2 * self.radii) - 1) < 0.2).tolist()
