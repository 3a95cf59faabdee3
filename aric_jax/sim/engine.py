"""What the three physics engines have in common.

An engine simulates one push in each of many scenes. Objects are at rest between pushes, so engines keep no state.
They work in the stroke's frame: the table is z = 0, and the pusher travels from the origin along +x.
"""

import math
from typing import Any, NamedTuple, Protocol

import jax
import numpy as np

from aric_jax.formats.schema import Count, NonNegative, Positive, Section

LIFTED = -100.0
"""Where along x the pusher waits once its stroke is over."""

_RESTING_SPEED = 0.015  # m/s; friction and rolling resistance stop an object this slow within about a millimetre
_RESTING_HORIZON = 0.05  # s; an object at the top of a swing is slow now, but will not be this much later
_LEVER = 0.04  # m; turns angular speeds into linear ones
_RUNAWAY_SPEED = 5.0  # m/s


class Physics(Section):
    timestep: Positive = 0.02
    steps_per_leg: Count = 4
    """A push is simulated in legs. Legs before the first touch and after everything has stopped are skipped."""
    pusher_speed: Positive = 0.1
    settle_seconds: Positive = 2.0
    """How long to wait for objects to stop. A scene that still moves then cannot count as a success."""
    rolling_resistance: NonNegative = 0.0004
    """Torque against turning, over the object's weight, in metres."""
    even_support: bool = True
    """Whether a flat, wide base spreads its weight. If not, it bears at its corners as in stock MuJoCo."""

    @property
    def leg_seconds(self) -> float:
        return self.timestep * self.steps_per_leg

    @property
    def settle_legs(self) -> int:
        return math.ceil(self.settle_seconds / self.leg_seconds)

    def legs(self, length: float) -> int:
        return max(round(length / (self.pusher_speed * self.leg_seconds)), 1)


class Objects(NamedTuple):
    asset: jax.Array  # (..., slots) index into the catalogue; -1 for an empty slot, which must lie `parked`
    pose: jax.Array  # (..., slots, 7) of the body frame
    mass: jax.Array  # (..., slots)
    table_friction: jax.Array  # (..., slots)
    pusher_friction: jax.Array  # (..., slots); between two objects, the larger holds
    pads: jax.Array  # (..., slots, 4, 3) from `support.pads`
    pad_grip: jax.Array  # (..., slots, 4)


def parked(slots: int) -> np.ndarray:
    """Returns (slots, 7) poses in mid-air, far from everything and from each other."""
    return np.array([[-5 - 2 * slot, 0, 2, 1, 0, 0, 0] for slot in range(slots)], np.float32)


class Stroke(NamedTuple):
    objects: Objects
    end: jax.Array  # (...) where along x the pusher stops
    speed: jax.Array  # (...)
    legs: jax.Array  # (...) how many of the stroke's last legs to simulate; 0 leaves the scene as it is


class Outcome(NamedTuple):
    pose: jax.Array  # (..., slots, 7)
    at_rest: jax.Array  # (...)
    diverged: jax.Array  # (...) the simulation blew up, and `pose` means nothing
    dropped: jax.Array  # (...) the tool was overloaded, which ended the stroke
    path: jax.Array  # (..., frames, slots, 7) poses after each simulated leg, the last repeated; for videos


class Engine(Protocol):
    name: str
    traceable: bool
    """Whether `push` can run inside `jax.jit`."""

    def push(self, stroke: Stroke) -> Outcome:
        """Simulates a batch of strokes, along the first axis."""


def _speed(velocity: Any) -> Any:
    return (velocity[..., :3] ** 2 + (_LEVER * velocity[..., 3:]) ** 2).sum(axis=-1) ** 0.5


def is_at_rest(velocity: Any, acceleration: Any) -> Any:
    """Takes (..., slots, 6) NumPy or JAX arrays."""
    soon = _speed(velocity + _RESTING_HORIZON * acceleration)
    return ((_speed(velocity) < _RESTING_SPEED) & (soon < _RESTING_SPEED)).all(axis=-1)


def has_diverged(pose: Any, velocity: Any) -> Any:
    """Whether any object is NaN, absurdly fast, or under the table. Takes (..., slots, n) NumPy or JAX arrays."""
    return ~((_speed(velocity) < _RUNAWAY_SPEED) & (pose[..., 2] > -0.01) & (abs(pose).max(axis=-1) < 50)).all(axis=-1)
