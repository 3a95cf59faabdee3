"""The push: the action of every task in the ARIC paper, and the rule by which one is refused.

A push is (x, y, theta) in the table frame: where the leading edge of the pusher comes down, and which way it goes.
"""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from aric_jax.formats.schema import Count, NonNegative, Positive, Section
from aric_jax.sim.mapping import stored
from aric_jax.sim.pusher import Pusher
from aric_jax.sim.render import Frame, Pinhole
from aric_jax.sim.top_view import TopView, foreground


class PushSettings(Section):
    length: Positive = 0.08
    """The paper fixes the length and the height (section V-A) but gives neither."""
    height: NonNegative = 0.01
    """Of the fingertips, or of a tool's lowest point, above the table."""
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

    image: jax.Array  # (size, size, channels) uint8, the top view
    goal: jax.Array  # (2,)
    last: LastPush


def no_push() -> LastPush:
    return LastPush(jnp.zeros(3), jnp.array(False), jnp.int32(0))


@dataclasses.dataclass(frozen=True)
class Pushing:
    """What a policy sees and may do in one cell. Training and the robot share it."""

    settings: PushSettings
    view: TopView
    pusher: Pusher
    marks_target: bool = False
    """Whether the image has two more channels: the target's mask now, and at the start of the episode."""

    @property
    def image_shape(self) -> tuple[int, int, int]:
        return self.view.size, self.view.size, 5 if self.marks_target else 3

    @property
    def bounds(self) -> np.ndarray:
        """A push lies within plus or minus these."""
        return np.array([*np.array(self.view.cell.workspace.size) / 2, np.pi], np.float32)

    @property
    def keep_away(self) -> float:
        """The least distance from the footprint's rectangle to the centre of a foreground pixel."""
        return self.pusher.footprint.radius + self.settings.clearance + self.view.pixel / 2**0.5

    def image(self, frame: Frame, camera: Pinhole, first_image: jax.Array | None = None) -> jax.Array:
        """Turns a frame into a policy's image. `first_image` is that of the episode's start; None or zeros at it."""
        image = self.view(frame, camera, self.marks_target)
        if not self.marks_target:
            return image
        first = image[..., 3] if first_image is None else first_image[..., -1]
        return jnp.dstack([image, jnp.where(first.any(), first, image[..., 3])])

    def refuses(self, image: jax.Array, push: jax.Array) -> jax.Array:
        """Whether a push is not finite, starts outside the workspace, or would come down on something in the image."""
        (x, y), (cos, sin) = self.view.positions(), stored((jnp.cos(push[2]), jnp.sin(push[2])))
        ahead, aside = cos * (x - push[0]) + sin * (y - push[1]), cos * (y - push[1]) - sin * (x - push[0])
        in_the_way = foreground(image) & (self.pusher.footprint.squared_distance(ahead, aside) < self.keep_away**2)
        allowed = jnp.all(jnp.abs(push[:2]) <= self.bounds[:2]) & jnp.isfinite(push[2])
        return in_the_way.any() | ~allowed

    def centre(self, image: jax.Array) -> jax.Array:
        """Returns the centroid of the target in an image, which is all the foreground unless one is marked."""
        return self.view.centre(image[..., 3].ravel() > 0 if self.marks_target else foreground(image))
