"""The scene that a MuJoCo user would write: convex parts on a plane, stock contacts, every step of the push.

It shares no scene code with our engines. Finely stepped it is the reference; at a coarse step it is the peers' physics.
"""

from collections.abc import Sequence

import mujoco
import numpy as np
from mujoco import batch

from aric_jax.formats.asset import Asset
from aric_jax.sim.engine import Objects, Physics, Rod
from aric_jax.sim.native import usable_cores

REFERENCE_TIMESTEP = 0.0005
PUSH_SECONDS = 0.8
PUSH_LENGTH = 0.08


def plain_spec(asset: Asset, rod: Rod, timestep: float, hull_vertices: int = -1) -> mujoco.MjSpec:
    spec = mujoco.MjSpec()
    spec.option.timestep = timestep
    spec.option.cone = mujoco.mjtCone.mjCONE_ELLIPTIC
    spec.default.geom.solref = [max(2 * timestep, 0.002), 1]
    spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=[0, 0, 1], priority=1, contype=1, conaffinity=0)
    pusher = spec.worldbody.add_body()
    pusher.add_joint(type=mujoco.mjtJoint.mjJNT_SLIDE, axis=[1, 0, 0])
    pusher.add_geom(
        type=mujoco.mjtGeom.mjGEOM_CAPSULE,
        size=[rod.radius, rod.length / 2, 0],
        pos=[0, 0, rod.bottom + rod.radius + rod.length / 2],
        mass=2e4 * asset.properties.mass,
        priority=1,
        contype=1,
        conaffinity=0,
    )
    axes = asset.collision.asset_from_body[:3, :3]
    inertia = np.diag(axes.T @ np.array(asset.properties.inertia) @ axes)
    body = spec.worldbody.add_body(
        name="object", mass=asset.properties.mass, inertia=inertia, ipos=[0, 0, 0], explicitinertial=True
    )
    body.add_freejoint()
    for index, part in enumerate(asset.collision.parts()):
        spec.add_mesh(name=f"part{index}", uservert=part.ravel(), maxhullvert=hull_vertices)
        body.add_geom(type=mujoco.mjtGeom.mjGEOM_MESH, meshname=f"part{index}", contype=0, conaffinity=1, group=3)
    # Without this the tolerance is relative to the heavy pusher.
    spec.option.tolerance = 1e-10
    return spec


def compile_plain(spec: mujoco.MjSpec) -> mujoco.MjModel:
    model = spec.compile()
    model.dof_frictionloss[4:] = Physics().rolling_resistance * 9.81 * model.body("object").mass
    return model


class PlainBatch:
    """Pushes one asset in many scenes with `mujoco.batch`."""

    def __init__(self, model: mujoco.MjModel, scenes: int, settle_seconds: float):
        self._sims, self._settle_seconds = batch.Batch(model, scenes, usable_cores()), settle_seconds

    def push(self, objects: Objects) -> np.ndarray:
        """Returns the (scenes, 7) poses after the push."""
        sims, timestep = self._sims, self._sims.model.opt.timestep
        sims.reset()
        sims.expand("geom_friction")[:, :2, 0] = np.hstack([objects.table_friction, objects.pusher_friction])
        sims.qpos[:, 1:], sims.qvel[:, 0] = objects.pose[:, 0], PUSH_LENGTH / PUSH_SECONDS
        sims.step(nstep=round(PUSH_SECONDS / timestep))
        sims.qpos[:, 0] = -10
        sims.step(nstep=round(self._settle_seconds / timestep))
        return sims.qpos[:, 1:].copy()


def select(objects: Objects, chosen: np.ndarray) -> Objects:
    return Objects(*(field[chosen] for field in objects))


def plain_poses(
    assets: Sequence[Asset], rod: Rod, objects: Objects, timestep: float, settle_seconds: float
) -> np.ndarray:
    poses = np.zeros((len(objects.pose), 7))
    for index, asset in enumerate(assets):
        if (chosen := np.asarray(objects.asset[:, 0] == index)).any():
            model = compile_plain(plain_spec(asset, rod, timestep))
            poses[chosen] = PlainBatch(model, chosen.sum(), settle_seconds).push(select(objects, chosen))
    return poses


def reference_poses(assets: Sequence[Asset], rod: Rod, objects: Objects) -> np.ndarray:
    """Returns where finely stepped C MuJoCo leaves each object."""
    return plain_poses(assets, rod, objects, REFERENCE_TIMESTEP, settle_seconds=0.6)
