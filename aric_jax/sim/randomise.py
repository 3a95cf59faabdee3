"""What changes from one episode to the next, unknown to the policy."""

from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pydantic

from aric_jax.formats.asset import Asset, Estimate
from aric_jax.formats.schema import NonNegative, Range, Section
from aric_jax.sim import render, rotations, support
from aric_jax.sim.catalogue import Rest

Fraction = Annotated[float, pydantic.Field(ge=0, le=1)]

_LEAST_FIT_RANGE = 0.1  # many pushes make a fit surer than the model deserves


class Randomisation(Section):
    friction: Range = (0.2, 0.8)
    """Against the table and, drawn separately, against the pusher."""
    given_friction_scale: Range = (0.8, 1.25)
    """Around the table friction of an asset that has been given one."""
    fit_spreads: NonNegative = 2.0
    """How many standard deviations the values that `aric identify` fitted may stray."""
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
        return jnp.add(low, jnp.subtract(high, low) * self._numbers[start : self._used].reshape(shape))

    def below(self, limit: jax.typing.ArrayLike, shape: tuple[int, ...] = ()) -> jax.Array:
        return jnp.minimum(self.uniform(0, limit, shape).astype(jnp.int32), jnp.subtract(limit, 1))


class Materials(NamedTuple):
    mass: jax.Array  # (slots,)
    table_friction: jax.Array
    pusher_friction: jax.Array
    pads: jax.Array
    pad_grip: jax.Array


class Look(NamedTuple):
    camera_shift: jax.Array  # (3,)
    camera_turn: jax.Array  # (3, 3)
    light: render.Light
    tint: jax.Array  # (slots, 3)

    def camera(self, calibrated: render.Pinhole) -> render.Pinhole:
        """Returns where the camera truly is."""
        rotation = rotations.compose(self.camera_turn, calibrated.rotation)
        return calibrated._replace(rotation=rotation, position=calibrated.position + self.camera_shift)


def _ranges(config: Randomisation, asset: Asset) -> list[Any]:
    """Returns the bounds of mass, table friction, pusher friction, support and the friction centre's three parts."""
    properties, fit = asset.properties, asset.properties.fit
    guessed, default = properties.sources.mass == "guessed", properties.sources.friction == "default"
    ranges = [
        np.log(properties.mass * np.array(config.guessed_mass_scale if guessed else config.mass_scale)),
        config.friction if default else properties.friction * np.array(config.given_friction_scale),
    ]
    if fit is None:
        return [*ranges, config.friction, (1, 1), *np.zeros((3, 2))]
    sides = np.array([-1, 1])

    def around(estimate: Estimate) -> np.ndarray:
        return estimate.value * np.exp(sides * max(config.fit_spreads * estimate.spread, _LEAST_FIT_RANGE))

    ranges[1:] = (
        around(fit.table_friction) if fit.table_friction else ranges[1],
        around(fit.pusher_friction),
        around(fit.support),
    )
    centre = np.array(fit.friction_centre) @ asset.collision.asset_from_body[:3, :3]
    return [*ranges, *(centre[:, None] + sides * config.fit_spreads * fit.friction_centre_spread)]


def draw_materials(
    dice: Dice, config: Randomisation, assets: Sequence[Asset], asset: jax.Array, rest: Rest
) -> Materials:
    """Takes each slot's asset, and how it lies."""
    low, high = jnp.moveaxis(jnp.asarray(np.array([_ranges(config, each) for each in assets]))[asset], -1, 0)
    values = dice.uniform(low, high, low.shape)
    fitted = jnp.asarray(rest.fitted) > 0
    pads = support.pads(rest.base, jnp.where(fitted, values[:, 3], 1), fitted[:, None] * values[:, 4:])
    return Materials(jnp.exp(values[:, 0]), values[:, 1], values[:, 2], *pads)


def draw_mass_scales(dice: Dice, config: Randomisation, assets: Sequence[Asset]) -> jax.Array:
    low, high = np.array([_ranges(config, each)[0] - np.log(each.properties.mass) for each in assets]).T
    return jnp.exp(dice.uniform(low, high, low.shape))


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
