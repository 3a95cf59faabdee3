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
from aric_jax.sim import engine, proxies, scene
from aric_jax.sim.catalogue import body_inertia
from aric_jax.sim.engine import Outcome, Physics, Rod, Stroke
from aric_jax.sim.mapping import each_scene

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


class MjxEngine:
    traceable = True

    def __init__(self, assets: Sequence[Asset], physics: Physics, rod: Rod, slots: int, legs: int, warp: bool = False):
        self.name = "warp" if warp else "mjx"
        self._physics, self._rod, self._slots, self._frames = physics, rod, slots, legs + physics.settle_legs
        self._shapes = proxies.make_shapes(assets)
        self._inertia = jnp.asarray(np.stack([body_inertia(asset) for asset in assets]), jnp.float32)
        spec = scene.make_spec(physics, rod, slots)
        proxies.add_spheres(spec, slots)
        self._source = scene.compile_scene(spec, physics)
        self._model = mjx.put_model(self._source, impl="warp" if warp else "jax")

    def push(self, stroke: Stroke) -> Outcome:
        with jax.ensure_compile_time_eval():
            data = self._blank_data(len(stroke.legs))
        push_one = functools.partial(self._push_one, data)
        # Physics needs full single precision, which matrix units skip by default.
        with jax.default_matmul_precision("highest"):
            return jax.vmap(push_one)(stroke) if self.name == "warp" else each_scene(push_one, stroke)

    def _blank_data(self, scenes: int) -> Any:
        if self.name == "mjx":
            return mjx.make_data(self._source, impl="jax")
        contacts = self._source.ngeom
        return mjx.make_data(
            self._source, impl="warp", naconmax=scenes * contacts, njmax=3 * contacts + self._source.nv
        )

    def _push_one(self, data: Any, stroke: Stroke) -> Outcome:
        physics, objects = self._physics, stroke.objects
        fields = scene.inertial_fields(physics, objects.mass, self._inertia[objects.asset])
        friction = proxies.frictions(objects.table_friction, objects.pusher_friction)
        model = self._model.replace(
            geom_friction=self._model.geom_friction.at[2:, 0].set(friction),
            **{name: value for name, value in fields.items() if hasattr(self._model, name)},
        )

        def per_slot(field: jax.Array) -> jax.Array:
            return field[1:].reshape(self._slots, -1)

        def step(_: int, motion: _Motion) -> _Motion:
            seat = functools.partial(proxies.seat, self._shapes, self._rod, pusher_x=motion.qpos[0])
            spheres = jax.vmap(seat)(objects.asset, per_slot(motion.qpos))
            seated = model.replace(geom_pos=jnp.concatenate([model.geom_pos[:2], spheres.reshape(-1, 3)]))
            after = mjx.step(seated, data.replace(**motion._asdict()))
            return _Motion(after.qpos, after.qvel, after.qacc_warmstart)

        def unfinished(progress: _Progress) -> jax.Array:
            _, leg, outcome = progress
            return ~outcome.at_rest & ~outcome.diverged & (leg < stroke.legs + physics.settle_legs)

        def run_leg(progress: _Progress) -> _Progress:
            motion, leg, outcome = progress
            pushing = leg < stroke.legs
            x = jnp.where(pushing, stroke.end - (stroke.legs - leg) * stroke.speed * physics.leg_seconds, engine.LIFTED)
            motion = motion._replace(qpos=motion.qpos.at[0].set(x), qvel=motion.qvel.at[0].set(stroke.speed))
            motion = jax.lax.fori_loop(0, physics.steps_per_leg, step, motion)
            pose, velocity, acceleration = map(per_slot, motion)
            path = jnp.where(jnp.arange(self._frames)[:, None, None] >= leg, pose, outcome.path)
            at_rest = ~pushing & engine.is_at_rest(velocity, acceleration)
            return _Progress(motion, leg + 1, Outcome(pose, at_rest, engine.has_diverged(pose, velocity), path))

        still = jnp.zeros(1 + 6 * self._slots)
        motion = _Motion(jnp.concatenate([jnp.zeros(1), objects.pose.ravel()]), still, still)
        path = jnp.broadcast_to(objects.pose, (self._frames, *objects.pose.shape))
        untouched = Outcome(objects.pose, stroke.legs == 0, jnp.array(False), path)
        return jax.lax.while_loop(unfinished, run_leg, _Progress(motion, jnp.array(0), untouched)).outcome
