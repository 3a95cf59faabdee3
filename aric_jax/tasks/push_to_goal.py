"""Push one object into a circular goal (ARIC, section V-C)."""

from typing import Annotated, Literal

import jax
import jax.numpy as jnp
import numpy as np
import pydantic

from aric_jax.formats.errors import InputError
from aric_jax.formats.schema import NonNegative, Positive
from aric_jax.sim.catalogue import Catalogue
from aric_jax.sim.randomise import Dice
from aric_jax.tasks.layout import Layout, lay_down
from aric_jax.tasks.task import Scene, Step, Task, Verdict

_TRIES = 16


class OneObjectTask(Task):
    """Lays out one object and a goal."""

    goal_radius: Positive = 0.04
    """Success is the centre of mass within this distance of the goal (section V-C)."""
    start_region: Annotated[float, pydantic.Field(gt=0, le=1)] = 0.7
    """Object and goal start in this central share of the workspace's sides: 28 cm of 40."""
    start_distance: Positive = 0.1
    """The least distance between them."""

    @property
    def draws(self) -> int:
        return 4 * _TRIES + 3

    def goal_outline(self) -> np.ndarray:
        angles = np.linspace(0, 2 * np.pi, 48)
        return self.goal_radius * np.column_stack([np.cos(angles), np.sin(angles)])

    def check(self, catalogue: Catalogue, workspace: np.ndarray) -> None:
        if self.start_distance <= self.goal_radius:
            raise InputError("task.start_distance must exceed task.goal_radius, or episodes would start solved.")
        if self.start_distance > 0.65 * self.start_region * np.linalg.norm(workspace):
            raise InputError("task.start_distance does not fit in task.start_region of this workspace.")

    def layouts(self, dice: Dice, catalogue: Catalogue, workspace: np.ndarray, count: int) -> Layout:
        half = self.start_region * workspace / 2
        # Opposite corners stand in if every draw is too close.
        corners = np.tile([half, -half], (count, 1, 1, 1))
        pairs = jnp.concatenate([dice.uniform(-half, half, (count, _TRIES, 2, 2)), corners], axis=1)
        apart = jnp.linalg.norm(pairs[:, :, 0] - pairs[:, :, 1], axis=-1) >= self.start_distance
        chosen = pairs[np.arange(count), jnp.argmax(apart, axis=1)]
        return lay_down(dice, catalogue, dice.below(len(catalogue.points), (count, 1)), chosen[:, :1], chosen[:, 1])

    def layout(self, dice: Dice, catalogue: Catalogue, workspace: np.ndarray) -> Layout:
        return jax.tree.map(lambda field: field[0], self.layouts(dice, catalogue, workspace, 1))


class GoalTask(OneObjectTask):
    progress_reward: NonNegative = 3.0
    """For each metre gained. With this and the penalties at zero, the reward is the paper's sparse one."""
    refusal_penalty: NonNegative = 0.1
    failure_penalty: NonNegative = 0.5

    def judge(self, scene: Scene) -> Verdict:
        return Verdict(success=_distance(scene) < self.goal_radius, failure=~scene.in_workspace[0])

    def reward(self, step: Step) -> dict[str, jax.Array]:
        return {
            "success": 1.0 * step.verdict.success,
            "progress": self.progress_reward * (_distance(step.before) - _distance(step.after)),
            "refusal": -self.refusal_penalty * step.refused,
            "failure": -self.failure_penalty * step.verdict.failure,
        }


class PushToGoal(GoalTask):
    name: Literal["push_to_goal"] = "push_to_goal"


def _distance(scene: Scene) -> jax.Array:
    return jnp.linalg.norm(scene.position[0, :2] - scene.goal)
