"""What changes from one episode to the next, unknown to the policy."""

from collections.abc import Sequence
from typing import Annotated, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pydantic

from aric_jax.formats.asset import Asset
from aric_jax.formats.schema import NonNegative, Range, Section
from aric_jax.sim import render, rotations

Fraction = Annotated[float, pydantic.Field(ge=0, le=1)]


class Randomisation(Section):
    friction: Range = (0.2, 0.8)
    """Against the table and, drawn separately, against the pusher."""
    given_friction_scale: Range = (0.8, 1.25)
    """Around the table friction of an asset that has been given one."""
    mass_scale: Range = (0.5, 2.0)
    guessed_mass_scale: Range = (0.2, 5.0)
    camera_shift: NonNegative = 0.01
    """Along each axis, in metres. The camera moves; its calibration does not follow."""
    camera_turn: NonNegative = 0.0349
    """About each axis through the camera's own centre, in radians (2 degrees)."""
    light: Fraction = 0.5
    """How far the light's strength strays from daylight's. Its direction and hue stray with it."""
    colour: Fraction = 0.3
    """How far each colour channel of an object strays."""


class Dice:
    """Hands out uniform numbers from one draw, which compiles much faster than a draw for each."""

    def __init__(self, key: jax.Array, count: int):
        self._numbers, self._used = jax.random.uniform(key, (count,)), 0

    def uniform(self, low: jax.typing.ArrayLike, high: jax.typing.ArrayLike, shape: tuple[int, ...] = ()) -> jax.Array:
        start, self._used = self._used, self._used + int(np.prod(shape))
        if self._used > len(self._numbers):
            raise ValueError(f"an episode may draw at most {len(self._numbers)} random numbers")
        return low + jnp.subtract(high, low) * self._numbers[start : self._used].reshape(shape)

    def below(self, limit: jax.typing.ArrayLike, shape: tuple[int, ...] = ()) -> jax.Array:
        return jnp.minimum(self.uniform(0, limit, shape).astype(jnp.int32), jnp.subtract(limit, 1))


class Materials(NamedTuple):
    mass: jax.Array  # (slots,)
    table_friction: jax.Array
    pusher_friction: jax.Array


class Look(NamedTuple):
    camera_shift: jax.Array  # (3,)
    camera_turn: jax.Array  # (3, 3)
    light: render.Light
    tint: jax.Array  # (slots, 3)

    def camera(self, calibrated: render.Pinhole) -> render.Pinhole:
        """Returns where the camera truly is."""
        rotation = rotations.compose(self.camera_turn, calibrated.rotation)
        return calibrated._replace(rotation=rotation, position=calibrated.position + self.camera_shift)


def draw_materials(dice: Dice, config: Randomisation, assets: Sequence[Asset], asset: jax.Array) -> Materials:
    masses, frictions = [], []
    for properties in (each.properties for each in assets):
        guessed, default = properties.sources.mass == "guessed", properties.sources.friction == "default"
        masses.append(properties.mass * np.array(config.guessed_mass_scale if guessed else config.mass_scale))
        frictions.append(config.friction if default else properties.friction * np.array(config.given_friction_scale))
    return Materials(
        mass=jnp.exp(dice.uniform(*jnp.asarray(np.log(masses))[asset].T, shape=asset.shape)),
        table_friction=dice.uniform(*jnp.asarray(np.array(frictions))[asset].T, shape=asset.shape),
        pusher_friction=dice.uniform(*config.friction, asset.shape),
    )


def draw_look(dice: Dice, config: Randomisation, slots: int) -> Look:
    def around(centre: float, spread: float, *shape: int) -> jax.Array:
        return dice.uniform(centre - spread, centre + spread, shape)

    daylight, hue = render.daylight(), around(1, config.light / 4, 3)
    direction = daylight.direction + around(0, 2 * config.light, 3) * jnp.array([1, 1, 0])
    return Look(
        camera_shift=around(0, config.camera_shift, 3),
        camera_turn=rotations.matrix(rotations.from_rotation_vector(around(0, config.camera_turn, 3))),
        light=render.Light(
            direction=direction / jnp.linalg.norm(direction),
            diffuse=daylight.diffuse * hue * around(1, config.light),
            ambient=daylight.ambient * hue * around(1, config.light),
        ),
        tint=around(1, config.colour, slots, 3),
    )
