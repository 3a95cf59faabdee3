"""All that a skill policy's networks and its simulation are built around."""

import dataclasses
import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

from aric_jax.assets.casting import make_cast
from aric_jax.demos.keys import find_keys
from aric_jax.demos.scene import Scene
from aric_jax.formats.asset import load_asset
from aric_jax.formats.cell import Cell
from aric_jax.formats.schema import Section, Vector3
from aric_jax.learn.skills.config import SkillConfig
from aric_jax.learn.skills.eyes import Eyes, Felt, Memory
from aric_jax.learn.skills.head import SkillHead
from aric_jax.reward import feasibility
from aric_jax.sim.cast import Cast
from aric_jax.sim.hand import Hand
from aric_jax.sim.windows import Images, Windows
from aric_jax.tasks.skill_env import Command
from aric_jax.tasks.skill_layout import SkillLayout

_AHEAD = 0.005  # the detail is centred so far beyond an inserted object's tip


class Part(Section):
    """What the demonstrations showed of one role."""

    down: Vector3
    poses: tuple[tuple[float, ...], ...]
    hang: float | None
    """How far its centre lies below the fingertips when it is held."""


def parts_of(scene: Scene) -> tuple[Part, ...]:
    task, shown = scene.record.task, [scene.demonstration(index) for index in scene.replayed]
    parts = []
    for role, name in enumerate(task.cast):
        picks = [index for index, step in enumerate(task.skills) if step.skill == "pick" and step.object == name]
        moments = [each.moments(find_keys(task, each.track)[pick].end) for each in shown for pick in picks[:1]]
        hang = float(np.median([now.hand[2] - now.poses[role, 2] for now in moments])) if picks else None
        poses = tuple(tuple(each.simulated_poses[0, role].tolist()) for each in shown)
        parts.append(Part(down=scene.cast.downs[role].tolist(), poses=poses, hang=hang))
    return tuple(parts)


@dataclasses.dataclass(frozen=True)
class Setting:
    config: SkillConfig
    cell: Cell
    parts: Sequence[Part]
    folder: Path
    """Holds the roles' assets under `objects`."""

    def __post_init__(self) -> None:
        _ = self.eyes  # all that is cached must be made outside of JAX's traces

    @functools.cached_property
    def cast(self) -> Cast:
        assets = [load_asset(self.folder / "objects" / str(index)) for index in range(len(self.parts))]
        return make_cast(self.config.task, assets, np.array([part.down for part in self.parts]))

    @functools.cached_property
    def hand(self) -> Hand:
        return Hand(self.cell, self.config.task.control)

    @functools.cached_property
    def layout(self) -> SkillLayout:
        return SkillLayout(self.config.task, self.cast, np.array([part.poses for part in self.parts]).swapaxes(0, 1))

    @functools.cached_property
    def view(self) -> Windows:
        roles = [self.cast.names.index(step.object) for step in self.config.task.skills if step.skill == "insert"]
        reaches = [(self.parts[role].hang or 0) + self.layout.rests[role, 2] + _AHEAD for role in roles]
        return Windows(self.cell, float(reaches[0]) if reaches else None)

    @functools.cached_property
    def eyes(self) -> Eyes:
        return Eyes(self.hand, self.cast, self.layout, self.view, np.array([part.hang for part in self.parts], float))

    @property
    def head(self) -> SkillHead:
        return SkillHead(self.config.training.actor_hidden)

    def percept(self, eyes: Any, images: Images, felt: Felt, memory: Memory) -> tuple[jax.Array, Memory]:
        votes = self.eyes.votes(eyes, images, felt.hand) if self.config.training.image else None
        return self.eyes.percept(votes, felt, memory)

    def new_weights(self, key: jax.Array) -> dict[str, Any]:
        """Returns those of all that goes to the robot."""
        zeros, keys = jax.numpy.zeros, jax.random.split(key, 3)
        images, eyes = self.view.blank(), self.eyes.init(keys[0])
        felt = Felt(zeros(6), zeros(()), Command(zeros(6), zeros((), bool)))
        percept, _ = self.percept(eyes, images, felt, self.eyes.blank)
        predictor = feasibility.Predictor().init(keys[1], *feasibility.inputs(self.view, images, zeros(6), zeros(())))
        return {"eyes": eyes, "actor": self.head.init(keys[2], percept), "predictor": predictor}
