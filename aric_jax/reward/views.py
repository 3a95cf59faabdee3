"""The views in which a question is asked: the paper's scene, right, front and bird views, and one from the left."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from aric_jax.formats.skills import SkillTask, Step
from aric_jax.sim import render
from aric_jax.sim.cast import Cast
from aric_jax.sim.hand import Hand, Snapshot

NAMES = ("scene", "right", "front", "bird", "left")
USUAL = NAMES[:4]
LEVEL = ("right", "front", "left")

DISTANCE = 3.0
"""From so far away, sizes hardly change with depth."""

_MARGIN = 1.3


class Framing(NamedTuple):
    """All views look at a step's target, or else at its object, and show a square of side `span` there."""

    subject: int
    span: float
    rotations: dict[str, np.ndarray]

    def turns(self, names: Sequence[str]) -> jax.Array:
        return jnp.float32(np.array([self.rotations[name] for name in names]))

    def camera(self, rotation: jax.Array, now: Snapshot, side: int) -> render.Pinhole:
        place = now.poses[self.subject, :3]
        focus = place.at[2].set(jnp.maximum(place[2], 0.45 * self.span))
        focal = jnp.full(2, side * DISTANCE / self.span)
        return render.Pinhole(jnp.asarray(rotation), focus - DISTANCE * rotation[:, 2], focal, jnp.full(2, side / 2))


def span(task: SkillTask, cast: Cast) -> float:
    """Returns a side that holds the outcome of every step."""
    needs = [0.1, *(2 * cast.radii)]
    for index, step in enumerate(task.skills):
        own, target = cast.actors(step)
        needs.append(cast.heights[own] + (step.length * (index in task.goals) if target < 0 else cast.heights[target]))
    return _MARGIN * float(max(needs))


def framing(task: SkillTask, hand: Hand, cast: Cast, step: Step) -> Framing:
    """The front view faces the robot. The scene view looks the way that the cell's scene camera does."""
    back = np.append(-np.array(hand.cell.workspace.centre), 0) / np.linalg.norm(hand.cell.workspace.centre)
    side, down = np.cross(back, [0, 0, 1]), np.array([0, 0, -1.0])
    axes = {"right": (back, -side), "front": (side, back), "bird": (side, down), "left": (-back, side)}
    turns = {name: np.column_stack([right, np.cross(ahead, right), ahead]) for name, (right, ahead) in axes.items()}
    own, target = cast.actors(step)
    return Framing(
        own if target < 0 else target, span(task, cast), turns | {"scene": hand.cell.table_from_scene[:3, :3]}
    )
