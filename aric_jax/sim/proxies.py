"""Collision proxies for MJX, whose cost grows with every pair of geoms that could touch.

Bodies have only a few small spheres, which are seated before every step where they can touch: under an object's lowest
feet, nearest to the rod, and in pairs where two bodies are nearest to each other. MuJoCo then collides them as usual.
Every object has the same spheres, so different objects share one compiled batch.
"""

import itertools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from aric_jax.formats.asset import Asset
from aric_jax.sim import rotations, scene
from aric_jax.sim.engine import Objects
from aric_jax.sim.fields import FAR, Fields, make_fields
from aric_jax.sim.mapping import stored
from aric_jax.sim.pusher import Pusher, Rod, Tool
from aric_jax.sim.support import PAD_RADIUS

SOLES = 8

_RADIUS = 0.004
_ROD_SAMPLES = 16
_SURFACE_SAMPLES = 192
_PROBES = 2  # at the closest approach, and at the closest that lies well apart from it
_CONTACTS_PER_OBJECT = 11  # with fewer, a tight heap's contacts crowd out those with the table


class Spheres:
    """Adds spheres to a spec, and finds them again in the compiled model, which sorts them."""

    def __init__(self, spec: mujoco.MjSpec, bodies: Sequence[Any]):
        self._spec, self._bodies, self._count = spec, bodies, 0

    def add(self, body: int, touches: int) -> str:
        name, self._count = str(self._count), self._count + 1
        self._bodies[body].add_geom(name=name, size=[_RADIUS, 0, 0], pos=[1, 0, 0], contype=0, conaffinity=touches)
        return name

    def add_pair(self, first: int, second: int) -> None:
        one, other, geom = self.add(first, 0), self.add(second, 0), self._spec.default.geom
        self._spec.add_pair(name=one, geomname1=one, geomname2=other, solref=geom.solref, solimp=geom.solimp)

    def geoms(self, model: mujoco.MjModel) -> np.ndarray:
        return np.array([model.geom(str(number)).id for number in range(self._count)])

    def paired(self, model: mujoco.MjModel) -> np.ndarray:
        """Returns the number of each pair's first sphere."""
        return np.array([int(model.pair(index).name) for index in range(model.npair)])


def padded_feet(assets: Sequence[Asset]) -> np.ndarray:
    """Returns (assets, 4, feet)."""
    feet = [asset.collision.feet for asset in assets]
    padded = np.tile(np.array([[0], [0], [0], [-1]], np.float32), (len(assets), 1, max(SOLES, *map(len, feet))))
    for row, own in zip(padded, feet, strict=True):
        row[:, : len(own)] = own.T
    return padded


def soles(feet: jax.Array, up: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Returns the seats under the lowest of (4, n) feet, and which those are. All is in the body frame."""
    lowest = jax.lax.top_k(feet[3] - (feet[:3] * up[:, None]).sum(axis=0), SOLES)[1]
    return feet[:3, lowest].T + up * (_RADIUS - feet[3, lowest])[:, None], lowest


def seat_pair(
    samples: jax.Array,
    fields: Fields,
    shape: jax.Array,
    frames: Sequence[tuple[jax.Array, jax.Array]],
    probes: int,
    apart: float,
) -> jax.Array:
    """Seats (probes, 2) spheres just inside two bodies, where the first's (3, n) samples are nearest to the second.

    `shape` is the second's field, and `frames` are the rotations and the positions of both.
    """
    (first_turn, first), (second_turn, second) = frames
    turn, shift = rotations.compose(second_turn.T, first_turn), rotations.compose(first - second, second_turn)
    turn, shift, samples = stored((turn, shift, samples))
    there = stored([part + shift[i] for i, part in enumerate(rotations.rotate(turn, samples))])
    chosen = _closest(fields.roughly_at(shape, there), there, apart, probes)
    points = jnp.stack([part[chosen] for part in there], axis=1)
    distance, outward = fields.at(shape, points)
    on_first = samples[:, chosen].T + _RADIUS * rotations.compose(outward, turn)
    return jnp.stack([on_first, points - (distance + _RADIUS)[:, None] * outward], axis=1)


class Proxies:
    """The spheres of a pushing scene. Body 0 is the pusher, and the slots follow."""

    def __init__(self, spec: mujoco.MjSpec, assets: Sequence[Asset], pusher: Pusher, slots: int):
        self._pusher, holds_tool = pusher, isinstance(pusher, Tool)
        shapes = [*assets, pusher.asset] if isinstance(pusher, Tool) else assets
        self._fields: Fields = make_fields(shapes)
        self._samples = np.stack([shape.collision.points[:_SURFACE_SAMPLES].T for shape in shapes])
        self._feet = padded_feet(assets)
        self._spheres = Spheres(spec, [spec.body("pusher"), *(spec.body(f"slot{slot}") for slot in range(slots))])
        for body in range(1, slots + 1):
            for touches in [scene.TABLE] * SOLES + [scene.PUSHER] * _PROBES * (not holds_tool):
                self._spheres.add(body, touches)
        self._pairs = np.array(list(itertools.permutations(range(not holds_tool, slots + 1), 2)), int).reshape(-1, 2)
        for pair in np.repeat(self._pairs, _PROBES, axis=0):
            self._spheres.add_pair(*pair)
        if slots > 1:
            spec.add_numeric(name="max_contact_points", data=[_CONTACTS_PER_OBJECT * slots + 4], size=1)

    def fields(self, model: mujoco.MjModel, objects: Objects, pusher_x: jax.Array) -> dict[str, jax.Array]:
        """Returns the fields of the compiled model that seat the spheres for the next step of one scene."""
        positions, frictions = jax.vmap(self._own_spheres, (0, None))(objects, pusher_x)
        seats, changed = positions.reshape(-1, 3), {}
        if len(self._pairs):
            seats = jnp.concatenate([seats, self._paired_spheres(objects, pusher_x)])
            sliding = jnp.append(jnp.zeros(1), objects.pusher_friction)[self._pairs].max(axis=1)
            order = (self._spheres.paired(model) - frictions.size) // (2 * _PROBES)
            changed["pair_friction"] = jnp.zeros((model.npair, 5)).at[:, :2].set(sliding[order, None])
        geoms = self._spheres.geoms(model)
        return changed | {
            "geom_pos": jnp.asarray(model.geom_pos, jnp.float32).at[geoms].set(seats),
            "geom_friction": jnp.zeros((model.ngeom, 3)).at[geoms[: frictions.size], 0].set(frictions.ravel()),
        }

    def _own_spheres(self, one: Objects, pusher_x: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Returns where an object's soles and rod probes sit in its body frame, and their frictions."""
        body_from_world = rotations.matrix(one.pose[3:]).T
        up = body_from_world[:, 2]
        pads = jnp.vstack([one.pads.T, jnp.full(4, PAD_RADIUS)])
        feet = jnp.hstack([pads, jnp.asarray(self._feet)[one.asset]])
        seats, lowest = soles(feet, up)
        frictions = one.table_friction * jnp.where(lowest < 4, one.pad_grip[jnp.minimum(lowest, 3)], 1)
        if not isinstance(rod := self._pusher, Rod):
            return seats, frictions
        heights = rod.bottom + rod.radius + rod.length * np.linspace(0, 1, _ROD_SAMPLES) ** 1.7
        axis = jnp.stack([jnp.full(_ROD_SAMPLES, pusher_x), jnp.zeros(_ROD_SAMPLES), heights]) - one.pose[:3, None]
        axis = jnp.stack(rotations.rotate(body_from_world, axis), axis=1)
        distance, outward = self._fields.at(one.asset, axis)
        probes = (axis - (distance + _RADIUS)[:, None] * outward)[_closest(distance, list(axis.T), apart=0.02)]
        return jnp.vstack([seats, probes]), jnp.append(frictions, jnp.full(_PROBES, one.pusher_friction))

    def _paired_spheres(self, objects: Objects, pusher_x: jax.Array) -> jax.Array:
        """Seats a sphere just inside each of two bodies, where the first one's surface is nearest to the second."""
        held = self._pusher.pose if isinstance(self._pusher, Tool) else np.zeros(7)
        poses = jnp.vstack([jnp.asarray(held).at[0].add(pusher_x), objects.pose])
        shapes = jnp.append(jnp.array([len(self._samples) - 1]), objects.asset)
        turns = rotations.matrix(poses[:, 3:])

        def seat(first: jax.Array, second: jax.Array) -> jax.Array:
            frames = [(turns[body], poses[body, :3]) for body in (first, second)]
            samples = jnp.asarray(self._samples)[shapes[first]]
            return seat_pair(samples, self._fields, shapes[second], frames, _PROBES, apart=0.012)

        return jax.vmap(seat)(*self._pairs.T).reshape(-1, 3)


def _closest(distance: jax.Array, points: list[jax.Array], apart: float, count: int = _PROBES) -> jax.Array:
    chosen = [jnp.argmin(distance)]
    while len(chosen) < count:
        distance = jnp.where(sum((part - part[chosen[-1]]) ** 2 for part in points) > apart**2, distance, FAR)
        chosen.append(jnp.argmin(distance))
    return jnp.stack(chosen)
