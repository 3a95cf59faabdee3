"""Any task as a Brax `Env`."""

from typing import Any

import jax
import jax.numpy as jnp
from brax import envs

from aric_jax.sim.engine import Outcome, Stroke
from aric_jax.sim.mapping import as_one_call, each_scene
from aric_jax.tasks import flat
from aric_jax.tasks.batch import choose
from aric_jax.tasks.env import PushEnv, State


class BraxEnv(envs.Env):
    """Actions lie in [-1, 1]^3. Wrap it with `episode_length=env.config.push.limit`, so that time-outs are marked.

    Brax's own wrappers work, but go back to an environment's first state after every episode; `wrap` draws anew.
    """

    def __init__(self, env: PushEnv, observation: flat.Kind = "pixels"):
        self.env, self._kind = env, observation
        self._observe = as_one_call(lambda states: each_scene(env.observe, states))

    def reset(self, rng: jax.Array) -> envs.State:
        state = self.env.reset(rng)
        seen = self._observe(state)
        terms = jax.eval_shape(lambda: self._push(state, seen, jnp.zeros(3))[1].terms)
        metrics = dict.fromkeys(
            ["success", "refused", "diverged", *(f"reward/{name}" for name in terms)], jnp.float32(0)
        )
        return envs.State((state, seen), self._observation(state, seen), jnp.float32(0), jnp.float32(0), metrics)

    def step(self, state: envs.State, action: jax.Array) -> envs.State:
        before, seen = state.pipeline_state
        after, result = self._push(before, seen, action)
        seen = self._observe(after)
        values = {"success": result.success, "refused": result.refused, "diverged": result.diverged}
        values |= {f"reward/{name}": term for name, term in result.terms.items()}
        return state.replace(
            pipeline_state=(after, seen),
            obs=self._observation(after, seen),
            reward=result.reward,
            done=jnp.float32(result.terminated | result.diverged),
            metrics=state.metrics | jax.tree.map(jnp.float32, values),
        )

    def _observation(self, state: State, seen: Any) -> Any:
        observation = flat.observation(self.env, state, seen, self._kind)
        # Brax's networks take floats, and know an image by the start of its key.
        return (
            {"pixels/top": observation["image"] / 255, "state": observation["state"]}
            if self._kind == "pixels"
            else observation
        )

    def _push(self, state: State, seen: Any, action: jax.Array) -> Any:
        plan = self.env.plan(state, seen, flat.push(self.env, action))
        return self.env.finish(state, plan, as_one_call(self._simulate)(plan.stroke))

    def _simulate(self, strokes: Stroke) -> Outcome:
        if self.env.engine.traceable:
            return self.env.engine.push(strokes)
        count, pose = len(strokes.legs), strokes.objects.pose
        frames, flag = self.env.frames, jnp.zeros(count, bool)
        shapes = Outcome(pose, flag, flag, flag, jnp.zeros((count, frames, *pose.shape[1:])))
        return jax.pure_callback(self.env.engine.push, shapes, strokes, vmap_method="sequential")

    @property
    def observation_size(self) -> Any:
        shapes = jax.eval_shape(self.reset, jax.random.PRNGKey(0)).obs
        return {name: leaf.shape for name, leaf in shapes.items()} if isinstance(shapes, dict) else shapes.shape[0]

    @property
    def action_size(self) -> int:
        return 3

    @property
    def backend(self) -> str:
        return self.env.engine.name


class FreshResetWrapper(envs.Wrapper):
    """In place of Brax's `AutoResetWrapper`: every episode is drawn anew."""

    def reset(self, rng: jax.Array) -> envs.State:
        state = self.env.reset(rng)
        state.info["rng"] = rng
        return state

    def step(self, state: envs.State, action: jax.Array) -> envs.State:
        info = state.info | {"steps": jnp.where(state.done, 0, state.info["steps"])}
        state = self.env.step(state.replace(done=jnp.zeros_like(state.done), info=info), action)
        state.info["rng"], key = jax.vmap(jax.random.split, out_axes=1)(state.info["rng"])
        fresh = self.env.reset(key)
        kept, obs = jax.vmap(choose)(
            state.done > 0, (fresh.pipeline_state, fresh.obs), (state.pipeline_state, state.obs)
        )
        return state.replace(pipeline_state=kept, obs=obs)


def wrap(env: envs.Env, episode_length: int, action_repeat: int = 1, **_: Any) -> envs.Wrapper:
    """Pass as `wrap_env_fn` to Brax's trainers."""
    batched = envs.training.VmapWrapper(env)
    return FreshResetWrapper(envs.training.EpisodeWrapper(batched, episode_length, action_repeat))
