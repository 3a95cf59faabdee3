"""A skill policy's image encoder. It finds the fingertips, and the base and the top of each object.

The fingertips are known from the robot, so where they appear tells how far the camera is from its calibration. With
that taken out, the other points become offsets from the hand. A Kalman filter carries each of them through the frames
in which it is hidden.
"""

from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from aric_jax.reward.feasibility import neighbours, patches
from aric_jax.sim import robot_shapes, rotations
from aric_jax.sim.cast import Cast
from aric_jax.sim.hand import Hand, Snapshot
from aric_jax.sim.windows import Images, Windows, project
from aric_jax.tasks.skill_env import Command
from aric_jax.tasks.skill_layout import SkillLayout

_PATCH, _WIDTH = 4, 32
_FINGERS = 2
_SLOW = 0.003  # a step
_CREEP, _HANDLED = 0.001, 0.006  # how far an object may move in a step: left alone, and as the fingers close or open
_HELD_WITHIN, _EMPTY = 0.04, 0.004


class Felt(NamedTuple):
    """What the robot knows of itself."""

    hand: jax.Array
    angle: jax.Array
    last: Command


class Memory(NamedTuple):
    """What the earlier frames of an episode showed, in the frame's pixels. It starts as zeros."""

    shift: jax.Array  # (2,) of the image from its calibration
    sureness: jax.Array  # of the shift
    places: jax.Array  # (points, 2) of the objects
    precisions: jax.Array  # (points,)
    tips: jax.Array  # (2,) where the hand was
    width: jax.Array


class Votes(NamedTuple):
    """Of every patch of every window, for every point."""

    origins: jax.Array  # (patches, 2) in the frame
    steps: jax.Array  # (patches,) the frame's pixels for each of the window's
    places: jax.Array  # (patches, points, 2)
    logits: jax.Array  # (patches, points)
    doubts: jax.Array  # (patches, points) the logarithm of the error to expect, in the window's pixels
    headings: jax.Array  # (patches, roles, 2) the cosine and the sine of twice the yaw

    def tally(self) -> tuple[jax.Array, jax.Array]:
        weights = jax.nn.softmax(self.logits, axis=0)[..., None]
        tops = jax.lax.stop_gradient(weights[:, _FINGERS + 1 :: 2])
        return (weights * self.places).sum(axis=0), (tops * self.headings).sum(axis=0)

    def spreads(self) -> jax.Array:
        """Returns the error to expect of each tallied point, in the frame's pixels."""
        weights, places = jax.lax.stop_gradient((jax.nn.softmax(self.logits, axis=0), self.places))
        apart = jnp.sqrt(((places - (weights[..., None] * places).sum(axis=0)) ** 2).sum(axis=-1) + 1e-3)
        return (weights * (self.steps[:, None] * jnp.exp(self.doubts.clip(-3, 4)) + 0.3 * apart)).sum(axis=0)


class _Voter(nn.Module):
    outputs: int

    @nn.compact
    def __call__(self, image: jax.Array) -> jax.Array:
        # The logarithm makes a shadow an offset, which a difference of channels removes.
        x = nn.relu(nn.Dense(_WIDTH)(patches(1.5 * jnp.log(image + 0.1) + 1, _PATCH)))
        x = nn.LayerNorm()(x)
        for apart in (1, 2):
            x = x + nn.relu(nn.Dense(_WIDTH)(neighbours(x, apart)))
        x = nn.relu(nn.Dense(2 * _WIDTH)(x))
        return nn.Dense(self.outputs, kernel_init=nn.initializers.normal(0.02))(x).reshape(-1, self.outputs)


class _Network(nn.Module):
    outputs: int

    @nn.compact
    def __call__(self, windows: list[jax.Array]) -> jax.Array:
        return jnp.concatenate([_Voter(self.outputs)(image) for image in windows])


class Eyes:
    def __init__(self, hand: Hand, cast: Cast, layout: SkillLayout, view: Windows, hangs: np.ndarray):
        """`hangs` is how far each role's centre lies below the fingertips when it is held; NaN if it never is."""
        self._hand, self._layout, self._view, self._hangs = hand, layout, view, np.asarray(hangs, np.float32)
        roles = len(cast.names)
        self._ends = cast.ends[:roles].copy()
        if cast.cap:  # a button's top is its cap's
            self._ends[cast.cap.housing, 1] += cast.ups[cast.cap.housing] * cast.cap.spring.cap_height
        self._above_centre = np.einsum("rec,rc->re", self._ends, cast.ups[:roles])
        self._sizes = np.r_[[0.03] * _FINGERS, np.repeat(np.maximum(1.2 * cast.radii[:roles], 0.03), 2)]
        self._network = _Network(4 * len(self._sizes) + 2 * roles)
        self._metres = view.distance / view.lens.fl_x
        fields: Any = (np.zeros(shape, np.float32) for shape in (2, (), (2 * roles, 2), 2 * roles, 2, ()))
        self.blank = Memory(*fields)

    def init(self, key: jax.Array) -> Any:
        return self._network.init(key, self._view.blank().colours)

    def _fingertips(self, hand: jax.Array, angle: jax.Array) -> jax.Array:
        low, high = robot_shapes.finger(self._hand.cell).pad.corners[[0, 7]]
        point = np.array([[high[0]], [0], [low[2] + 0.7 * (high[2] - low[2])]])
        return jnp.concatenate(rotations.place(self._hand.finger_poses(hand, angle)[2::2], point), axis=1)

    def points(self, now: Snapshot) -> jax.Array:
        ends = jnp.stack(rotations.place(now.poses[: len(self._ends)], self._ends.transpose(2, 0, 1)), axis=-1)
        return jnp.vstack([self._fingertips(now.hand, now.angle), ends.reshape(-1, 3)])

    def votes(self, params: Any, images: Images, hand: jax.Array) -> Votes:
        outputs, count = jnp.asarray(self._network.apply(params, images.colours)), len(self._sizes)
        grids = [
            (
                window._replace(step=_PATCH * window.step)
                .places((shape[0] // _PATCH, shape[1] // _PATCH))
                .reshape(-1, 2),
                window.step,
            )
            for window, shape in self._view.all(hand)
        ]
        origins = jnp.vstack([places for places, _ in grids])
        steps = jnp.concatenate([jnp.full(len(places), step) for places, step in grids])
        offsets = _PATCH * steps[:, None, None] * outputs[:, count : 3 * count].reshape(-1, count, 2)
        return Votes(
            origins,
            steps,
            origins[:, None] + offsets,
            2 * outputs[:, :count],
            outputs[:, 3 * count : 4 * count],
            outputs[:, 4 * count :].reshape(len(steps), -1, 2),
        )

    def loss(self, votes: Votes, pixels: jax.Array, yaws: jax.Array, slack: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Takes where the points truly appear. Errors within `slack` metres are free. Also returns the errors."""
        metres = self._metres

        def length(vectors: jax.Array) -> jax.Array:
            return metres * jnp.sqrt((vectors**2).sum(axis=-1) + 1e-3)

        near = length(votes.origins[:, None] - pixels) < self._sizes + metres * votes.steps[:, None]
        shown, share = near.any(axis=0), near / (near.sum(axis=0) + 1e-6)
        each = jnp.log(jnp.maximum(length(votes.places - pixels) - slack, 0) + 0.004)
        weights = jax.nn.softmax(votes.logits, axis=0)
        places, headings = votes.tally()
        errors = length(places - pixels)
        found = -jnp.log((weights * near).sum(axis=0) + 1e-6) + (weights * each).sum(axis=0)
        located = (share * each).sum(axis=0) + found + jnp.log(jnp.maximum(errors - slack, 0) + 0.001)
        spreads = metres * votes.spreads()
        located += 0.3 * (jnp.log(spreads) + jnp.log1p((jax.lax.stop_gradient(errors) / spreads) ** 2 / 3) * 2)
        wanted = jnp.stack([jnp.cos(2 * yaws), jnp.sin(2 * yaws)], axis=-1)
        turned = (share[:, _FINGERS + 1 :: 2, None] * jnp.abs(votes.headings - wanted)).sum(axis=0) + jnp.abs(
            headings - wanted
        )
        return (shown * located).mean() + (turned * ~np.array(self._layout.is_round)[:, None]).mean(), jnp.where(
            shown, errors, jnp.nan
        )

    def _remembered(self, memory: Memory, votes: Votes, felt: Felt) -> Memory:
        (hand, angle, (target, closed)), camera, lens = felt, self._view.camera, self._view.lens
        places, spreads, tips = votes.tally()[0], votes.spreads(), project(camera, self._fingertips(hand, angle))
        # A late image shows a moving hand where it was, and one at the frame's edge hardly shows it.
        inside = jnp.all((tips > 8) & (tips < np.array([lens.w, lens.h]) - 8))
        trust = inside / (1 + ((target - hand)[:3] ** 2).sum() / (_SLOW / 2) ** 2) + 1e-3
        trust /= 1 + (self._metres * spreads[:_FINGERS].max() / (2 * _SLOW)) ** 2
        sureness = 0.9 * memory.sureness + trust
        shift = memory.shift + trust / sureness * ((places[:_FINGERS] - tips).mean(axis=0) - memory.shift)

        middle, width = project(camera, hand[:3]), robot_shapes.width_of(angle)
        hung = project(camera, hand[:3] - np.outer(np.nan_to_num(self._hangs), [0, 0, 1])) + shift
        apart = self._metres * jnp.linalg.norm(memory.places.reshape(-1, 2, 2).mean(axis=1) - hung, axis=1)
        near = jnp.repeat(~np.isnan(self._hangs) & (apart < _HELD_WITHIN), 2)
        moved = (near & closed & (width > _EMPTY))[:, None] * (middle - memory.tips)
        motion, gripping = (moved**2).sum(axis=1), jnp.abs(width - memory.width) > _EMPTY / 4
        change = (jnp.where(near & gripping, _HANDLED, _CREEP) / self._metres) ** 2 + 0.02 * motion
        before, new = memory.precisions / (1 + memory.precisions * change), 1 / (spreads[_FINGERS:] ** 2 + motion)
        expected = memory.places + moved
        places = expected + (new / (before + new))[:, None] * (places[_FINGERS:] - expected)
        return Memory(shift, sureness, places, before + new, middle, width)

    def percept(self, votes: Votes | None, felt: Felt, memory: Memory) -> tuple[jax.Array, Memory]:
        """Returns what the actor acts on."""
        hand, (target, closed), camera = felt.hand, felt.last, self._view.camera
        width, lag = robot_shapes.width_of(felt.angle), (target - hand) / self._hand.scale
        own = jnp.concatenate(
            [
                target[:2] / 0.2,
                target[2:3] / 0.03 - 3,
                2 * target[3:],
                lag,
                jnp.stack([width / 0.03 - 2, 2.0 * closed - 1]),
            ]
        )
        if votes is None:
            return own, memory
        memory, headings = self._remembered(memory, votes, felt), votes.tally()[1]
        rays = rotations.compose(
            jnp.pad((memory.places - memory.shift - camera.centre) / camera.focal, [(0, 0), (0, 1)], constant_values=1),
            camera.rotation.T,
        )
        rays = rays.reshape(-1, 2, 3)

        def at_height(centres: jax.Array) -> jax.Array:
            reach = (centres[:, None] + self._above_centre - camera.position[2]) / jnp.minimum(rays[..., 2], -0.05)
            return camera.position[:2] + reach[..., None] * rays[..., :2] - target[:2]

        is_held = ~np.isnan(self._hangs)
        resting = at_height(jnp.asarray(self._layout.rests[:, 2]))
        held = at_height(hand[2] - np.nan_to_num(self._hangs))[is_held]
        gaps = (resting[None, :, 1] - held[:, None, 0])[~np.eye(len(is_held), dtype=bool)[is_held]]
        offsets = jnp.concatenate([each.reshape(-1, 2) for each in (resting, held, gaps)])
        aside = jnp.linalg.norm(offsets, axis=1)
        turns = (jnp.arctan2(headings[:, 1], headings[:, 0]) / 2 - target[3])[~np.array(self._layout.is_round)]
        seen = [
            jnp.tanh(offsets / 0.15).ravel(),
            jnp.tanh(offsets / 0.02).ravel(),
            2 * jnp.tanh(aside / 0.02) - 1,
            jnp.tanh(turns / 0.3),
        ]
        return jnp.concatenate([own, *seen]), memory
