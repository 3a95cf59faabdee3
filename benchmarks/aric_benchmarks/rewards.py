"""How often a run's reward model, and the labellers, agree with the true success test."""

import functools
import importlib.util
from pathlib import Path
from typing import Any

import jax
import numpy as np

from aric_jax.demos.scene import load_scene
from aric_jax.formats.schema import read_document
from aric_jax.learn.checkpoints import Checkpoints
from aric_jax.learn.skills import bundle
from aric_jax.learn.skills.episodes import Row, drivers, held_at
from aric_jax.learn.skills.shown import Shown, picked
from aric_jax.learn.skills.trainer import SkillTrainer
from aric_jax.reward import views
from aric_jax.reward.labeller import GeometricLabeller, Labeller, Query, is_done
from aric_jax.reward.model import Moment
from aric_jax.reward.vlm_client import CachedVlm
from aric_jax.reward.vlm_labeller import LabellerConfig, VlmLabeller
from aric_jax.sim.mapping import in_batches
from aric_jax.tasks.skill_env import SkillEnv
from aric_jax.tasks.skill_success import TrueSuccess

SMALL_VLM = "HuggingFaceTB/SmolVLM2-500M-Video-Instruct"

_STATES, _VLM_STATES, _LAST_STEPS = 400, 32, 20
_AIM = 0.015


class _Run:
    def __init__(self, folder: Path, scene: Path):
        setting = read_document(bundle.Run, folder / bundle.RUN).setting(folder)
        self.env = env = SkillEnv(setting.config.task, setting.cell, setting.cast)
        self.shown, self.labeller = Shown(load_scene(scene), setting), GeometricLabeller(env.task, env.hand, env.cast)
        self.trainer = SkillTrainer(setting, env, self.shown, self.labeller)
        restored = Checkpoints(folder / "checkpoints", bundle.Progress).restore(learning=self.trainer.fresh())
        assert restored
        self.learning = restored[0]["learning"]

    @functools.cached_property
    def sloppy(self) -> tuple[Row, np.ndarray]:
        """Returns fresh episodes of the teacher with a bad aim, and where their true success test holds."""
        env, random, size = self.env, np.random.default_rng(12345), self.trainer.environments
        driving = drivers(self.learning.plan, size, 1.0, random.uniform(0, 0.4, size))
        np.asarray(driving.plan.key)[:, -1, :2] += random.normal(0, _AIM, (size, 2))
        rows = self.trainer.episodes.play(
            None, self.learning.weights, self.learning.known.student, driving, np.array([7, 7], np.uint32)
        )
        judge = jax.jit(jax.vmap(TrueSuccess(env.task, env.hand, env.cast)))
        true = np.zeros_like(rows.valid)
        true[rows.valid] = in_batches(judge, picked(rows.moment.now, rows.valid), 256)
        return rows, true

    def balanced(self, count: int) -> tuple[Moment, np.ndarray]:
        """Half are successes, and half near misses: from the 2 s before success, or the end of a failed episode."""
        (rows, true), random = self.sloppy, np.random.default_rng(0)
        end = np.where(true.any(axis=0), true.argmax(axis=0), rows.valid.sum(axis=0))
        near = rows.valid & ~true & (np.arange(len(true))[:, None] >= end - _LAST_STEPS)
        chosen = np.vstack([random.permutation(np.argwhere(each))[: count // 2] for each in (true, near)])
        return picked(rows.moment, tuple(chosen.T)), true[*chosen.T]


def _rates(said: np.ndarray, true: np.ndarray) -> dict[str, float]:
    return {
        "agreement": float(np.mean(said == true)),
        "false_positives": float((said & ~true).sum() / max((~true).sum(), 1)),
    }


def agreement(folder: Path, scene: Path) -> dict[str, Any]:
    run = _Run(folder, scene)
    moments, true = run.balanced(_STATES)
    model, distilled = run.trainer.judging.reward.logits(run.learning.known, moments)
    said = {
        "labeller": is_done(run.labeller, run.env.task, moments.now),
        "model": model[:, -1] > 0,
        "distilled": distilled[:, -1] > 0,
    }
    rows, truly = run.sloppy
    judged = rows, rows._replace(done=jax.numpy.asarray(truly))
    ended, won = (held_at(each, run.env.task.hold_steps) >= 0 for each in judged)
    episodes = _rates(ended, won) | {"count": len(won), "failures": int((~won).sum())}
    return {"states": len(true), "episodes": episodes} | {name: _rates(each, true) for name, each in said.items()}


def by_views(folder: Path, scene: Path) -> dict[str, Any]:
    """The paper's Figure 6: accuracy when the first 1 to 5 views must agree. The VLM needs the `vlm` extra."""
    run = _Run(folder, scene)
    env, query = run.env, Query(run.env.task.goals[-1], "post")

    def accuracies(labeller: Labeller, count: int) -> list[float]:
        moments, true = run.balanced(count)
        agreed = np.logical_and.accumulate(labeller.answers(query, moments.now, views.NAMES), axis=1)
        return (agreed == true[:, None]).mean(axis=0).tolist()

    found: dict[str, Any] = {"geometric": accuracies(run.labeller, _STATES)}
    if importlib.util.find_spec("torchvision"):
        from aric_perception.vlm import LocalVlm

        vlm = CachedVlm(LocalVlm(SMALL_VLM))
        known = [picked(each, np.s_[1:8:2]) for each in run.shown.known_answers()[query]]
        for name, projection in (("vlm", True), ("vlm_without_projection", False)):
            labeller = VlmLabeller(LabellerConfig(projection=projection), vlm, env.task, env.hand, env.cast)
            labeller.calibrate(query, known[0], known[1], views.NAMES)
            found[name] = accuracies(labeller, _VLM_STATES)
            found["queries"] = found.get("queries", 0) + labeller.asked
    return found
