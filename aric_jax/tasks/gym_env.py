"""Any task as a Gymnasium environment."""

from typing import Any

import gymnasium
import jax
import numpy as np
from gymnasium import spaces

from aric_jax.sim.engine import Outcome
from aric_jax.tasks import flat
from aric_jax.tasks.env import Plan, PushEnv, Result, State
from aric_jax.tasks.pushing import Observation

_STATE_LIMIT = 100.0


class GymEnv(gymnasium.Env[Any, np.ndarray]):
    """Actions lie in [-1, 1]^3. A diverged simulation truncates its episode, leaving the scene as it was."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 2}  # noqa: RUF012

    def __init__(self, env: PushEnv, observation: flat.Kind = "pixels", render_mode: str | None = None):
        self.env, self._kind, self.render_mode = env, observation, render_mode
        self._reset, self._plan, self._finish = jax.jit(self._begin), jax.jit(self._planned), jax.jit(self._finished)
        self._simulate = jax.jit(env.engine.push) if env.engine.traceable else env.engine.push
        self._episode: tuple[State, Observation] | None = None
        self.action_space = spaces.Box(-1, 1, (3,), np.float32)
        shapes = self._reset.eval_shape(np.zeros(2, np.uint32))[1]
        if observation == "pixels":
            image, state = spaces.Box(0, 255, shapes["image"].shape, np.uint8), spaces.Box(-1, 1, shapes["state"].shape)
            self.observation_space = spaces.Dict(image=image, state=state)
        else:
            self.observation_space = spaces.Box(-_STATE_LIMIT, _STATE_LIMIT, shapes.shape)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._episode, observation = self._reset(self.np_random.integers(2**32, size=2, dtype=np.uint32))
        return jax.tree.map(np.array, observation), {}

    def step(self, action: np.ndarray) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if self._episode is None:
            raise gymnasium.error.ResetNeeded("Call reset before step.")
        plan = self._plan(*self._episode, np.asarray(action, np.float32))
        self._episode, observation, result = self._finish(self._episode[0], plan, self._simulate(plan.stroke))
        result = jax.device_get(result)
        info = {"is_success": bool(result.success), "refused": bool(result.refused), "diverged": bool(result.diverged)}
        truncated = bool(result.timed_out | result.diverged)
        return jax.tree.map(np.array, observation), float(result.reward), bool(result.terminated), truncated, info

    def render(self) -> Any:
        return np.array(self._episode[1].image[..., :3]) if self._episode and self.render_mode else None

    def _begin(self, key: jax.Array) -> tuple[tuple[State, Observation], Any]:
        return self._seen(self.env.reset(key))

    def _seen(self, state: State) -> tuple[tuple[State, Observation], Any]:
        seen = self.env.observe(state)
        return (state, seen), flat.observation(self.env, state, seen, self._kind)

    def _planned(self, state: State, seen: Observation, action: jax.Array) -> Plan:
        """Returns a batch of one."""
        return jax.tree.map(lambda leaf: leaf[None], self.env.plan(state, seen, flat.push(self.env, action)))

    def _finished(self, state: State, plan: Plan, outcome: Outcome) -> tuple[tuple[State, Observation], Any, Result]:
        after, result = self.env.finish(state, *jax.tree.map(lambda leaf: leaf[0], (plan, outcome)))
        return *self._seen(after), result
