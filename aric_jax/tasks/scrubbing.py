"""Sweep every block out of a square with a held brush (ARIC, section V-C)."""

from typing import Annotated, Literal

import jax
import jax.numpy as jnp
import numpy as np
import pydantic

from aric_jax.formats.errors import InputError
from aric_jax.formats.schema import NonNegative, Positive, with_defaults
from aric_jax.sim.catalogue import Catalogue
from aric_jax.sim.pusher import Grip
from aric_jax.sim.randomise import Dice
from aric_jax.tasks.layout import Layout, first_that_fit, lay_down
from aric_jax.tasks.task import Scene, Step, Task, Verdict

_TRIES = 32
_BLOCK = 0.025

Blocks = Annotated[int, pydantic.Field(ge=1, le=12)]


class Scrubbing(Task):
    default_objects = ("block",)

    name: Literal["scrubbing"] = "scrubbing"
    tool: Annotated[Grip, with_defaults(object="brush")] = Grip(object="brush")
    side: Positive = 0.14
    """Of the square, whose centre is the goal (section V-C). A block is out when its centre is."""
    fewest_blocks: Blocks = 4
    most_blocks: Blocks = 8
    start_region: Annotated[float, pydantic.Field(gt=0, le=1)] = 0.7
    """The square lies anywhere within this central share of the workspace's sides."""
    block_reward: NonNegative = 0.15
    """For each block removed. One that is pushed back in costs as much."""
    refusal_penalty: NonNegative = 0.1
    failure_penalty: NonNegative = 0.5

    @property
    def slots(self) -> int:
        return self.most_blocks

    @property
    def draws(self) -> int:
        return 3 + 5 * _TRIES * self.slots

    def grip(self) -> Grip:
        return self.tool

    def goal_outline(self) -> np.ndarray:
        return np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) * self.side / 2

    def check(self, catalogue: Catalogue, workspace: np.ndarray) -> None:
        if self.fewest_blocks > self.most_blocks:
            raise InputError("task.fewest_blocks must not exceed task.most_blocks.")
        if not 2 * _BLOCK <= self.side <= self.start_region * workspace.min():
            raise InputError("task.side must be at least 0.05 m, and fit in task.start_region of this workspace.")
        width = 2 * np.linalg.norm(catalogue.rests.outline, axis=-1).max()
        if self.most_blocks * width**2 > self.side**2:
            raise InputError(
                f"{self.most_blocks} objects {width:.3f} m across do not fit in a square of {self.side} m."
            )

    def layout(self, dice: Dice, catalogue: Catalogue, workspace: np.ndarray) -> Layout:
        room = (self.start_region * workspace - self.side) / 2
        inner = (self.side - _BLOCK) / 2
        shape = (self.slots, _TRIES)
        goal = dice.uniform(-room, room, (2,))
        asset, position = dice.below(len(catalogue.points), shape), goal + dice.uniform(-inner, inner, (*shape, 2))
        wanted = self.fewest_blocks + dice.below(self.most_blocks - self.fewest_blocks + 1)
        return first_that_fit(lay_down(dice, catalogue, asset, position, goal), catalogue, wanted)

    def judge(self, scene: Scene) -> Verdict:
        return Verdict(success=self._left(scene) == 0, failure=jnp.array(False))

    def reward(self, step: Step) -> dict[str, jax.Array]:
        return {
            "success": 1.0 * step.verdict.success,
            "blocks": self.block_reward * (self._left(step.before) - self._left(step.after)),
            "refusal": -self.refusal_penalty * step.refused,
            "failure": -self.failure_penalty * step.verdict.failure,
        }

    def _left(self, scene: Scene) -> jax.Array:
        return jnp.sum(scene.present & jnp.all(jnp.abs(scene.position[:, :2] - scene.goal) <= self.side / 2, axis=1))
