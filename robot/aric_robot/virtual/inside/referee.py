"""Lays episodes out, and scores them, by the same task that training uses."""

import functools
from typing import NamedTuple

import jax
import numpy as np

from aric_jax.formats import transforms
from aric_jax.formats.asset import Asset, load_asset
from aric_jax.formats.cell import Cell
from aric_jax.formats.errors import InputError
from aric_jax.formats.schema import validate
from aric_jax.learn.compile_cache import enable_compile_cache
from aric_jax.sim.catalogue import make_catalogue, starting_rests
from aric_jax.sim.randomise import Dice
from aric_jax.tasks.custom import CustomTask, TaskFile
from aric_jax.tasks.env import EnvConfig
from aric_jax.tasks.push_to_goal import OneObjectTask
from aric_jax.tasks.task import Task, Verdict, make_scene
from aric_robot.virtual.client import Staging

_TRIES = 200
_ROOM = 0.03


class Start(NamedTuple):
    """In the table frame."""

    assets: list[Asset]  # the task's, and then the others
    poses: list[np.ndarray]
    players: int  # how many are the task's
    goal: np.ndarray


class Referee:
    def __init__(self, cell: Cell, staging: Staging):
        enable_compile_cache()
        config = validate(EnvConfig, staging.task, "the task")
        self.task: Task = config.task
        if isinstance(config.task, CustomTask) and staging.task_file:
            self.task = config.task.bound_to(TaskFile(staging.task_file))
        self.assets, self.others = list(map(load_asset, staging.objects)), list(map(load_asset, staging.others))
        self.tool = load_asset(staging.tool) if staging.tool else None
        self.pusher = config.pushing(cell, self.tool).pusher
        self._workspace = np.array(cell.workspace.size, np.float32)
        catalogue = make_catalogue(self.assets, on_pads=False)
        self.task.check(catalogue, self._workspace)

        def draw(key: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
            layout = self.task.layout(Dice(key, self.task.draws), catalogue, self._workspace)
            return layout.asset, layout.poses(catalogue), layout.goal

        scene_of = functools.partial(make_scene, workspace=self._workspace)
        self._draw = jax.jit(draw)
        self._judge = jax.jit(lambda *scene: self.task.judge(scene_of(*scene)))
        # Compiling later would starve the robot's connection.
        start = self.lay_out(np.random.default_rng(0), None)
        self.judge(start, start.poses)

    def lay_out(self, random: np.random.Generator, goal: np.ndarray | None) -> Start:
        for _ in range(_TRIES):
            asset, pose, drawn = map(np.array, self._draw(random.integers(2**32, size=2, dtype=np.uint32)))
            wanted = drawn if goal is None else goal
            if not isinstance(self.task, OneObjectTask):
                pose[:, :2] += wanted - drawn
            elif np.linalg.norm(pose[0, :2] - wanted) < self.task.start_distance:
                continue
            poses = list(transforms.from_pose(pose[asset >= 0]))
            start = Start([self.assets[index] for index in asset[asset >= 0]], poses, len(poses), wanted)
            if not self.judge(start, poses).success and all(self._add(start, each, random) for each in self.others):
                return start
        raise InputError("the objects do not fit on its table, away from the goal and from each other.")

    def _add(self, start: Start, asset: Asset, random: np.random.Generator) -> bool:
        def radius(thing: Asset, pose: np.ndarray) -> float:
            return float(np.linalg.norm(thing.collision.points @ pose[:2, :3].T, axis=1).max())

        rests = starting_rests(asset, on_pads=False)
        rest = transforms.from_pose(rests[random.integers(len(rests))].pose)
        taken = [(pose[:2, 3], radius(thing, pose)) for thing, pose in zip(start.assets, start.poses, strict=True)]
        taken.append((start.goal, np.linalg.norm(self.task.goal_outline(), axis=1).max(initial=0) + _ROOM))
        for place in random.uniform(-0.5, 0.5, (20, 2)) * self._workspace:
            if all(np.linalg.norm(place - centre) > size + radius(asset, rest) + _ROOM for centre, size in taken):
                start.assets.append(asset)
                start.poses.append(
                    transforms.rigid(position=(*place, 0)) @ transforms.turned("z", random.uniform(0, 7)) @ rest
                )
                return True
        return False

    def judge(self, start: Start, poses: list[np.ndarray]) -> Verdict:
        slots = np.arange(self.task.slots)
        now, then = (transforms.to_pose(np.array(each))[slots % start.players] for each in (poses, start.poses))
        asset = np.where(slots < start.players, 0, -1)
        return jax.device_get(self._judge(asset, *(each.astype(np.float32) for each in (now, then, start.goal))))
