"""A scene's demonstrations, in the forms in which training uses them."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from aric_jax.demos.keys import find_keys
from aric_jax.demos.scene import Demonstration, Scene
from aric_jax.learn.skills.eyes import Felt
from aric_jax.learn.skills.setting import Setting
from aric_jax.reward.labeller import Query
from aric_jax.reward.model import Moment
from aric_jax.sim import robot_shapes
from aric_jax.sim.hand import Snapshot
from aric_jax.sim.windows import Images
from aric_jax.tasks.skill_env import Command


class Episode(NamedTuple):
    felt: Felt  # as recorded
    actions: np.ndarray
    aligned: Moment | None  # from the replay, if it succeeded


def joined(trees: list[Any]) -> Any:
    return jax.tree.map(lambda *leaves: np.concatenate(leaves), *trees)


def picked(tree: Any, rows: Any) -> Any:
    return jax.tree.map(lambda leaf: np.asarray(leaf)[rows], tree)


class Shown:
    def __init__(self, scene: Scene, setting: Setting):
        self._scene, self._setting = scene, setting
        self.replayed: list[Demonstration] = [scene.demonstration(index) for index in scene.replayed]
        self.episodes = [self._episode(index) for index in range(len(scene.record.episodes))]

    def _episode(self, index: int) -> Episode:
        each, count = self._scene.demonstration(index), self._scene.record.episodes[index].steps
        before = np.vstack([each.hands[:1], each.targets[:-1]]).astype(np.float32)
        angles = np.array([robot_shapes.finger_angle(width) for width in each.widths], np.float32)
        fields: Any = before, np.append(False, each.closed[:-1])
        last = Command(*fields)
        actions = np.column_stack(
            [((each.targets - before) / self._setting.hand.scale).clip(-1, 1), 2.0 * each.closed - 1]
        )
        fields = each.hands.astype(np.float32), angles, last
        aligned = Moment(each.moments(np.s_[:count]), last) if index in self._scene.replayed else None
        return Episode(Felt(*fields), actions.astype(np.float32), aligned)

    @property
    def moments(self) -> Moment:
        return joined([each.aligned for each in self.episodes if each.aligned])

    @functools.cached_property
    def _frames(self) -> tuple[list[Images], list[np.ndarray]]:
        cut: Callable[..., Images] = jax.jit(self._setting.view.cut)
        images, pictures = [], []
        for index, episode in enumerate(self.episodes):
            frames = list(self._scene.frames(index))
            own = [
                cut(rgb, depth, hand) for (rgb, depth), hand in zip(frames, np.asarray(episode.felt.hand), strict=True)
            ]
            images.append(jax.tree.map(lambda *leaves: np.stack(leaves), *jax.device_get(own)))
            pictures += [frames[0][0], frames[-1][0]]
        return images, pictures

    @property
    def images(self) -> list[Images]:
        return self._frames[0]

    @property
    def tables(self) -> list[np.ndarray]:
        """Things and shadows differ from frame to frame, and are mostly darker than the bare table."""
        return [np.percentile(self._frames[1][:20], 75, axis=0).astype(np.uint8)] if len(self.episodes) > 2 else []

    def known_answers(self) -> dict[Query, tuple[Snapshot, Snapshot]]:
        """Returns, for each question that training asks, moments of which it is true and moments of which it is not."""
        task, known = self._setting.config.task, {}
        keys = [find_keys(task, each.track) for each in self.replayed]

        def at(steps: list[list[int]]) -> Snapshot:
            return joined([each.moments(np.array(own)) for each, own in zip(self.replayed, steps, strict=True)])

        for index in range(len(task.skills)):
            earlier = [own[index - 1].end if index else 0 for own in keys]
            known[Query(index, "pre")] = (
                at([[own[index].start - 1, own[index].start] for own in keys]),
                at([[0, step] for step in earlier]),
            )
            if index in task.goals:
                before = [max(own[index].start - 8, 0) for own in keys]
                known[Query(index, "post")] = at([[-2, -1]] * len(keys)), at([[0, step] for step in before])
        return known
