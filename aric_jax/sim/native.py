"""The `native` engine: C MuJoCo on a thread pool, with each object's convex parts."""

import contextlib
import threading
from collections.abc import Sequence
from typing import Any

import jax
import mujoco
import numpy as np
from mujoco import batch

from aric_jax.formats.asset import Asset
from aric_jax.sim import engine, scene
from aric_jax.sim.catalogue import body_inertia
from aric_jax.sim.engine import Outcome, Physics, Stroke
from aric_jax.sim.mapping import usable_cores
from aric_jax.sim.pusher import Pusher, Tool
from aric_jax.sim.support import PAD_RADIUS

_ROD_PIECES = 2
_MESH = mujoco.mjtGeom.mjGEOM_MESH
_SHAPE_FIELDS = [
    f"geom_{name}" for name in ("type", "dataid", "contype", "conaffinity", "pos", "quat", "size", "rbound")
]


def no_log_file() -> None:
    """MuJoCo would otherwise drop a MUJOCO_LOG.TXT wherever the user happens to be. It still warns on the console."""
    config = mujoco.MjLogConfig.get()
    config.logto_file = False
    config.set()


class NativeEngine:
    """One model holds every asset's meshes. Per-scene geom fields point each slot at one asset's."""

    name = "native"
    traceable = False

    def __init__(self, assets: Sequence[Asset], physics: Physics, pusher: Pusher, slots: int, frames: int):
        self._physics, self._slots, self._frames = physics, slots, frames
        no_log_file()
        self._pusher, self._rails = pusher, scene.rails(pusher)
        self._inertia = np.stack([body_inertia(asset) for asset in assets])
        self._model, self._shapes = _compile(assets, physics, pusher, slots)
        self._geom_counts = np.count_nonzero(self._shapes["geom_conaffinity"], axis=1)
        self._lock = threading.Lock()
        self._batches: dict[int, tuple[batch.Batch, np.ndarray]] = {}

    def push(self, stroke: Stroke) -> Outcome:
        with self._lock:  # a batch that two threads share gives wrong results without an error
            return self._push(stroke)

    def _push(self, stroke: Stroke) -> Outcome:
        objects, end, speed, legs = jax.tree.map(np.asarray, stroke)
        count = len(legs)
        sims = self._load(objects)
        qpos, qvel, qacc = sims.bind("qpos"), sims.bind("qvel"), sims.bind("qacc_warmstart")
        rails, physics, empty = self._rails, self._physics, objects.asset < 0
        pose, velocity, acceleration = (
            field[:, rails:].reshape(count, self._slots, -1) for field in (qpos, qvel, qacc)
        )
        pose[:], qvel[:], qacc[:], sims.warning[:] = objects.pose, 0, 0, 0

        path = [pose.astype(np.float32)]
        moving, diverged, dropped = legs > 0, np.zeros(count, bool), np.zeros(count, bool)
        for leg in range(legs.max(initial=0) + physics.settle_legs):
            running = np.flatnonzero(moving & ~diverged & (leg < legs + physics.settle_legs))
            if not len(running):
                break
            pushing = (leg < legs) & ~dropped
            qpos[:, :rails], qvel[:, :rails] = 0, 0
            qpos[:, 0] = np.where(pushing, end - (legs - leg) * speed * physics.leg_seconds, engine.LIFTED)
            qvel[:, 0] = speed
            with contextlib.suppress(batch.SimulationError):
                sims.step(running, physics.steps_per_leg)
            pose[empty], velocity[empty], acceleration[empty] = objects.pose[empty], 0, 0
            diverged[running] = sims.status[running] != 0
            # After a bad number MuJoCo resets the scene and carries on, leaving only a warning.
            diverged |= engine.has_diverged(pose, velocity) | sims.warning[:, :, 1].any(axis=1)
            dropped |= scene.is_overloaded(self._pusher, physics, objects.mass, speed, qvel)
            moving &= pushing | ~engine.is_at_rest(velocity, acceleration)
            path.append(pose.astype(np.float32))
        frames = np.stack(path, axis=1)[:, np.minimum(np.arange(self._frames) + 1, len(path) - 1)]
        fields: Any = path[-1], ~moving, diverged, dropped, frames
        return Outcome(*fields)

    def _load(self, objects: engine.Objects) -> batch.Batch:
        """Returns a batch whose models hold `objects`."""
        asset, count = np.asarray(objects.asset), len(objects.asset)
        if count not in self._batches:
            self._batches[count] = batch.Batch(self._model, count, usable_cores()), np.full_like(asset, -2)
        sims, loaded = self._batches[count]

        def per_slot(name: str) -> np.ndarray:
            field = sims.expand(name)[:, self._model.body("slot0").geomadr[0] :]
            return field.reshape(count, self._slots, -1, *field.shape[2:])

        changed = asset != loaded
        for name, values in self._shapes.items():
            per_slot(name)[changed] = values[asset[changed]]
        loaded[:] = asset
        sims.expand("body_geomnum")[:, 2:] = np.where(asset < 0, 1, self._geom_counts[asset])
        is_foot = per_slot("geom_conaffinity") == scene.TABLE
        frictions = np.where(is_foot, objects.table_friction[..., None], objects.pusher_friction[..., None])
        per_slot("geom_friction")[..., 0] = frictions
        per_slot("geom_friction")[:, :, :4, 0] *= objects.pad_grip
        per_slot("geom_pos")[:, :, :4] = objects.pads
        for name, values in scene.inertial_fields(
            self._physics, self._rails, objects.mass, self._inertia[asset]
        ).items():
            sims.expand(name)[:] = values
        return sims


def _compile(
    assets: Sequence[Asset], physics: Physics, pusher: Pusher, slots: int
) -> tuple[mujoco.MjModel, dict[str, np.ndarray]]:
    """Returns the model, and for each geom field the (assets, geoms, ...) values that put an asset in a slot.

    A slot's geoms are four pads and the asset's feet, which touch the table, then its convex parts, then padding.
    """
    spec = scene.make_spec(physics, pusher, slots, _ROD_PIECES)
    # The bounding-volume tree of a body would describe only the asset that it was compiled with.
    spec.option.disableflags |= mujoco.mjtDisableBit.mjDSBL_MIDPHASE
    if isinstance(pusher, Tool):
        for index, part in enumerate(pusher.asset.collision.parts()):
            mesh = spec.add_mesh(name=f"tool/{index}", uservert=part.ravel())
            spec.body("pusher").add_geom(type=_MESH, meshname=mesh.name, contype=scene.PUSHER, conaffinity=0)
    elif slots == 1:  # a rod touches at one point, so looking for more only costs time
        spec.option.disableflags |= mujoco.mjtDisableBit.mjDSBL_MULTICCD
    spec.option.ccd_tolerance = 1e-5
    counts = np.array([4 + len(asset.collision.feet) + len(asset.collision.part_sizes) for asset in assets])
    for slot in range(slots):
        for _ in range(counts.max()):
            # Off centre and turned, so that the compiler takes no short cut through their kinematics.
            spec.body(f"slot{slot}").add_geom(
                size=[1, 0, 0], pos=[1, 0, 0], euler=[1, 1, 1], contype=scene.OBJECT, conaffinity=7
            )

    # The compiler works out each asset's geom fields on a body that is then taken away.
    store = spec.worldbody.add_body(name="store")
    for number, asset in enumerate(assets):
        for *centre, radius in [*[(0, 0, 0, PAD_RADIUS)] * 4, *asset.collision.feet]:
            store.add_geom(pos=centre, size=[radius, 0, 0], contype=0, conaffinity=scene.TABLE)
        for index, part in enumerate(asset.collision.parts()):
            mesh = spec.add_mesh(name=f"{number}/{index}", uservert=part.ravel())
            mesh.needhull = True
            store.add_geom(
                type=_MESH, meshname=mesh.name, contype=scene.OBJECT, conaffinity=scene.PUSHER | scene.OBJECT
            )
    stocked = spec.compile()
    first = stocked.body("store").geomadr[0] + np.cumsum(counts) - counts
    used = np.arange(counts.max()) < counts[:, None]
    fields = {name: getattr(stocked, name)[first[:, None] + np.arange(counts.max()) * used] for name in _SHAPE_FIELDS}
    fields["geom_conaffinity"] *= used
    spec.delete(store)
    return scene.compile_scene(spec, physics), fields
