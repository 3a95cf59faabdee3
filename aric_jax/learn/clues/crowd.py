"""Clues for turning a target and parting it from its neighbours."""

import dataclasses
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from aric_jax.learn import lanes
from aric_jax.learn.clues.goal import Focus, GoalClues, View, true_outline
from aric_jax.sim import rotations
from aric_jax.sim.top_view import foreground
from aric_jax.tasks import repose
from aric_jax.tasks.env import PushEnv, State
from aric_jax.tasks.pushing import Observation

_NEIGHBOUR_RADIUS = 0.06
_USUAL_TRAVEL = 0.05
_TURNS = np.radians(np.arange(-90, 91, 5), dtype=np.float32)
_HARMONICS = np.arange(2, 5)
_TURN_PER_LEVER = 14.0  # radians for each metre that a push passes the centre by: a first guess, which masks correct
_GUESS_ERROR, _SHAPE_ERROR = 0.5, 0.05
_NO_STALLS = np.full(3 * 5, 9, np.float32)  # five pushes, far off the table
_SECTORS, _SURFACE_POINTS = 16, 160


class Crowd(NamedTuple):
    centres: jax.Array  # (slots, 2)
    outlines: jax.Array  # (slots, sectors, 2) relative to the centres
    turn: jax.Array  # 1 - (q . q0)^2
    yaw: jax.Array


@dataclasses.dataclass(frozen=True)
class CrowdClues(GoalClues):
    distance: float
    rotation: float
    outline_points: ClassVar[int] = 128

    def foci(self, observation: Observation, drift: jax.Array) -> list[Focus]:
        """The target, and what lies around the nearest pixel of anything else."""
        view, (target, others) = self.pushing.view, _masks(observation)
        centre, (x, y) = view.centre(target), view.positions()
        nearest = jnp.asarray(view.positions())[
            :, jnp.argmin(jnp.where(others, jnp.hypot(x - centre[0], y - centre[1]), 9))
        ]
        middle = nearest + 0.02 * (nearest - centre) / (jnp.linalg.norm(nearest - centre) + 1e-6)
        neighbour = others & (jnp.hypot(x - middle[0], y - middle[1]) < _NEIGHBOUR_RADIUS)
        return [Focus(target, jnp.zeros(2)), Focus(neighbour, centre - drift)]

    def remember(self, view: View, memory: jax.Array | None) -> jax.Array:
        """Returns the target's estimated turn, its centre as seen, and the last pushes if they moved nothing."""
        image, last, centre = view.observation.image, view.observation.last, view.centres[0] + view.drift
        if memory is None:
            return jnp.concatenate([jnp.zeros(1), centre, _NO_STALLS])
        shift = jnp.linalg.norm(centre - memory[1:3])
        lever = rotations.turn(memory[1:3] - view.drift - last.push[:2], -last.push[2])[1]
        guess = memory[0] + _TURN_PER_LEVER * jnp.clip(lever, -0.04, 0.04) * jnp.minimum(shift / 0.025, 1)
        now, first = (self._harmonics(image[..., channel].ravel() > 0) for channel in (3, 4))
        mismatch = jnp.abs(now - first * np.exp(1j * np.outer(_TURNS, _HARMONICS))) ** 2
        cost = mismatch.sum(axis=1) / _SHAPE_ERROR**2 + (_TURNS - guess) ** 2 / _GUESS_ERROR**2
        turn = (last.number > 0) * jnp.sum(jax.nn.softmax(-cost / 2) * _TURNS)
        stalls = jnp.where(view.moved | (last.number == 0), _NO_STALLS, jnp.append(last.push, memory[3:-3]))
        return jnp.concatenate([turn[None], centre, stalls])

    def is_futile(self, view: View, memory: jax.Array, pushes: jax.Array) -> jax.Array:
        """In clutter many starts are taken. The refusal rule would stop those, and a repeat would fail again."""
        difference = pushes - memory[3:].reshape(-1, 1, 3)
        repeats = (jnp.hypot(difference[..., 0], difference[..., 1]) < 0.012) & (jnp.cos(difference[..., 2]) > 0.85)
        least = self.pushing.keep_away - self.pushing.pusher.footprint.radius
        return repeats.any(axis=0) | (self._clearance(view, pushes, view.drift) < lanes.room(least))

    def _harmonics(self, mask: jax.Array) -> jax.Array:
        """Returns complex moments of a mask's outline, which turn with it."""
        x, y = (self.pushing.view.outline(mask, 48) - self.pushing.view.centre(mask)).T
        z = (x + 1j * y) / jnp.sqrt(jnp.mean(x * x + y * y) + 1e-9)
        return jnp.array([jnp.mean(z ** int(power) / (jnp.abs(z) + 1e-3) ** int(power - 2)) for power in _HARMONICS])

    def describe(self, view: View, memory: jax.Array, pushes: jax.Array) -> list[jax.Array]:
        pushing, (target, others), centre = self.pushing, _masks(view.observation), view.centres[0]
        points = jnp.where(others.any(), pushing.view.outline(others, 64) - view.drift, 5)
        weight = others.sum() * pushing.view.pixel**2 / 0.008 / len(points)
        at_target = jnp.arange(len(pushes)) < len(pushes) // 2
        # Either the target moves, or the neighbour does.
        in_neighbour = jnp.linalg.norm(points - view.centres[1], axis=1) < _NEIGHBOUR_RADIUS
        shift = _USUAL_TRAVEL * jnp.where(at_target, -1, in_neighbour[:, None])
        ahead, aside = lanes.along_push(pushes, *(points - centre).T[..., None])
        before, after = jnp.linalg.norm(points - centre, axis=1), jnp.sqrt((ahead + shift) ** 2 + aside**2)
        lever = lanes.along_push(pushes, *(centre - pushes[:, :2]).T)[1]
        neighbour = jnp.where(others.any(), view.centres[1] - centre, 0)
        first_area = jnp.maximum((view.observation.image[..., 4] > 0).sum(), 1)
        blocking = lanes.first_in_lanes(pushes, points, np.array([-0.04, 0, 0.04]), 0.02)
        return [
            *(part for r in (before, after) for part in self._crowding(r, weight)),
            *(part / 2 for part in lanes.along_push(pushes, *neighbour)),
            jnp.where(others.any(), jnp.linalg.norm(neighbour), 0.2).clip(0, 0.2) - self.distance,
            *jnp.clip(blocking, -0.1, 0.2) / 2,
            *(self._clearance(view, pushes, shift) for shift in (view.drift, 0 * view.drift)),
            lanes.SCALE * at_target,
            lanes.SCALE * memory[0],
            lanes.SCALE * jnp.abs(memory[0]),
            at_target * lever * jnp.tanh(4 * memory[0]),
            lanes.SCALE * jnp.minimum(jnp.abs(target.sum() / first_area - 1), 1),
            jnp.minimum(view.observation.last.number, 5) * lanes.SCALE / 5,
        ]

    def _clearance(self, view: View, pushes: jax.Array, shift: jax.Array) -> jax.Array:
        """Of starts from the foreground, were it `shift` nearer to where it is seen. A start within it has none."""
        top = self.pushing.view
        x, y = (pushes[:, :2] + view.drift - shift).T
        column, row = (
            jnp.clip(value / top.pixel + top.size / 2, 0, top.size - 1).astype(jnp.int32) for value in (x, -y)
        )
        within = foreground(view.observation.image)[row * top.size + column]
        return jnp.where(within, -0.05, lanes.clearance(self.pushing.pusher.footprint, pushes, view.outline + shift))

    def _crowding(self, distances: jax.Array, weight: jax.Array) -> list[jax.Array]:
        within = (jnp.sum(jnp.maximum(self.distance * reach - distances, 0), axis=0) for reach in (0.9, 1.3))
        return [jnp.minimum(distances.min(axis=0), 0.15) - 0.08, *(weight * total for total in within)]

    def truth(self, env: PushEnv, state: State, observation: Observation) -> Any:
        pose, (x, y, _) = state.objects.pose, env.surface_points(state.objects, _SURFACE_POINTS)
        outlines = jax.vmap(true_outline, (0, 0, None))(x - pose[:, :1], y - pose[:, 1:2], _SECTORS)
        w, _, _, z = rotations.multiply(pose[0, 3:], state.start_pose[0, 3:] * np.array([1, -1, -1, -1]))
        crowd = Crowd(
            pose[:, :2], outlines, repose.turn(env.scene(state)), 2 * jnp.arctan2(z * jnp.sign(w), jnp.abs(w))
        )
        return super().truth(env, state, observation)._replace(more=crowd)

    def appraise(self, truth: Any, pushes: jax.Array) -> list[jax.Array]:
        crowd, footprint = truth.more, self.pushing.pusher.footprint
        outlines = crowd.centres[:, None] + crowd.outlines.astype(jnp.float32)
        # Guess that whatever lies first in the lane is carried straight to the end of the stroke.
        ahead, aside = lanes.in_push_frame(pushes, crowd.centres)
        edges = jax.vmap(lambda outline: lanes.first_in_lanes(pushes, outline, np.zeros(1), 0.018)[0])(outlines)
        edges = jnp.where(ahead > 0, edges, lanes.NOTHING)
        travel = (edges <= edges.min(axis=0)) * jnp.clip(
            self.pushing.settings.length + footprint.radius - edges, 0, 0.08
        )
        before = jnp.linalg.norm(crowd.centres[1:] - crowd.centres[0], axis=1)
        after = jnp.hypot((ahead + travel)[1:] - (ahead + travel)[0], aside[1:] - aside[0])
        in_the_way = jnp.where((ahead[1:] > ahead[0]) & (jnp.abs(aside[1:] - aside[0]) < 0.07), ahead[1:] - ahead[0], 1)
        return [
            *super().appraise(truth, pushes),
            *(part for distances in (before, after) for part in self._shortfalls(distances)),
            travel[0],
            travel[1:].sum(axis=0),
            jnp.sum(travel[1:] * jnp.abs(aside[1:]), axis=0) / lanes.SCALE,
            jnp.min(in_the_way, axis=0, initial=0.2) / 2,
            *(_room(crowd, pushes[:, :2] + shift) for shift in (0, -truth.seen_offset)),
            lanes.SCALE * jnp.sqrt(crowd.turn / self.rotation).clip(0, 1.5),
            lanes.SCALE * (crowd.turn > self.rotation),
            lanes.SCALE * crowd.yaw.clip(-1.5, 1.5),
            travel[0] / lanes.SCALE * aside[0].clip(-0.06, 0.06) * jnp.tanh(4 * crowd.yaw),
            travel[0] / lanes.SCALE * jnp.abs(aside[0]).clip(0, 0.06),
        ]

    def _shortfalls(self, distances: jax.Array) -> list[jax.Array]:
        short = self.distance - distances
        count = jnp.clip(0.5 + short / 0.015, 0, 1).sum(axis=0)
        return [jnp.maximum(short, 0).sum(axis=0), jnp.max(short, axis=0, initial=-0.06), count * lanes.SCALE / 2]


def _room(crowd: Crowd, starts: jax.Array) -> jax.Array:
    """Returns roughly how far (pushes, 2) starts lie outside the nearest neighbour, less a typical margin."""
    x, y = (starts[:, i] - crowd.centres[1:, i, None] for i in range(2))
    sector = jnp.minimum((jnp.arctan2(y, x) / (2 * np.pi) + 0.5) * _SECTORS, _SECTORS - 1).astype(jnp.int32)
    radii = jnp.linalg.norm(crowd.outlines[1:].astype(jnp.float32), axis=-1)
    outside = jnp.sqrt(x * x + y * y) - jnp.take_along_axis(radii, sector, axis=1)
    return 2 * (jnp.clip(jnp.min(outside, axis=0, initial=1), -0.01, 0.05) - 0.02)


def _masks(observation: Observation) -> tuple[jax.Array, jax.Array]:
    target = observation.image[..., 3].ravel() > 0
    return target, foreground(observation.image) & ~target
