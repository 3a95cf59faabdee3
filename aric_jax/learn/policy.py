"""Using a trained policy: run it, evaluate it, export it."""

import dataclasses
from collections.abc import Callable, Sequence
from pathlib import Path

import jax
import numpy as np
import numpy.typing as npt

from aric_jax.assets.library import load_objects
from aric_jax.formats.cell import load_cell
from aric_jax.formats.errors import InputError
from aric_jax.formats.files import PathLike, absolute, atomic_folder, check_replaceable
from aric_jax.learn import buckets, bundle, film
from aric_jax.learn.compile_cache import enable_compile_cache
from aric_jax.learn.config import with_code
from aric_jax.learn.head import Choices, Percept
from aric_jax.learn.rollout import Rollout
from aric_jax.learn.scores import EVALUATION, Score, score
from aric_jax.learn.skills import bundle as skill_bundle
from aric_jax.learn.skills import policy as skills
from aric_jax.learn.workdir import read_policy
from aric_jax.tasks.custom import TaskFile
from aric_jax.tasks.env import PushEnv
from aric_jax.tasks.pushing import LastPush, Observation

MAX_EPISODES = 1_000_000

_ALTERNATIVES = 72


class Policy:
    """Chooses the pushes of one episode at a time. It remembers them, so call `reset` between episodes."""

    def __init__(self, trained: bundle.Bundle):
        self.bundle = trained
        self.pushing = trained.pushing
        self._choose = jax.jit(self._choice)
        self.reset()

    def reset(self) -> None:
        self._percept: Percept | None = None
        self._push, self._number = np.zeros(3, np.float32), 0

    def act(
        self,
        image: npt.ArrayLike,
        goal: npt.ArrayLike,
        last_refused: bool = False,
        possible: Callable[[np.ndarray], bool] = lambda push: True,
    ) -> np.ndarray:
        """Returns the next push (x, y, theta) in the table frame.

        Args:
            image: the uint8 top view, as `pushing.image` makes it.
            goal: (x, y) in the table frame.
            last_refused: whether the push that this policy last returned was refused.
            possible: rules out pushes for reasons that the image does not show, such as the arm's reach. The best
                push that it allows is taken, or else the best of all.
        """
        image, goal, shape = np.asarray(image), np.asarray(goal, np.float32), self.pushing.image_shape
        if image.shape != shape or image.dtype != np.uint8:
            raise InputError(f"the image must be uint8 of shape {shape}, not {image.dtype} {image.shape}.")
        if not image.any():
            raise InputError("the image is all background: there is nothing to push.")
        if goal.shape != (2,) or not np.all(np.abs(goal) <= self.pushing.bounds[:2]):
            raise InputError(f"the goal must be (x, y) within +-{self.pushing.bounds[:2]} m of the workspace's centre.")
        last = (self._push, np.bool_(last_refused and self._number > 0), np.int32(self._number))
        choices, self._percept = self._choose(image, goal, last, self._percept)
        actions, _, log_p, best = jax.device_get(choices)
        ranked = [best, *actions[np.argsort(-log_p, kind="stable")[1:_ALTERNATIVES]]]
        self._push, self._number = np.asarray(next(filter(possible, ranked), best)), self._number + 1
        return self._push.copy()

    def _choice(
        self, image: jax.Array, goal: jax.Array, last: Sequence[jax.Array], previous: Percept | None
    ) -> tuple[Choices, Percept]:
        head = self.bundle.head
        percept = head.perceive(Observation(image, goal, LastPush(*last)), previous)
        return head.choices(self.bundle.actor, percept, jax.numpy.zeros(head.noise_size)), percept


def load_policy(policy: PathLike) -> Policy | skills.SkillPolicy:
    """Opens a bundle, or the best policy of a workdir."""
    if skill_bundle.is_skill_policy(folder := buckets.local(policy)):
        return skills.SkillPolicy(skill_bundle.read_policy(folder))
    return Policy(read_policy(folder))


def evaluate(
    policy: PathLike,
    objects: Sequence[PathLike] | None = None,
    episodes: int = 1000,
    seed: int = 0,
    physics: str = "auto",
    video: PathLike | None = None,
    cell: PathLike | None = None,
    config: PathLike | None = None,
) -> Score | skills.SkillScore:
    """Scores a policy on fresh episodes, with the randomisation that it was trained with.

    Args:
        policy: a workdir or a bundle.
        objects: asset folders or built-in names; by default, those of its training.
        episodes: how many.
        seed: chooses the episodes. No seed repeats those of training or validation.
        physics: "auto", "native", "mjx" or "warp".
        video: an .mp4, .gif or .webp file in which to show some episodes.
        cell: a cell file; by default, that of its training.
        config: the Python file of your own task, if it was trained on one.
    """
    if not 0 < episodes <= MAX_EPISODES or seed < 0:
        raise InputError(f"--episodes must be from 1 to {MAX_EPISODES:,}, and --seed must not be negative.")
    if video is not None:
        film.check_video_path(absolute(video))
    enable_compile_cache()
    if skill_bundle.is_skill_policy(folder := buckets.local(policy)):
        if objects is not None or config is not None:
            raise InputError(
                "a policy from demonstrations knows only its own objects and task: no --objects or --config."
            )
        learned = skill_bundle.read_policy(folder)
        if cell is not None:
            learned = dataclasses.replace(
                learned, setting=dataclasses.replace(learned.setting, cell=load_cell(cell, scene=True))
            )
        return skills.score(learned, episodes, seed, physics, None if video is None else absolute(video))
    trained = read_policy(folder)
    settings = trained.config if config is None else with_code(trained.config, TaskFile(absolute(config)))
    setup = trained.setup if objects is None else trained.setup._replace(assets=load_objects(objects))
    if cell is not None:
        setup, size = setup._replace(cell=load_cell(cell)), setup.cell.workspace.size
        if setup.cell.workspace.size != size:
            raise InputError(f"--cell has a workspace of {setup.cell.workspace.size} m; the policy's is {size} m.")
    env = PushEnv(settings, setup, physics)
    rollout = Rollout(env, settings.make_head(env.pushing), settings.training.environments)
    result = score(rollout, trained.actor, episodes, EVALUATION, seed, progress=True)
    if video is not None:
        film.write_video(film.record(rollout, trained.actor, seed), absolute(video))
    return result


def export(workdir: PathLike, out: PathLike, overwrite: bool = False) -> Path:
    """Writes a workdir's best policy as a self-contained bundle, and returns its folder."""
    folder = absolute(out)
    check_replaceable(folder, bundle.MARKER, overwrite)
    source = buckets.local(workdir)
    with atomic_folder(folder) as scratch:
        if skill_bundle.is_skill_policy(source):
            skill_bundle.write_bundle(skill_bundle.read_policy(source), scratch)
        else:
            bundle.write_bundle(read_policy(source), scratch)
    return folder
