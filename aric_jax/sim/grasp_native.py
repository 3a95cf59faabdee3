"""The skill tasks on the `native` engine: C MuJoCo on a thread pool, with each object's convex parts."""

import contextlib
import threading
from typing import Any

import jax
import mujoco
import numpy as np
from mujoco import batch

from aric_jax.sim import grasp_scene, robot_model
from aric_jax.sim.cast import Cast
from aric_jax.sim.grasp_scene import Answer, Motion, Order
from aric_jax.sim.hand import Hand
from aric_jax.sim.mapping import usable_cores
from aric_jax.sim.native import no_log_file
from aric_jax.sim.scene import OBJECT, PUSHER, TABLE


class NativeGrasping:
    name = "native"
    traceable = False

    def __init__(self, hand: Hand, cast: Cast):
        no_log_file()
        spec = grasp_scene.make_spec(hand, cast)
        for name, shapes in list(robot_model.robot_parts(hand.cell).items())[6:]:
            for shape in shapes:
                pad = {"name": f"pad-{name}"} if name.startswith("tip") and shape is shapes[-1] else {}
                robot_model.add_shape(spec.body(name), shape, contype=PUSHER, conaffinity=0, **pad)
        for index, asset in enumerate(cast.bodies):
            body = spec.body(f"body{index}")
            for *centre, radius in asset.collision.feet if index < len(cast.names) else ():
                body.add_geom(pos=centre, size=[radius, 0, 0], contype=0, conaffinity=TABLE)
            for number, part in enumerate(asset.collision.parts()):
                mesh = spec.add_mesh(name=f"{index}/{number}", uservert=part.ravel())
                body.add_geom(
                    type=mujoco.mjtGeom.mjGEOM_MESH, meshname=mesh.name, contype=OBJECT, conaffinity=PUSHER | OBJECT
                )
        self._model = model = spec.compile()
        self.layout = grasp_scene.Layout(model, cast)
        is_pad = [model.geom(index).name.startswith("pad") for index in range(model.ngeom)]
        self._surfaces = np.array([model.geom_conaffinity == TABLE, model.geom_contype == OBJECT, is_pad], float)
        self._lock, self._batches = threading.Lock(), dict[int, batch.Batch]()

    def step(self, orders: Order) -> Answer:
        motion, matter, ctrl, active = jax.tree.map(np.asarray, orders)
        with self._lock:
            if len(active) not in self._batches:
                self._batches[len(active)] = batch.Batch(self._model, len(active), usable_cores())
            sims = self._batches[len(active)]
            for name, values in self.layout.inertial_fields(matter.mass_scale).items():
                sims.expand(name)[:] = values
            sims.expand("geom_friction")[..., 0] = np.maximum(np.column_stack(matter[1:]) @ self._surfaces, 1e-4)
            for name, values in (motion._asdict() | {"ctrl": ctrl}).items():
                sims.bind(name)[:] = values
            force, sims.warning[:] = sims.bind("qfrc_constraint"), 0
            with contextlib.suppress(batch.SimulationError):
                sims.step(np.flatnonzero(active), grasp_scene.SUBSTEPS)
            after = Motion(*(sims.bind(name).astype(np.float32) for name in Motion._fields))
            # After a bad number MuJoCo resets the scene and carries on, leaving only a warning.
            diverged = grasp_scene.has_diverged(after) | sims.warning[:, :, 1].any(axis=1) | (sims.status != 0)
            fields: Any = after, np.linalg.norm(force[:, :3], axis=1).astype(np.float32) * active, diverged & active
            return Answer(*fields)
