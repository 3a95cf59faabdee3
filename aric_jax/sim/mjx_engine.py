"""The `mjx` and `warp` engines: MJX's two implementations, with collision proxies."""

import contextlib
import functools
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from aric_jax.formats.asset import Asset
from aric_jax.sim import engine, scene
from aric_jax.sim.catalogue import body_inertia
from aric_jax.sim.engine import Outcome, Physics, Stroke
from aric_jax.sim.mapping import each_scene
from aric_jax.sim.proxies import Proxies
from aric_jax.sim.pusher import Pusher

with contextlib.redirect_stdout(sys.stderr):  # MJX prints a note when Warp is not installed
    from mujoco import mjx


class _Motion(NamedTuple):
    """All that one step hands to the next. Carrying a whole `mjx.Data` would cost far more."""

    qpos: jax.Array
    qvel: jax.Array
    qacc_warmstart: jax.Array


class _Progress(NamedTuple):
    motion: _Motion
    leg: jax.Array
    outcome: Outcome


def blank_data(source: Any, engine: str, scenes: int) -> Any:
    if engine == "mjx":
        return mjx.make_data(source, impl="jax")
    return mjx.make_data(source, impl="warp", naconmax=scenes * source.ngeom, njmax=3 * source.ngeom + source.nv)


class MjxEngine:
    traceable = True

    def __init__(
        self, assets: Sequence[Asset], physics: Physics, pusher: Pusher, slots: int, frames: int, warp: bool = False
    ):
        self.name = "warp" if warp else "mjx"
        self._physics, self._pusher, self._slots, self._frames = physics, pusher, slots, frames
        self._inertia = jnp.asarray(np.stack([body_inertia(asset) for asset in assets]), jnp.float32)
        spec = scene.make_spec(physics, pusher, slots)
        self._proxies = Proxies(spec, assets, pusher, slots)
        self._source = scene.compile_scene(spec, physics)
        self._model = mjx.put_model(self._source, impl="warp" if warp else "jax")

    def push(self, stroke: Stroke) -> Outcome:
        with jax.ensure_compile_time_eval():
            data = blank_data(self._source, self.name, len(stroke.legs))
        push_one = functools.partial(self._push_one, data)
        # Physics needs full single precision, which matrix units skip by default.
        with jax.default_matmul_precision("highest"):
            return jax.vmap(push_one)(stroke) if self.name == "warp" else each_scene(push_one, stroke)

    def _push_one(self, data: Any, stroke: Stroke) -> Outcome:
        physics, objects, rails = self._physics, stroke.objects, scene.rails(self._pusher)
        fields = scene.inertial_fields(physics, rails, objects.mass, self._inertia[objects.asset])
        model = self._model.replace(**{name: value for name, value in fields.items() if hasattr(self._model, name)})
        still = jnp.zeros(rails + 6 * self._slots)
        start = _Motion(jnp.concatenate([jnp.zeros(rails), objects.pose.ravel()]), still, still)

        def per_slot(field: jax.Array) -> jax.Array:
            return field[rails:].reshape(self._slots, -1)

        def step(_: int, motion: _Motion) -> _Motion:
            seats = self._proxies.fields(self._source, objects._replace(pose=per_slot(motion.qpos)), motion.qpos[0])
            after = mjx.step(model.replace(**seats), data.replace(**motion._asdict()))
            return _Motion(after.qpos, after.qvel, after.qacc_warmstart)

        def keep_parked(now: jax.Array, at_start: jax.Array) -> jax.Array:
            return now.at[rails:].set(jnp.where(objects.asset[:, None] < 0, per_slot(at_start), per_slot(now)).ravel())

        def unfinished(progress: _Progress) -> jax.Array:
            _, leg, outcome = progress
            return ~outcome.at_rest & ~outcome.diverged & (leg < stroke.legs + physics.settle_legs)

        def run_leg(progress: _Progress) -> _Progress:
            motion, leg, outcome = progress
            pushing = (leg < stroke.legs) & ~outcome.dropped
            x = jnp.where(pushing, stroke.end - (stroke.legs - leg) * stroke.speed * physics.leg_seconds, engine.LIFTED)
            along = np.eye(rails)[0]
            qpos, qvel = motion.qpos.at[:rails].set(x * along), motion.qvel.at[:rails].set(stroke.speed * along)
            motion = jax.lax.fori_loop(0, physics.steps_per_leg, step, motion._replace(qpos=qpos, qvel=qvel))
            motion = jax.tree.map(keep_parked, motion, start)
            pose, velocity, acceleration = map(per_slot, motion)
            outcome = Outcome(
                pose=pose,
                at_rest=~pushing & engine.is_at_rest(velocity, acceleration),
                diverged=engine.has_diverged(pose, velocity),
                dropped=outcome.dropped
                | scene.is_overloaded(self._pusher, physics, objects.mass, stroke.speed, motion.qvel),
                path=jnp.where(jnp.arange(self._frames)[:, None, None] >= leg, pose, outcome.path),
            )
            return _Progress(motion, leg + 1, outcome)

        path, no = jnp.broadcast_to(objects.pose, (self._frames, *objects.pose.shape)), jnp.array(False)
        untouched = Outcome(objects.pose, stroke.legs == 0, no, no, path)
        return jax.lax.while_loop(unfinished, run_leg, _Progress(start, jnp.array(0), untouched)).outcome
