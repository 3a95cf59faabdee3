"""The default head: it proposes pushes all around what it sees in the image, and learns to score them."""

import dataclasses
import math
from typing import Annotated, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pydantic

from aric_jax.formats.schema import Count, NonNegative, Section
from aric_jax.learn import lanes
from aric_jax.learn.clues.goal import Focus, GoalClues, View
from aric_jax.learn.drift import Drift, add_evidence, estimate_drift, no_evidence
from aric_jax.learn.head import Choices, Params
from aric_jax.learn.networks import Mlp
from aric_jax.learn.tsallis import q_log
from aric_jax.sim import rotations
from aric_jax.sim.mapping import stored
from aric_jax.sim.top_view import foreground
from aric_jax.tasks.batch import choose
from aric_jax.tasks.pushing import Observation

_OUTLINE_POINTS = 64
_LANES = np.array([-0.035, -0.016, 0.0, 0.016, 0.035])
_STILL = 0.001  # a centroid that shifts less than this has not moved
_UNUSABLE = -1e4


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
    """One thing to push, boiled down to the approaches (a direction and an offset) to it."""

    seen: jax.Array  # whether there is any such thing
    centre: jax.Array  # (2,) corrected for the camera's estimated error
    goal: jax.Array  # (2,)
    spread: jax.Array  # (2, 2) second moments of the outline
    offset: jax.Array  # (approaches,) to the left of the centre
    nearest: jax.Array  # (approaches,) the closest start that is clear, ahead of the centre
    edge: jax.Array  # (lanes, approaches) where it begins in the push's lane and beside it, likewise


class Impression(NamedTuple):
    """All that the head keeps of an episode so far."""

    seen_centres: jax.Array  # (2, 2) of the target, and of all the foreground
    evidence: jax.Array
    drift: Drift
    last_start: jax.Array  # (2,)
    stalls: jax.Array  # pushes in a row that moved nothing
    silhouettes: list[Silhouette]
    memory: jax.Array  # the clues' own
    clues: list[jax.Array]  # each (candidates,) or a scalar
    usable: jax.Array  # (candidates,)


class _Starts(NamedTuple):
    """Each is (candidates,), or a list of such."""

    pushes: jax.Array  # (candidates, 3)
    cos: jax.Array
    sin: jax.Array
    start: list[jax.Array]
    wished: list[jax.Array]  # where it would start, were the workspace larger
    edges: list[jax.Array]


@dataclasses.dataclass(frozen=True)
class CandidateHead:
    config: CandidateConfig
    clues: GoalClues
    noise_size = 0

    def perceive(self, observation: Observation, previous: Impression | None) -> Impression:
        pushing, mask = self.clues.pushing, foreground(observation.image)
        seen_centres = jnp.stack([pushing.centre(observation.image), pushing.view.centre(mask)])
        seen_outline = pushing.view.outline(mask, self.clues.outline_points)
        evidence, stalls, moved = no_evidence(), jnp.float32(0), jnp.array(False)
        if previous is not None:
            moved = jnp.any(jnp.linalg.norm(seen_centres - previous.seen_centres, axis=1) > _STILL)
            updated = add_evidence(previous.evidence, pushing, observation, seen_outline, moved)
            continued = (updated, ~moved * (previous.stalls + 1))
            evidence, stalls = choose(observation.last.number > 0, continued, (evidence, stalls))
        drift = stored(estimate_drift(evidence))

        silhouettes = [self._silhouette(focus, drift.mean) for focus in self.clues.foci(observation, drift.mean)]
        centres = jnp.stack([silhouette.centre for silhouette in silhouettes])
        view = View(observation, drift.mean, seen_outline - drift.mean, centres, moved)
        memory = self.clues.remember(view, None if previous is None else previous.memory)
        pushes = jnp.concatenate([self._starts(silhouette).pushes for silhouette in silhouettes])
        clues = [jnp.asarray(clue, jnp.float16) for clue in self.clues.describe(view, memory, pushes)]
        usable = jnp.repeat(jnp.array([each.seen for each in silhouettes]), len(pushes) // len(silhouettes))
        usable &= ~self.clues.is_futile(view, memory, pushes)
        last_start = observation.last.push[:2]
        return Impression(seen_centres, evidence, drift, last_start, stalls, silhouettes, memory, clues, usable)

    def _silhouette(self, focus: Focus, drift: jax.Array) -> Silhouette:
        pushing = self.clues.pushing
        seen_centre = pushing.view.centre(focus.mask)
        outline = stored(pushing.view.outline(focus.mask, _OUTLINE_POINTS) - seen_centre)
        through_centre = self._approaches(focus.goal - seen_centre + drift)
        ahead, aside = stored(lanes.in_push_frame(through_centre, outline))
        shares = np.tile(self.config.offsets, self.config.directions)
        offset = stored(shares * jnp.where(shares > 0, aside.max(axis=0), -aside.min(axis=0)))

        def nearest_start(shift_ahead: jax.typing.ArrayLike, shift_aside: jax.typing.ArrayLike) -> jax.Array:
            beyond = jnp.maximum(jnp.abs(aside + shift_aside - offset) - pushing.pusher.footprint.half_width, 0)
            room = pushing.keep_away**2 - beyond**2
            return jnp.min(jnp.where(room > 0, ahead + shift_ahead - jnp.sqrt(jnp.maximum(room, 0)), 0), axis=0)

        # A start must be clear of the object both where it probably is and where the refusal rule sees it.
        nearest = jnp.minimum(nearest_start(0, 0), nearest_start(*lanes.along_push(through_centre, *drift)))
        sideways = rotations.turn(jnp.stack([0 * offset, offset], axis=1), through_centre[:, 2])
        wide = self.clues.lane_scale()
        edge = lanes.first_in_lanes(through_centre.at[:, :2].set(sideways), outline, wide * _LANES, wide * 0.01)
        spread = jnp.mean(outline[:, :, None] * outline[:, None, :], axis=0)
        approaches = (part.astype(jnp.float16) for part in (offset, nearest, edge))
        return Silhouette(focus.mask.any(), seen_centre - drift, focus.goal, spread, *approaches)

    def _approaches(self, to_goal: jax.Array) -> jax.Array:
        """Returns (approaches, 3) pushes from the origin."""
        turns = np.repeat(np.arange(self.config.directions), len(self.config.offsets)) / self.config.directions
        angle = (jnp.arctan2(to_goal[1], to_goal[0]) + 2 * np.pi * turns + np.pi) % (2 * np.pi) - np.pi
        return jnp.stack([0 * angle, 0 * angle, angle], axis=1)

    def _starts(self, seen: Silhouette) -> _Starts:
        runs, angle = len(self.config.run_ups), self._approaches(seen.goal - seen.centre)[:, 2]
        parts = stored(
            [
                part.astype(jnp.float32)
                for part in (jnp.cos(angle), jnp.sin(angle), seen.offset, seen.nearest, *seen.edge)
            ]
        )
        cos, sin, offset, nearest, *edges = stored([jnp.concatenate([part] * runs) for part in parts])
        back, bounds = nearest - np.repeat(self.config.run_ups, len(angle)), self.clues.pushing.bounds
        wished = [seen.centre[0] + cos * back - sin * offset, seen.centre[1] + sin * back + cos * offset]
        start = stored([jnp.clip(wished[i], -bounds[i], bounds[i]) for i in range(2)])
        return _Starts(jnp.column_stack([*start, jnp.tile(angle, runs)]), cos, sin, start, wished, edges)

    def _describe(self, percept: Impression, seen: Silhouette) -> tuple[jax.Array, list[jax.Array]]:
        """Returns the (candidates, 3) pushes at one silhouette, and their features."""
        pushes, cos, sin, start, wished, edges = self._starts(seen)

        def turned(vector: jax.Array | list[jax.Array]) -> list[jax.Array]:
            return [cos * vector[0] + sin * vector[1], cos * vector[1] - sin * vector[0]]

        ahead, aside = stored(turned([seen.centre[i] - start[i] for i in range(2)]))
        from_last = jnp.sqrt((start[0] - percept.last_start[0]) ** 2 + (start[1] - percept.last_start[1]) ** 2)
        to_goal, ((xx, xy), (_, yy)) = seen.goal - seen.centre, seen.spread / lanes.SCALE
        return pushes, jnp.broadcast_arrays(
            ahead,
            aside,
            *(jnp.minimum(edge + ahead, 0.12) for edge in edges),
            *turned(to_goal / 2),
            jnp.linalg.norm(to_goal) / 2,
            *turned(seen.centre / 3),
            *turned([2 * (start[i] - wished[i]) for i in range(2)]),
            jnp.min(self.clues.pushing.bounds[:2] - jnp.abs(seen.centre)) / 2,
            *turned(turned([xx - yy, 2 * xy])),
            xx + yy,
            *turned(2 * percept.drift.mean),
            3 * percept.drift.spread(cos, sin),
            3 * percept.drift.spread(-sin, cos),
            (percept.stalls > 0) * jnp.maximum(0.06 - from_last, 0),  # how like a push that just failed
            jnp.minimum(percept.stalls, 3) * lanes.SCALE / 2,
        )

    def _candidates(self, percept: Impression) -> tuple[jax.Array, jax.Array]:
        """Returns the (candidates, 3) pushes and their (candidates, features) descriptions."""
        pushes, features = zip(*(self._describe(percept, seen) for seen in percept.silhouettes), strict=True)
        joined = [jnp.concatenate(columns) for columns in zip(*features, strict=True)]
        return jnp.concatenate(pushes), lanes.as_features(joined + [clue.astype(jnp.float32) for clue in percept.clues])

    def init(self, key: jax.Array, percept: Impression) -> Params:
        return Mlp(self.config.hidden, 1).init(key, self._candidates(percept)[1])

    def choices(self, params: Params, percept: Impression, noise: jax.Array) -> Choices:
        pushes, features = self._candidates(percept)
        scores = jnp.where(
            percept.usable, jnp.asarray(Mlp(self.config.hidden, 1).apply(params, features))[:, 0], _UNUSABLE
        )
        log_p = jnp.maximum(jax.nn.log_softmax(scores), -60)
        return Choices(pushes, jnp.exp(log_p), log_p, pushes[jnp.argmax(scores)])

    def target_entropy(self, q: float) -> jax.Array:
        candidates = self.config.directions * len(self.config.offsets) * len(self.config.run_ups)
        return -q_log(-math.log(min(self.config.spread, (candidates + 1) / 2)), q)
