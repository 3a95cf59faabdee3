"""Other libraries' SAC on our task, with our reward, discount and fastest engine."""

import contextlib
import time
from pathlib import Path
from typing import Any

import jax
import numpy as np

from aric_jax.learn.config import make_env
from aric_jax.learn.tac import TacConfig
from aric_jax.tasks.env import PushEnv

TARGET = 0.9

_EPISODES = 256
_SB3_SECONDS_BETWEEN_SCORES = 40
_BRAX_STEPS_BETWEEN_SCORES = 16_384


class _Finished(Exception):
    pass


class _Clock:
    """Counts a peer's wall time, less the time spent scoring it."""

    def __init__(self, started: float, budget: float):
        self._origin, self._budget = started, budget
        self.result: dict[str, Any] = {"best_success_rate": 0.0}

    def now(self) -> float:
        return time.time() - self._origin

    def is_over(self) -> bool:
        return self.now() >= self._budget

    def report(self, env_steps: int, success_rate: float, scoring_seconds: float) -> None:
        self._origin += scoring_seconds
        best = max(self.result["best_success_rate"], success_rate)
        self.result = {
            "seconds": self.now(),
            "reached": best >= TARGET,
            "best_success_rate": best,
            "env_steps": env_steps,
        }
        if self.result["reached"] or self.is_over():
            raise _Finished


def _stable_baselines(env: PushEnv, clock: _Clock) -> None:
    """The library's defaults for images, but for a replay that fits in memory."""
    from stable_baselines3 import SAC

    from aric_jax.tasks.gym_env import GymEnv

    scoring = GymEnv(env)
    model = SAC("MultiInputPolicy", GymEnv(env), buffer_size=100_000, gamma=TacConfig().discount, seed=0)

    def succeeds(seed: int) -> bool:
        observation, ended = scoring.reset(seed=1000 + seed)[0], False
        while not ended:
            observation, _, terminated, truncated, info = scoring.step(
                model.predict(observation, deterministic=True)[0]
            )
            ended = terminated or truncated
        return info["is_success"]

    while True:
        until = clock.now() + _SB3_SECONDS_BETWEEN_SCORES
        model.learn(
            10**9, lambda *_, until=until: clock.now() < until and not clock.is_over(), reset_num_timesteps=False
        )
        begun = time.time()
        success_rate = float(np.mean([succeeds(seed) for seed in range(_EPISODES)]))
        clock.report(model.num_timesteps, success_rate, time.time() - begun)


def _brax(env: PushEnv, clock: _Clock) -> None:
    from brax.training.agents.sac import train as sac

    from aric_jax.tasks.brax_env import BraxEnv, wrap

    def replicate(tree: Any, devices: list[Any]) -> Any:
        return jax.tree.map(lambda leaf: jax.numpy.stack([leaf] * len(devices)), tree)

    def progress(env_steps: int, metrics: dict[str, Any]) -> None:
        clock.report(env_steps, float(metrics["eval/episode_success"]), metrics["eval/epoch_eval_time"])

    vars(jax).setdefault("device_put_replicated", replicate)  # Brax 0.14 still calls it; JAX 0.10 dropped it
    sac.train(
        BraxEnv(env, "state"),
        wrap_env_fn=wrap,
        episode_length=env.config.push.limit,
        num_timesteps=1000 * _BRAX_STEPS_BETWEEN_SCORES,
        num_evals=1001,
        num_eval_envs=_EPISODES,
        deterministic_eval=True,
        progress_fn=progress,
        discounting=TacConfig().discount,
        num_envs=128,
        batch_size=512,
        grad_updates_per_step=32,
        learning_rate=6e-4,
        reward_scaling=5,
        normalize_observations=True,
        min_replay_size=8192,
        max_replay_size=2**20,
    )


PEERS = {"stable_baselines3": _stable_baselines, "brax": _brax}


def race(name: str, objects: list[Path], started: float, budget: float) -> dict[str, Any]:
    """Trains a peer until it reaches the target or has used its budget of seconds."""
    clock = _Clock(started, budget)
    with contextlib.suppress(_Finished):
        PEERS[name](make_env(objects=objects, physics="native"), clock)
    return clock.result
