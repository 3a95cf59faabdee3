"""The default head: it proposes pushes all around the object in the image, and learns to score them."""

import dataclasses
import math
from typing import Annotated, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pydantic

from aric_jax.formats.schema import Count, NonNegative, Section
from aric_jax.learn import lanes
from aric_jax.learn.head import Choices, Params
from aric_jax.learn.networks import Mlp
from aric_jax.learn.tsallis import q_log
from aric_jax.sim.top_view import foreground
from aric_jax.tasks.pushing import Observation, Pushing

_OUTLINE_POINTS = 64
_SIDE_LANES = np.array([-0.035, -0.015, 0.015, 0.035])


class CandidateConfig(Section):
    kind: Literal["candidates"] = "candidates"
    hidden: tuple[Count, ...] = (64, 64)
    directions: Count = 16
    """Evenly spaced around the object, counted from the direction of the goal."""
    offsets: Annotated[tuple[float, ...], pydantic.Field(min_length=1)] = (-0.5, 0.0, 0.5)
    """Sideways from the object's centre, as shares of the way to its edge."""
    run_ups: Annotated[tuple[NonNegative, ...], pydantic.Field(min_length=1)] = (0.002, 0.018, 0.034)
    """Further back than the refusal rule demands. Every push is equally long, so these set how far the object goes."""
    spread: Annotated[float, pydantic.Field(ge=1)] = 8.0
    """The entropy target is that of an even choice among this many candidates."""


class Silhouette(NamedTuple):
    """An observation boiled down to the approaches (direction and offset) to the object, relative to its centre."""

    centre: jax.Array  # (2,)
    goal: jax.Array  # (2,)
    last_push: jax.Array  # (4,)
    last_motion: jax.Array  # (2,)
    spread: jax.Array  # (2, 2) second moments
    offset: jax.Array  # (approaches,)
    edge: jax.Array  # (1 + side lanes, approaches) where the object begins in the push's own lane, and beside it


@dataclasses.dataclass(frozen=True)
class CandidateHead:
    config: CandidateConfig
    pushing: Pushing
    noise_size = 0

    def perceive(self, observation: Observation) -> Silhouette:
        centre = self.pushing.centre(observation.image)
        outline = self._outline(observation.image) - centre
        through_centre = self._approaches(observation.goal - centre)
        ahead, aside = lanes.in_push_frame(through_centre, outline)
        shares = np.tile(self.config.offsets, self.config.directions)
        offset = shares * jnp.where(shares > 0, aside.max(axis=0), -aside.min(axis=0))
        # The closest start that keeps clear of every outline point, and no closer than the centre.
        room = self.pushing.keep_away**2 - (aside - offset) ** 2
        own = jnp.min(jnp.where(room > 0, ahead - jnp.sqrt(jnp.maximum(room, 0)), 0), axis=0)
        beside = lanes.first_in_lanes(ahead, aside - offset, _SIDE_LANES, 0.01)
        started = jnp.any(observation.last_push != 0)
        return Silhouette(
            centre=centre,
            goal=observation.goal,
            last_push=observation.last_push,
            last_motion=started * (centre - observation.last_centre),
            spread=jnp.mean(outline[:, :, None] * outline[:, None, :], axis=0),
            offset=offset.astype(jnp.float16),
            edge=jnp.concatenate([own[None], beside]).astype(jnp.float16),
        )

    def _outline(self, image: jax.Array) -> jax.Array:
        """Returns (points, 2) positions, taken evenly from the foreground's edge pixels."""
        view = self.pushing.view
        mask = jnp.pad(foreground(image).reshape(view.size, view.size), 1)
        edge = mask[1:-1, 1:-1] & ~(mask[:-2, 1:-1] & mask[2:, 1:-1] & mask[1:-1, :-2] & mask[1:-1, 2:])
        # Counting by rows, then within the row, avoids one long running sum.
        through_row = jnp.cumsum(edge.sum(axis=1))
        wanted = (2 * jnp.arange(_OUTLINE_POINTS) + 1) * through_row[-1] // (2 * _OUTLINE_POINTS)
        row = jnp.minimum((through_row <= wanted[:, None]).sum(axis=1), view.size - 1)
        from_end = edge[row].astype(jnp.float32) @ np.tri(view.size, dtype=np.float32)
        column = (from_end >= (through_row[row] - wanted)[:, None]).sum(axis=1) - 1
        points = jnp.asarray(view.positions().T)[row * view.size + column]
        return jnp.where(through_row[-1] > 0, points, 0)

    def _approaches(self, to_goal: jax.Array) -> jax.Array:
        """Returns (approaches, 3) pushes from the origin."""
        turns = np.repeat(np.arange(self.config.directions), len(self.config.offsets)) / self.config.directions
        angle = (jnp.arctan2(to_goal[1], to_goal[0]) + 2 * np.pi * turns + np.pi) % (2 * np.pi) - np.pi
        return jnp.stack([0 * angle, 0 * angle, angle], axis=1)

    def _candidates(self, seen: Silhouette) -> tuple[jax.Array, jax.Array]:
        """Returns the (candidates, 3) pushes and their (candidates, features) descriptions."""
        runs = len(self.config.run_ups)
        approaches = self._approaches(seen.goal - seen.centre)
        cos, sin = (jnp.tile(part(approaches[:, 2]), runs) for part in (jnp.cos, jnp.sin))
        edge, offset = jnp.tile(seen.edge.astype(jnp.float32), runs), jnp.tile(seen.offset.astype(jnp.float32), runs)
        back = edge[0] - np.repeat(self.config.run_ups, len(approaches))
        wished = seen.centre[:, None] + jnp.stack([cos * back - sin * offset, sin * back + cos * offset])
        bounds = self.pushing.bounds[:2, None]
        start = jnp.clip(wished, -bounds, bounds)

        def turned(vector: jax.Array) -> list[jax.Array]:
            return [cos * vector[0] + sin * vector[1], cos * vector[1] - sin * vector[0]]

        centre, to_goal = turned(seen.centre[:, None] - start), seen.goal - seen.centre
        started = jnp.any(seen.last_push != 0)
        last_end = started * (seen.last_push[:2] + self.pushing.settings.length * seen.last_push[2:] - seen.centre)
        (xx, xy), (_, yy) = seen.spread / lanes.SCALE
        lengths = [
            *centre,
            *jnp.minimum(edge + centre[0], 0.12),
            *turned(to_goal / 2),
            jnp.linalg.norm(to_goal) / 2,
            *turned(seen.centre / 3),
            *turned(2 * (start - wished)),
            jnp.min(bounds[:, 0] - jnp.abs(seen.centre)) / 2,
            *turned(jnp.stack(turned(jnp.array([xx - yy, 2 * xy])))) ,
            xx + yy,
            *turned(last_end),
            *turned(seen.last_motion),
            *turned(seen.last_push[2:] * lanes.SCALE),
        ]
        features = jnp.stack(jnp.broadcast_arrays(*lengths), axis=1) / lanes.SCALE
        return jnp.column_stack([*start, jnp.tile(approaches[:, 2], runs)]), features

    def init(self, key: jax.Array, percept: Silhouette) -> Params:
        return Mlp(self.config.hidden, 1).init(key, self._candidates(percept)[1])

    def choices(self, params: Params, percept: Silhouette, noise: jax.Array) -> Choices:
        pushes, features = self._candidates(percept)
        scores = jnp.asarray(Mlp(self.config.hidden, 1).apply(params, features))[:, 0]
        log_p = jax.nn.log_softmax(scores)
        return Choices(pushes, jnp.exp(log_p), log_p, pushes[jnp.argmax(scores)])

    def target_entropy(self, q: float) -> jax.Array:
        candidates = self.config.directions * len(self.config.offsets) * len(self.config.run_ups)
        return -q_log(-math.log(min(self.config.spread, (candidates + 1) / 2)), q)
