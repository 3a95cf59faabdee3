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
from aric_jax.learn.drift import Drift, add_evidence, estimate_drift, no_evidence
from aric_jax.learn.head import Choices, Params
from aric_jax.learn.networks import Mlp
from aric_jax.learn.tsallis import q_log
from aric_jax.sim import rotations
from aric_jax.sim.mapping import stored
from aric_jax.sim.top_view import foreground
from aric_jax.tasks.batch import choose
from aric_jax.tasks.pushing import LastPush, Observation, Pushing

_OUTLINE_POINTS = 64
_LANES = np.array([-0.035, -0.016, 0.0, 0.016, 0.035])
_STILL = 0.002  # a centroid that shifts less than this has not moved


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
    """An episode so far, boiled down to the approaches (a direction and an offset) to the object."""

    seen_centre: jax.Array  # (2,)
    evidence: jax.Array
    drift: Drift
    goal: jax.Array  # (2,)
    last: LastPush
    stalls: jax.Array  # pushes in a row that moved nothing
    spread: jax.Array  # (2, 2) second moments of the outline
    offset: jax.Array  # (approaches,) to the left of the centre
    nearest: jax.Array  # (approaches,) the closest start that is clear, ahead of the centre
    edge: jax.Array  # (lanes, approaches) where the object begins in the push's lane and beside it, likewise

    @property
    def centre(self) -> jax.Array:
        return self.seen_centre - self.drift.mean


@dataclasses.dataclass(frozen=True)
class CandidateHead:
    config: CandidateConfig
    pushing: Pushing
    noise_size = 0

    def perceive(self, observation: Observation, previous: Silhouette | None) -> Silhouette:
        seen_centre, seen_outline = self.pushing.centre(observation.image), self._outline(observation.image)
        evidence, stalls = no_evidence(), jnp.float32(0)
        if previous is not None:
            moved = jnp.linalg.norm(seen_centre - previous.seen_centre) > _STILL
            updated = add_evidence(previous.evidence, self.pushing, observation, seen_outline, moved)
            evidence, stalls = choose(
                observation.last.number > 0, (updated, ~moved * (previous.stalls + 1)), (evidence, stalls)
            )
        drift = stored(estimate_drift(evidence))

        outline = stored(seen_outline - seen_centre)
        through_centre = self._approaches(observation.goal - seen_centre + drift.mean)
        ahead, aside = stored(lanes.in_push_frame(through_centre, outline))
        shares = np.tile(self.config.offsets, self.config.directions)
        offset = stored(shares * jnp.where(shares > 0, aside.max(axis=0), -aside.min(axis=0)))

        def nearest_start(shift_ahead: jax.typing.ArrayLike, shift_aside: jax.typing.ArrayLike) -> jax.Array:
            room = self.pushing.keep_away**2 - (aside + shift_aside - offset) ** 2
            return jnp.min(jnp.where(room > 0, ahead + shift_ahead - jnp.sqrt(jnp.maximum(room, 0)), 0), axis=0)

        # A start must be clear of the object both where it probably is and where the refusal rule sees it.
        nearest = jnp.minimum(nearest_start(0, 0), nearest_start(*lanes.along_push(through_centre, *drift.mean)))
        sideways = rotations.turn(jnp.stack([0 * offset, offset], axis=1), through_centre[:, 2])
        edge = lanes.first_in_lanes(through_centre.at[:, :2].set(sideways), outline, _LANES, 0.01)
        spread = jnp.mean(outline[:, :, None] * outline[:, None, :], axis=0)
        approaches = (part.astype(jnp.float16) for part in (offset, nearest, edge))
        return Silhouette(seen_centre, evidence, drift, observation.goal, observation.last, stalls, spread, *approaches)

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
        parts = jnp.cos(approaches[:, 2]), jnp.sin(approaches[:, 2]), seen.offset, seen.nearest, *seen.edge
        parts = stored([part.astype(jnp.float32) for part in parts])
        cos, sin, offset, nearest, *edges = stored([jnp.concatenate([part] * runs) for part in parts])
        back = nearest - np.repeat(self.config.run_ups, len(approaches))
        wished = [seen.centre[0] + cos * back - sin * offset, seen.centre[1] + sin * back + cos * offset]
        bounds = self.pushing.bounds[:2]
        start = stored([jnp.clip(wished[i], -bounds[i], bounds[i]) for i in range(2)])

        def turned(vector: jax.Array | list[jax.Array]) -> list[jax.Array]:
            return [cos * vector[0] + sin * vector[1], cos * vector[1] - sin * vector[0]]

        ahead, aside = stored(turned([seen.centre[i] - start[i] for i in range(2)]))
        to_goal, last = seen.goal - seen.centre, seen.last.push
        # Zero unless the last push moved nothing, and otherwise larger the more a candidate is like it.
        alike = (seen.stalls > 0) * jnp.maximum(
            0.06 - jnp.sqrt((start[0] - last[0]) ** 2 + (start[1] - last[1]) ** 2), 0
        )
        (xx, xy), (_, yy) = seen.spread / lanes.SCALE
        lengths = [
            ahead,
            aside,
            *(jnp.minimum(edge + ahead, 0.12) for edge in edges),
            *turned(to_goal / 2),
            jnp.linalg.norm(to_goal) / 2,
            *turned(seen.centre / 3),
            *turned([2 * (start[i] - wished[i]) for i in range(2)]),
            jnp.min(bounds - jnp.abs(seen.centre)) / 2,
            *turned(turned([xx - yy, 2 * xy])),
            xx + yy,
            *turned(2 * seen.drift.mean),
            3 * seen.drift.spread(cos, sin),
            3 * seen.drift.spread(-sin, cos),
            alike,
            jnp.minimum(seen.stalls, 3) * lanes.SCALE / 2,
        ]
        features = lanes.as_features(lengths)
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
