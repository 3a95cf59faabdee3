"""Who answers the projection questions, and the labeller that is built in."""

import functools
from collections.abc import Sequence
from typing import Literal, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np

from aric_jax.formats.skills import Question, SkillTask
from aric_jax.reward import relations, views
from aric_jax.sim import robot_shapes, rotations, scenery
from aric_jax.sim.cast import Cast
from aric_jax.sim.hand import Hand, Snapshot, tip_pose
from aric_jax.sim.mapping import each_scene, in_batches, on_all_cores
from aric_jax.sim.scenery import Scenery
from aric_jax.sim.windows import project

_SIDE = 112
_BATCH = 16
_GRIP_LINE = np.linspace([-robot_shapes.STROKE / 2, 0, -0.01], [robot_shapes.STROKE / 2, 0, -0.01], 41).T


class Query(NamedTuple):
    step: int
    stage: Literal["pre", "post"]

    def question(self, task: SkillTask) -> Question:
        return getattr(task.template(task.skills[self.step]), self.stage)


class Labeller(Protocol):
    name: str

    def answers(self, query: Query, moments: Snapshot, names: Sequence[str] = views.USUAL) -> np.ndarray:
        """Returns what each of the named views says of a batch of moments: (moments, views) booleans."""

    def label(self, query: Query, moments: Snapshot) -> np.ndarray:
        """True where every usual view agrees."""
        return np.asarray(self.answers(query, moments).all(axis=1))


def is_done(labeller: Labeller, task: SkillTask, moments: Snapshot) -> np.ndarray:
    return np.all([labeller.label(Query(step, "post"), moments) for step in task.goals], axis=0)


class GeometricLabeller(Labeller):
    """It reads rendered masks and depth. It is no VLM."""

    name = "geometric"

    def __init__(self, task: SkillTask, hand: Hand, cast: Cast):
        self._task, self._cast = task, cast
        self._framings = [views.framing(task, hand, cast, step) for step in task.skills]
        self._pixel = views.span(task, cast) / _SIDE
        self._scenery = Scenery.of(hand, cast, 0.95 * self._pixel, robot=scenery.TIPS)
        self._batch = jax.jit(self._answer_batch, static_argnums=(0, 1))

    def answers(self, query: Query, moments: Snapshot, names: Sequence[str] = views.USUAL) -> np.ndarray:
        return in_batches(
            lambda some: on_all_cores(self._batch, (query, tuple(names), self._scenery), some), moments, _BATCH
        )

    def _answer_batch(self, query: Query, names: Sequence[str], drawn: Scenery, moments: Snapshot) -> jax.Array:
        kinds = np.isin(names, views.LEVEL), np.equal(names, "bird")
        every = self._framings[query.step].turns(names), *kinds
        return each_scene(lambda now: jax.lax.map(lambda view: self._answer(query, drawn, now, view), every), moments)

    def _answer(self, query: Query, drawn: Scenery, now: Snapshot, view: tuple[jax.Array, ...]) -> jax.Array:
        step, framing = self._task.skills[query.step], self._framings[query.step]
        camera = framing.camera(view[0], now, _SIDE)
        bodies = dict(zip(("object", "target"), self._cast.actors(step), strict=True))

        @functools.cache
        def actor(name: str) -> relations.Shown:
            body = bodies.get(name, -1)
            depth = drawn.draw(now, camera, (_SIDE, _SIDE), scenery.TIPS if body < 0 else [scenery.CAST + body]).depth
            height = camera.position[2] + depth * camera.rays(depth.shape)[2].reshape(depth.shape)  # type: ignore[arg-type]
            return relations.Shown(depth, height, self._cast.heights[body])

        grip = project(camera, jnp.stack(rotations.place(tip_pose(now.hand), _GRIP_LINE), axis=1))
        glance = relations.Glance(actor, grip, self._pixel, view[1], view[2])
        return jnp.all(jnp.array([relations.holds(each, step, glance) for each in query.question(self._task).holds]))
