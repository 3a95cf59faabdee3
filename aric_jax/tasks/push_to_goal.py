"""Push one object into a circular goal (ARIC, section V-C)."""

from typing import Annotated, Literal

import jax
import jax.numpy as jnp
import numpy as np
import pydantic

from aric_jax.formats.errors import InputError
from aric_jax.formats.schema import NonNegative, Positive, Section
from aric_jax.sim.randomise import Dice
from aric_jax.tasks.task import Layout, Scene, Step, Verdict

_TRIES = 16


class PushToGoal(Section):
    name: Literal["push_to_goal"] = "push_to_goal"
    goal_radius: Positive = 0.04
    """Success is the centre of mass within this distance of the goal (section V-C)."""
    start_region: Annotated[float, pydantic.Field(gt=0, le=1)] = 0.7
    """Object and goal start in this central share of the workspace's sides: 28 cm of 40."""
    start_distance: Positive = 0.1
    """The least distance between them."""
    progress_reward: NonNegative = 3.0
    """For each metre gained. With this and the penalties at zero, the reward is the paper's sparse one."""
    refusal_penalty: NonNegative = 0.1
    failure_penalty: NonNegative = 0.5

    @property
    def slots(self) -> int:
        return 1

    def check(self, workspace: np.ndarray) -> None:
        if self.start_distance <= self.goal_radius:
            raise InputError("task.start_distance must exceed task.goal_radius, or episodes would start solved.")
        if self.start_distance > 0.65 * self.start_region * np.linalg.norm(workspace):
            raise InputError("task.start_distance does not fit in task.start_region of this workspace.")

    def layout(self, dice: Dice, assets: int, workspace: np.ndarray) -> Layout:
        half = self.start_region * workspace / 2
        # Opposite corners stand in if every draw is too close.
        pairs = jnp.concatenate([dice.uniform(-half, half, (_TRIES, 2, 2)), np.array([[half, -half]])])
        position, goal = pairs[jnp.argmax(jnp.linalg.norm(pairs[:, 0] - pairs[:, 1], axis=1) >= self.start_distance)]
        return Layout(dice.below(assets, (1,)), position[None], goal)

    def judge(self, scene: Scene) -> Verdict:
        return Verdict(success=_distance(scene) < self.goal_radius, failure=~scene.in_workspace[0])

    def reward(self, step: Step) -> dict[str, jax.Array]:
        return {
            "success": 1.0 * step.verdict.success,
            "progress": self.progress_reward * (_distance(step.before) - _distance(step.after)),
            "refusal": -self.refusal_penalty * step.refused,
            "failure": -self.failure_penalty * step.verdict.failure,
        }


def _distance(scene: Scene) -> jax.Array:
    return jnp.linalg.norm(scene.position[0, :2] - scene.goal)
