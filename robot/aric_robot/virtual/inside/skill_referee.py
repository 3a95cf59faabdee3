"""Lays out the episodes of a skill task, and scores them by its true success test."""

import jax
import numpy as np

from aric_jax.assets.casting import make_cast
from aric_jax.formats import transforms
from aric_jax.formats.asset import load_asset
from aric_jax.formats.skills import SkillTask
from aric_jax.learn.compile_cache import enable_compile_cache
from aric_jax.sim.hand import Hand, Snapshot, to_hand
from aric_jax.tasks.skill_layout import SkillLayout
from aric_jax.tasks.skill_success import TrueSuccess
from aric_robot.virtual.client import Staging
from aric_robot.virtual.inside.world import World


class SkillReferee:
    def __init__(self, world: World, task: SkillTask, staging: Staging):
        enable_compile_cache()
        self._world, self.task = world, task
        self.cast = make_cast(task, list(map(load_asset, staging.objects)))
        self._draw = jax.jit(SkillLayout(task, self.cast).poses)
        self._judge = jax.jit(TrueSuccess(task, Hand(world.cell, task.control), self.cast))
        # Compiling later would starve the robot's connection.
        self._done(self.lay_out(np.random.default_rng(0)))

    def lay_out(self, random: np.random.Generator) -> np.ndarray:
        """Returns each body's pose in the table frame."""
        poses = transforms.from_pose(self._draw(random.integers(2**32, size=2, dtype=np.uint32)))
        cap = self.cast.cap
        return np.array([*poses, *([poses[cap.housing] @ transforms.from_pose(cap.pose)] if cap else [])])

    def poses(self) -> np.ndarray:
        world = self._world
        return np.array([world.table_from_world @ world.pose(thing.name) for thing in world.things])

    def hand(self) -> np.ndarray:
        return to_hand(self._world.table_from_world @ self._world.tip())

    def _done(self, poses: np.ndarray) -> bool:
        now = Snapshot(*map(np.float32, (self.hand(), self._world.data.qpos[6], transforms.to_pose(poses))))  # type: ignore[arg-type]
        return bool(self._judge(now))

    def success(self) -> bool:
        return len(self._world.things) == len(self.cast.bodies) and self._done(self.poses())
