"""The scene that a MuJoCo user would write: convex parts on a plane, stock contacts, every step of the push.

It shares no scene code with our engines. Finely stepped it is the reference; at a coarse step it is the peers' physics.
All objects of one scene have the first one's frictions.
"""

from collections.abc import Sequence

import mujoco
import numpy as np
from mujoco import batch

from aric_jax.formats.asset import Asset
from aric_jax.sim.engine import Objects, Physics
from aric_jax.sim.mapping import usable_cores
from aric_jax.sim.pusher import Rod

REFERENCE_TIMESTEP = 0.0005
PUSH_SECONDS = 0.8
PUSH_LENGTH = 0.08


def plain_spec(assets: Sequence[Asset], rod: Rod, timestep: float, hull_vertices: int = -1) -> mujoco.MjSpec:
    spec = mujoco.MjSpec()
    spec.option.timestep = timestep
    spec.option.cone = mujoco.mjtCone.mjCONE_ELLIPTIC
    spec.option.tolerance = 1e-10  # it is relative to the heavy pusher
    spec.default.geom.solref = [max(2 * timestep, 0.002), 1]
    spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=[0, 0, 1], priority=1, conaffinity=0)
    pusher = spec.worldbody.add_body()
    pusher.add_joint(type=mujoco.mjtJoint.mjJNT_SLIDE, axis=[1, 0, 0])
    pusher.add_geom(
        type=mujoco.mjtGeom.mjGEOM_CAPSULE,
        size=[rod.radius, rod.length / 2, 0],
        pos=[0, 0, rod.bottom + rod.radius + rod.length / 2],
        mass=2e4 * max(asset.properties.mass for asset in assets),
        priority=1,
        conaffinity=0,
    )
    for number, asset in enumerate(assets):
        axes = asset.collision.asset_from_body[:3, :3]
        inertia = np.diag(axes.T @ np.array(asset.properties.inertia) @ axes)
        body = spec.worldbody.add_body(
            mass=asset.properties.mass, inertia=inertia, ipos=[0, 0, 0], explicitinertial=True
        )
        body.add_freejoint()
        for index, part in enumerate(asset.collision.parts()):
            mesh = spec.add_mesh(name=f"{number}/{index}", uservert=part.ravel(), maxhullvert=hull_vertices)
            body.add_geom(type=mujoco.mjtGeom.mjGEOM_MESH, meshname=mesh.name)
    return spec


def compile_plain(spec: mujoco.MjSpec) -> mujoco.MjModel:
    model = spec.compile()
    model.dof_frictionloss[1:].reshape(-1, 6)[:, 3:] = Physics().rolling_resistance * 9.81 * model.body_mass[2:, None]
    return model


class PlainBatch:
    """Pushes one set of assets in many scenes with `mujoco.batch`."""

    def __init__(self, model: mujoco.MjModel, scenes: int, settle_seconds: float):
        self._sims, self._settle_seconds = batch.Batch(model, scenes, usable_cores()), settle_seconds

    def push(self, objects: Objects) -> np.ndarray:
        """Returns the (scenes, slots, 7) poses after the push."""
        sims, timestep = self._sims, self._sims.model.opt.timestep
        sims.reset()
        friction = sims.expand("geom_friction")[..., 0]
        friction[:, :1], friction[:, 1:] = objects.table_friction[:, :1], objects.pusher_friction[:, :1]
        sims.qpos[:, 1:], sims.qvel[:, 0] = objects.pose.reshape(sims.nsim, -1), PUSH_LENGTH / PUSH_SECONDS
        sims.step(nstep=round(PUSH_SECONDS / timestep))
        sims.qpos[:, 0] = -10
        sims.step(nstep=round(self._settle_seconds / timestep))
        return sims.qpos[:, 1:].reshape(objects.pose.shape).copy()


def select(objects: Objects, chosen: np.ndarray) -> Objects:
    return Objects(*(field[chosen] for field in objects))


def plain_poses(
    assets: Sequence[Asset], rod: Rod, objects: Objects, timestep: float, settle_seconds: float
) -> np.ndarray:
    poses = np.zeros(objects.pose.shape)
    for members in np.unique(objects.asset, axis=0):
        chosen = np.all(objects.asset == members, axis=1)
        model = compile_plain(plain_spec([assets[index] for index in members], rod, timestep))
        poses[chosen] = PlainBatch(model, chosen.sum(), settle_seconds).push(select(objects, chosen))
    return poses


def reference_poses(assets: Sequence[Asset], rod: Rod, objects: Objects) -> np.ndarray:
    """Returns where finely stepped C MuJoCo leaves each object."""
    return plain_poses(assets, rod, objects, REFERENCE_TIMESTEP, settle_seconds=0.6)
