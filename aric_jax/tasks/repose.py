"""Turn a target and part it from its neighbours, so that a camera can see more of it (ARIC, section V-A)."""

from typing import Annotated, Literal

import jax
import jax.numpy as jnp
import numpy as np
import pydantic

from aric_jax.formats.schema import NonNegative, Positive
from aric_jax.sim.catalogue import Catalogue
from aric_jax.sim.randomise import Dice
from aric_jax.tasks.layout import Layout, first_that_fit, lay_down
from aric_jax.tasks.task import Scene, Step, Task, Verdict

_TRIES = 48
_STILL = 0.002  # metres, or a change of quaternion


class Repose(Task):
    marks_target = True

    name: Literal["repose"] = "repose"
    most_objects: Annotated[int, pydantic.Field(ge=1, le=8)] = 5
    distance: Positive = 0.12
    """Success needs every other centre further than this from the target's (section V-A),"""
    rotation: Annotated[float, pydantic.Field(gt=0, lt=1)] = 0.2
    """and 1 - (q . q0)^2 above this, which is a turn of 53 degrees."""
    start_region: Annotated[float, pydantic.Field(gt=0, le=1)] = 0.7
    progress_reward: NonNegative = 0.5
    """For closing the whole of either gap. At zero, only the paper's rewards are left."""
    idle_penalty: NonNegative = 0.1
    """For a push that moves nothing (section V-A)."""
    failure_penalty: NonNegative = 0.5

    @property
    def slots(self) -> int:
        return self.most_objects

    @property
    def draws(self) -> int:
        return 256 + 1 + 5 * _TRIES * self.slots

    def goal_outline(self) -> np.ndarray:
        return np.zeros((0, 2))

    def check(self, catalogue: Catalogue, workspace: np.ndarray) -> None:
        """Any objects will do: one that finds no room is left out."""

    def layout(self, dice: Dice, catalogue: Catalogue, workspace: np.ndarray) -> Layout:
        count, half, shape = len(catalogue.points), self.start_region * workspace / 2, (self.slots, _TRIES)
        # Each slot draws from its own share of the shuffled objects, so none appears twice if there are enough.
        shuffled = jnp.argsort(dice.uniform(0, 1, (count,)))
        asset = shuffled[
            (np.arange(self.slots)[:, None] + self.slots * dice.below(max(count // self.slots, 1), shape)) % count
        ]
        position = dice.uniform(-half, half, (*shape, 2))
        if self.slots > 1:
            # The first neighbour starts within `distance`; were there no room for it, the target would be alone.
            unit = position[1] / half
            reach, angle = self.distance * jnp.sqrt((unit[:, 0] + 1) / 2), np.pi * unit[:, 1]
            near = position[0, 0] + reach[:, None] * jnp.stack([jnp.cos(angle), jnp.sin(angle)], axis=1)
            position = position.at[1].set(near)
            asset = asset.at[1].set(jnp.where(jnp.all(jnp.abs(near) <= half, axis=1), asset[1], -1))
        tries = lay_down(dice, catalogue, asset, position, jnp.zeros(2))
        layout = first_that_fit(tries, catalogue, wanted=1 + dice.below(self.slots))
        alone = (np.arange(self.slots) > 0) & (layout.asset[min(1, self.slots - 1)] < 0)
        return layout._replace(asset=jnp.where(alone, -1, layout.asset))

    def judge(self, scene: Scene) -> Verdict:
        apart = jnp.all(neighbour_distances(scene) > self.distance)
        return Verdict(success=apart & (turn(scene) > self.rotation), failure=~scene.in_workspace[0])

    def reward(self, step: Step) -> dict[str, jax.Array]:
        before, after = step.before, step.after
        change = jnp.abs(jnp.hstack([after.position - before.position, (after.orientation - before.orientation) / 10]))
        return {
            "success": 1.0 * step.verdict.success,
            "progress": self.progress_reward * (self._gaps(before) - self._gaps(after)),
            "idle": -self.idle_penalty * (change.max() < _STILL),
            "failure": -self.failure_penalty * step.verdict.failure,
        }

    def _gaps(self, scene: Scene) -> jax.Array:
        crowding = jnp.sum(jnp.maximum(1 - neighbour_distances(scene) / self.distance, 0))
        return 2 * crowding + jnp.maximum(1 - jnp.sqrt(turn(scene) / self.rotation), 0)


def neighbour_distances(scene: Scene) -> jax.Array:
    """Between centres, along the table. An empty slot is a metre away."""
    return jnp.where(scene.present[1:], jnp.linalg.norm(scene.position[1:, :2] - scene.position[0, :2], axis=1), 1)


def turn(scene: Scene) -> jax.Array:
    return jnp.maximum(1 - jnp.sum(scene.orientation[0] * scene.start_orientation[0]) ** 2, 0)
