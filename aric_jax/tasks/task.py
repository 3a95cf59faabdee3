"""What a task has to define. Every function takes one environment, and JAX must be able to trace it."""

import abc
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from aric_jax.formats.schema import Section
from aric_jax.sim.catalogue import Catalogue
from aric_jax.sim.pusher import Grip
from aric_jax.sim.randomise import Dice
from aric_jax.tasks.layout import Layout


class Scene(NamedTuple):
    """The true state of the table, in the table frame. Slot 0 is the target, where a task has one."""

    present: jax.Array  # (slots,) the other fields of an empty slot mean nothing
    position: jax.Array  # (slots, 3) of each centre of mass
    orientation: jax.Array  # (slots, 4)
    start_position: jax.Array
    start_orientation: jax.Array
    goal: jax.Array  # (2,)
    in_workspace: jax.Array  # (slots,)


def make_scene(asset: jax.Array, pose: jax.Array, start: jax.Array, goal: jax.Array, workspace: np.ndarray) -> Scene:
    inside = jnp.all(jnp.abs(pose[:, :2]) <= workspace / 2, axis=1)
    return Scene(asset >= 0, pose[:, :3], pose[:, 3:], start[:, :3], start[:, 3:], goal, inside)


class Verdict(NamedTuple):
    success: jax.Array
    failure: jax.Array


class Step(NamedTuple):
    """One push and what came of it."""

    before: Scene
    after: Scene
    verdict: Verdict
    refused: jax.Array


class Task(Section, abc.ABC):
    """A task is its own settings."""

    marks_target: ClassVar[bool] = False
    """Whether the image also holds the target's current and initial masks."""
    default_objects: ClassVar[tuple[str, ...] | None] = None
    """Built-in names; None means the whole library."""

    @property
    def slots(self) -> int:
        """The most objects that are on the table."""
        return 1

    @property
    @abc.abstractmethod
    def draws(self) -> int:
        """The most random numbers that `layout` takes."""

    def grip(self) -> Grip | None:
        """The tool that is held, if any. Dropping it fails the episode."""
        return None

    @abc.abstractmethod
    def goal_outline(self) -> np.ndarray:
        """Returns the (points, 2) polygon to draw around the goal, which may be empty."""

    @abc.abstractmethod
    def check(self, catalogue: Catalogue, workspace: np.ndarray) -> None:
        """Raises an `InputError` if episodes cannot be laid out in a workspace of this (2,) size."""

    @abc.abstractmethod
    def layout(self, dice: Dice, catalogue: Catalogue, workspace: np.ndarray) -> Layout: ...

    @abc.abstractmethod
    def judge(self, scene: Scene) -> Verdict:
        """Either verdict ends the episode. The environment withholds success until everything is at rest."""

    @abc.abstractmethod
    def reward(self, step: Step) -> dict[str, jax.Array]:
        """Returns named terms, which are summed and each logged."""
