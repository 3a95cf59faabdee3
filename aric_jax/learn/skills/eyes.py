"""A skill policy's image encoder. It finds the fingertips, and the base and the top of each object.

The fingertips are known from the robot, so where they appear tells how far the camera is from its calibration. With
that taken out, the other points become offsets from the hand.
"""

from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from aric_jax.reward.feasibility import neighbours, patches
from aric_jax.sim import robot_shapes, rotations, windows
from aric_jax.sim.cast import Cast
from aric_jax.sim.hand import Hand, Snapshot
from aric_jax.sim.windows import Images, Windows, project
from aric_jax.tasks.skill_env import Command
from aric_jax.tasks.skill_layout import SkillLayout

_PATCH, _WIDTH = 4, 32
_FINGERS = 2
_SLOW = 0.003  # a step


class Felt(NamedTuple):
    """What the robot knows of itself."""

    hand: jax.Array
    angle: jax.Array
    last: Command


class Votes(NamedTuple):
    """Of every patch of both windows, for every point."""

    origins: jax.Array  # (patches, 2) in the frame
    steps: jax.Array  # (patches,) the frame's pixels for each of the window's
    places: jax.Array  # (patches, points, 2)
    logits: jax.Array  # (patches, points)
    headings: jax.Array  # (patches, roles, 2) the cosine and the sine of twice the yaw

    def tally(self) -> tuple[jax.Array, jax.Array]:
        weights = jax.nn.softmax(self.logits, axis=0)[..., None]
        tops = jax.lax.stop_gradient(weights[:, _FINGERS + 1 :: 2])
        return (weights * self.places).sum(axis=0), (tops * self.headings).sum(axis=0)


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
    def __call__(self, wide: jax.Array, close: jax.Array) -> jax.Array:
        return jnp.concatenate([_Voter(self.outputs)(image) for image in (wide, close)])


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
        self._network = _Network(3 * len(self._sizes) + 2 * roles)

    def init(self, key: jax.Array) -> Any:
        return self._network.init(key, jnp.zeros((*windows.WIDE, 3)), jnp.zeros((*windows.CLOSE, 3)))

    def _fingertips(self, hand: jax.Array, angle: jax.Array) -> jax.Array:
        low, high = robot_shapes.finger(self._hand.cell).pad.corners[[0, 7]]
        point = np.array([[high[0]], [0], [low[2] + 0.7 * (high[2] - low[2])]])
        return jnp.concatenate(rotations.place(self._hand.finger_poses(hand, angle)[2::2], point), axis=1)

    def points(self, now: Snapshot) -> jax.Array:
        ends = jnp.stack(rotations.place(now.poses[: len(self._ends)], self._ends.transpose(2, 0, 1)), axis=-1)
        return jnp.vstack([self._fingertips(now.hand, now.angle), ends.reshape(-1, 3)])

    def votes(self, params: Any, images: Images, hand: jax.Array) -> Votes:
        outputs, count = jnp.asarray(self._network.apply(params, images.wide, images.close)), len(self._sizes)
        grids = [
            (
                window._replace(step=_PATCH * window.step)
                .places((shape[0] // _PATCH, shape[1] // _PATCH))
                .reshape(-1, 2),
                window.step,
            )
            for window, shape in ((self._view.wide, windows.WIDE), (self._view.close(hand), windows.CLOSE))
        ]
        origins = jnp.vstack([places for places, _ in grids])
        steps = jnp.concatenate([jnp.full(len(places), step) for places, step in grids])
        offsets = _PATCH * steps[:, None, None] * outputs[:, count : 3 * count].reshape(-1, count, 2)
        return Votes(
            origins,
            steps,
            origins[:, None] + offsets,
            2 * outputs[:, :count],
            outputs[:, 3 * count :].reshape(len(steps), -1, 2),
        )

    def loss(self, votes: Votes, pixels: jax.Array, yaws: jax.Array, slack: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Takes where the points truly appear. Errors within `slack` metres are free. Also returns the errors."""
        metres = self._view.distance / self._view.lens.fl_x

        def length(vectors: jax.Array) -> jax.Array:
            return metres * jnp.sqrt((vectors**2).sum(axis=-1) + 1e-3)

        near = length(votes.origins[:, None] - pixels) < self._sizes + metres * votes.steps[:, None]
        shown, share = near.any(axis=0), near / (near.sum(axis=0) + 1e-6)
        each = jnp.log(jnp.maximum(length(votes.places - pixels) - slack, 0) + 0.004)
        weights = jax.nn.softmax(votes.logits, axis=0)
        places, headings = votes.tally()
        errors = length(places - pixels)
        found = -jnp.log((weights * near).sum(axis=0) + 1e-6) + (weights * each).sum(axis=0)
        located = (share * each).sum(axis=0) + found + jnp.log(jnp.maximum(errors - slack, 0) + 0.002)
        wanted = jnp.stack([jnp.cos(2 * yaws), jnp.sin(2 * yaws)], axis=-1)
        turned = (share[:, _FINGERS + 1 :: 2, None] * jnp.abs(votes.headings - wanted)).sum(axis=0) + jnp.abs(
            headings - wanted
        )
        return (shown * located).mean() + (turned * ~np.array(self._layout.is_round)[:, None]).mean(), jnp.where(
            shown, errors, jnp.nan
        )

    def percept(self, votes: Votes | None, felt: Felt, drift: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Returns what the actor acts on, and the new `drift`: the image's shift in pixels, and how sure that is."""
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
            return own, drift
        (places, headings), tips = votes.tally(), project(camera, self._fingertips(hand, felt.angle))
        # A late image shows a moving hand where it was, and one at the frame's edge hardly shows it.
        inside = jnp.all((tips > 8) & (tips < np.array([self._view.lens.w, self._view.lens.h]) - 8))
        trust = inside / (1 + ((target - hand)[:3] ** 2).sum() / (_SLOW / 2) ** 2) + 1e-3
        sureness = 0.9 * drift[2] + trust
        shift = drift[:2] + trust / sureness * ((places[:_FINGERS] - tips).mean(axis=0) - drift[:2])
        rays = rotations.compose(
            jnp.pad((places[_FINGERS:] - shift - camera.centre) / camera.focal, [(0, 0), (0, 1)], constant_values=1),
            camera.rotation.T,
        )
        rays = rays.reshape(-1, 2, 3)

        def at_height(centres: jax.Array) -> jax.Array:
            reach = (centres[:, None] + self._above_centre - camera.position[2]) / jnp.minimum(rays[..., 2], -0.05)
            return camera.position[:2] + reach[..., None] * rays[..., :2] - target[:2]

        is_held = ~np.isnan(self._hangs)
        resting, held = (
            at_height(jnp.asarray(self._layout.rests[:, 2])),
            at_height(hand[2] - np.nan_to_num(self._hangs))[is_held],
        )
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
        return jnp.concatenate([own, *seen]), jnp.append(shift, sureness)
