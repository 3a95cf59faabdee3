"""Evaluation: whole episodes without exploration, scored by the task's true success test."""

import dataclasses
import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from tqdm import tqdm

from aric_jax.learn.head import Params
from aric_jax.learn.rollout import Record, Rollout, Runner


def wilson_interval(successes: int, trials: int, z: float = 1.959964) -> tuple[float, float]:
    centre = successes + z * z / 2
    half = z * math.sqrt(successes * (trials - successes) / trials + z * z / 4)
    return max((centre - half) / (trials + z * z), 0.0), min((centre + half) / (trials + z * z), 1.0)


@dataclasses.dataclass(frozen=True)
class Score:
    success_rate: float
    episodes: int
    ci95: tuple[float, float]
    """Wilson's interval."""
    mean_pushes: float
    """Over all episodes, failed ones too."""
    refused_share: float
    diverged: int
    """Episodes whose simulation blew up. They count as failures."""
    objects: list[dict[str, Any]]
    """The `name`, `episodes` and `success_rate` of each target."""
    shapes: list[dict[str, Any]]
    """The same for round targets, whose turning a mask cannot show, and for the others."""


def episode_key(purpose: int, seed: int, number: int = 0) -> np.ndarray:
    """Returns a JAX key. Training, validation and evaluation never share episodes, whatever their seeds."""
    return np.random.SeedSequence([purpose, seed, number]).generate_state(2)


TRAINING, VALIDATION, EVALUATION, WEIGHTS = range(4)


def play(rollout: Rollout, actor: Params, key: np.ndarray, count: int) -> Iterator[tuple[Runner, Record, np.ndarray]]:
    """Plays one episode in each of the first `count` environments. Yields every step, and who took part in it.

    The first step is the reset.
    """
    runner, active = rollout.start(key), np.arange(rollout.environments) < count
    while active.any():
        runner, record = rollout.step(actor, runner, np.False_, active)
        yield runner, record, active
        active = active & ~rollout.devices.gathered(runner.episodes.done)


def score(rollout: Rollout, actor: Params, episodes: int, purpose: int, seed: int, progress: bool = False) -> Score:
    success, pushes, refused, diverged, asset = np.zeros((5, episodes), int)
    starts = range(0, episodes, rollout.environments)
    for first in tqdm(starts, "Evaluating", unit="batch", leave=False, disable=None if progress else True):
        count = min(rollout.environments, episodes - first)
        batch = slice(first, first + count)
        for runner, record, active in play(rollout, actor, episode_key(purpose, seed, first), count):
            wanted = record.result, record.pushed, runner.episodes.state.objects.asset
            result, pushed, assets = rollout.devices.gathered(wanted)
            events = result.success, pushed, result.refused, result.diverged
            for total, happened in zip((success, pushes, refused, diverged), events, strict=True):
                total[batch] += (happened & active)[:count]
            asset[batch] = np.where(active[:count], assets[:count, 0], asset[batch])

    def rows(groups: Iterable[tuple[str, np.ndarray]]) -> list[dict[str, Any]]:
        return [
            {"name": name, "episodes": int(mine.sum()), "success_rate": float(success[mine].mean())}
            for name, mine in groups
            if mine.any()
        ]

    is_round = rollout.env.catalogue.is_round()[asset]
    return Score(
        success_rate=float(success.mean()),
        episodes=episodes,
        ci95=wilson_interval(int(success.sum()), episodes),
        mean_pushes=float(pushes.mean()),
        refused_share=float(refused.sum() / pushes.sum()),
        diverged=int(diverged.sum()),
        objects=rows((each.properties.name, asset == index) for index, each in enumerate(rollout.env.assets)),
        shapes=rows([("round", is_round), ("not round", ~is_round)]),
    )
