"""What a task has to define. Every function takes one environment, and JAX must be able to trace it."""

from typing import NamedTuple, Protocol

import jax
import numpy as np

from aric_jax.sim.randomise import Dice


class Layout(NamedTuple):
    """Where an episode starts. The environment adds a resting pose and a yaw to each object."""

    asset: jax.Array  # (slots,) index into the run's objects
    position: jax.Array  # (slots, 2) of each centre of mass
    goal: jax.Array  # (2,)


class Scene(NamedTuple):
    """The true state of the table, in the table frame."""

    position: jax.Array  # (slots, 3) of each centre of mass
    orientation: jax.Array  # (slots, 4)
    goal: jax.Array  # (2,)
    in_workspace: jax.Array  # (slots,)


class Verdict(NamedTuple):
    success: jax.Array
    failure: jax.Array


class Step(NamedTuple):
    """One push and what came of it."""

    before: Scene
    after: Scene
    verdict: Verdict
    refused: jax.Array


class Task(Protocol):
    @property
    def slots(self) -> int:
        """How many objects are on the table."""

    @property
    def goal_radius(self) -> float:
        """How large to draw the goal."""

    def check(self, workspace: np.ndarray) -> None:
        """Raises an `InputError` if episodes cannot be laid out in a workspace of this (2,) size."""

    def layout(self, dice: Dice, assets: int, workspace: np.ndarray) -> Layout: ...

    def judge(self, scene: Scene) -> Verdict:
        """Either verdict ends the episode. The environment withholds success until everything is at rest."""

    def reward(self, step: Step) -> dict[str, jax.Array]:
        """Returns named terms, which are summed and each logged."""
