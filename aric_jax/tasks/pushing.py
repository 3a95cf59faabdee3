"""The push: the action of every task in the ARIC paper, and the rule by which one is refused.

A push is (x, y, theta) in the table frame: where the leading edge of the fingertips comes down, and which way it goes.
"""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from aric_jax.formats.schema import Count, NonNegative, Positive, Section
from aric_jax.sim.engine import Rod
from aric_jax.sim.mapping import stored
from aric_jax.sim.top_view import TopView, foreground


class PushSettings(Section):
    length: Positive = 0.08
    """The paper fixes the length and the height (section V-A) but gives neither."""
    height: NonNegative = 0.01
    """Of the fingertips above the table."""
    limit: Count = 10
    """Pushes in an episode, refused ones too (section V-C)."""
    clearance: NonNegative = 0.005
    """A push is refused if the fingertips would come down this close to anything in the top view."""


class LastPush(NamedTuple):
    push: jax.Array  # (3,)
    refused: jax.Array
    number: jax.Array  # pushes so far in this episode; at zero the other fields are zero too


class Observation(NamedTuple):
    """All that a policy is given. The real robot has each of these."""

    image: jax.Array  # (size, size, 3) uint8, the top view
    goal: jax.Array  # (2,)
    last: LastPush


def no_push() -> LastPush:
    return LastPush(jnp.zeros(3), jnp.array(False), jnp.int32(0))


@dataclasses.dataclass(frozen=True)
class Pushing:
    """What a policy sees and may do in one cell. Training and the robot share it."""

    settings: PushSettings
    view: TopView

    @property
    def rod(self) -> Rod:
        fingertips = self.view.cell.fingertips
        return Rod(fingertips.thickness / 2, self.settings.height, fingertips.length)

    @property
    def bounds(self) -> np.ndarray:
        """A push lies within plus or minus these."""
        return np.array([*np.array(self.view.cell.workspace.size) / 2, np.pi], np.float32)

    @property
    def keep_away(self) -> float:
        """The least distance from the fingertips' centre line to the centre of a foreground pixel."""
        return self.rod.radius + self.settings.clearance + self.view.pixel / 2

    def distance_to_fingertips(self, push: jax.Array, x: jax.Array, y: jax.Array) -> jax.Array:
        """Returns how far points lie from the centre line of the fingertips as they come down."""
        fingertips = self.view.cell.fingertips
        cos, sin = stored((jnp.cos(push[2]), jnp.sin(push[2])))
        ahead, aside = cos * (x - push[0]) + sin * (y - push[1]), cos * (y - push[1]) - sin * (x - push[0])
        past_ends = ahead - jnp.clip(ahead, min(fingertips.thickness - fingertips.width, 0), 0)
        return jnp.sqrt(past_ends**2 + aside**2)

    def refuses(self, image: jax.Array, push: jax.Array) -> jax.Array:
        """Whether a push is not finite, starts outside the workspace, or would come down on something in the image."""
        in_the_way = foreground(image) & (self.distance_to_fingertips(push, *self.view.positions()) < self.keep_away)
        allowed = jnp.all(jnp.abs(push[:2]) <= self.bounds[:2]) & jnp.isfinite(push[2])
        return in_the_way.any() | ~allowed

    def centre(self, image: jax.Array) -> jax.Array:
        """Returns the centroid of a top view's foreground, or the origin if it has none."""
        mask = foreground(image).reshape(image.shape[:2]).astype(jnp.int32)
        per_column, per_row = mask.sum(axis=0), mask.sum(axis=1)
        steps = 2 * np.arange(self.view.size) + 1 - self.view.size
        sums = jnp.array([(per_column * steps).sum(), -(per_row * steps).sum()])
        return sums * self.view.pixel / (2 * jnp.maximum(per_row.sum(), 1))
