"""The MuJoCo scene that every engine simulates: a table, a pusher on a rail, and a free body for each slot.

Engines add the objects' collision geometry. Which object fills a slot is a matter of per-scene model fields.
"""

import itertools
from typing import Any

import jax.numpy as jnp
import mujoco
import numpy as np

from aric_jax.sim.engine import Physics
from aric_jax.sim.pusher import Pusher, Rod, Tool

GRAVITY = 9.81
TABLE, PUSHER, OBJECT = 1, 2, 4
"""Contact type bits."""

_PUSHER_MASS_RATIO = 2000.0
"""A pusher that coasts on its own inertia is exact at any time step, where a stiff servo is not."""


def make_spec(physics: Physics, pusher: Pusher, slots: int, rod_pieces: int = 1) -> mujoco.MjSpec:
    """A rod in several pieces has tighter bounding spheres, which spare C MuJoCo most of its convex tests."""
    spec = mujoco.MjSpec()
    option = spec.option
    option.timestep = physics.timestep
    option.gravity = [0, 0, -GRAVITY]
    option.cone = mujoco.mjtCone.mjCONE_ELLIPTIC
    option.jacobian = mujoco.mjtJacobian.mjJAC_DENSE
    option.iterations, option.ls_iterations, option.tolerance = 20, 8, 1e-6
    option.ls_tolerance = 0.1
    flags = mujoco.mjtDisableBit
    for unused in (flags.mjDSBL_EULERDAMP, flags.mjDSBL_SENSOR, flags.mjDSBL_ACTUATION):
        option.disableflags |= unused

    if slots == 1:
        option.disableflags |= flags.mjDSBL_ISLAND

    # A contact takes the larger friction of its two geoms, so the objects' own values decide.
    spec.default.geom.friction = [1e-4, 0, 0]
    # Sliding lifts a MuJoCo contact by about friction * speed * timestep. A contact that stiffens gradually over that
    # distance glides, where a hard one hops. The figures were fitted to finely stepped pushes.
    travel = physics.pusher_speed * physics.timestep
    spec.default.geom.solref = [-0.15 / physics.timestep**2, -0.65 / physics.timestep]
    spec.default.geom.solimp = [0.55, 0.967, 0.45 * travel, 0.5, 2]
    option.impratio = 0.4
    plane = mujoco.mjtGeom.mjGEOM_PLANE
    spec.worldbody.add_geom(name="table", type=plane, size=[0, 0, 1], margin=0.3 * travel, contype=TABLE, conaffinity=0)

    body = _add_body(spec, "pusher", _PUSHER_MASS_RATIO)
    body.add_joint(type=mujoco.mjtJoint.mjJNT_SLIDE, axis=[1, 0, 0])
    if isinstance(pusher, Rod):
        bounds = pusher.bottom + pusher.radius + pusher.length * np.linspace(0, 1, rod_pieces + 1) ** 2
        capsule = {"type": mujoco.mjtGeom.mjGEOM_CAPSULE, "size": [pusher.radius, 0, 0]}
        for low, high in itertools.pairwise(bounds):
            body.add_geom(**capsule, fromto=[0, 0, low, 0, 0, high], contype=PUSHER, conaffinity=0)
    else:
        # The body is the tool. A second joint, as massive as the first, takes up the torque on the grip.
        body.pos, body.quat = pusher.pose[:3], pusher.pose[3:]
        axes = np.zeros(9)
        mujoco.mju_quat2Mat(axes, pusher.pose[3:])
        body.joints[0].axis = axes[:3]
        body.add_joint(type=mujoco.mjtJoint.mjJNT_HINGE, axis=axes[6:])
    for slot in range(slots):
        _add_body(spec, f"slot{slot}", 1.0).add_freejoint()
    return spec


def _add_body(spec: mujoco.MjSpec, name: str, mass: float) -> Any:
    return spec.worldbody.add_body(name=name, mass=mass, inertia=[1, 1, 1], ipos=[0, 0, 0], explicitinertial=True)


def compile_scene(spec: mujoco.MjSpec, physics: Physics) -> mujoco.MjModel:
    model = spec.compile()
    model.dof_frictionloss[model.body("slot0").dofadr[0] :].reshape(-1, 6)[:, 3:] = physics.rolling_resistance
    model.dof_solref[:] = [2 * physics.timestep, 1]
    return model


def rails(pusher: Pusher) -> int:
    return 2 if isinstance(pusher, Tool) else 1


def is_overloaded(pusher: Pusher, physics: Physics, mass: Any, speed: Any, velocity: Any) -> Any:
    """Reads the load on a tool off the momentum that it lost in one leg.

    Args:
        pusher: only a tool can be overloaded.
        physics: the scene's settings.
        mass: (..., slots) of the objects.
        speed: (...) at the start of the leg.
        velocity: (..., joints) at its end.
    """
    if isinstance(pusher, Rod):
        return np.False_
    per_speed = _PUSHER_MASS_RATIO * mass.max(axis=-1) / physics.leg_seconds
    force, torque = per_speed * abs(speed - velocity[..., 0]), per_speed * abs(velocity[..., 1])
    return (force > pusher.grip.max_force) | (torque > pusher.grip.max_torque)


def inertial_fields(physics: Physics, rails: int, mass: Any, inertia: Any) -> dict[str, Any]:
    """Returns the model fields that follow from the objects' masses, as `mj_setConst` would compute them.

    Args:
        physics: the scene's settings.
        rails: how many joints the pusher has.
        mass: (..., slots), a NumPy or JAX array.
        inertia: (..., slots, 3) for each kilogram.
    """
    xp = np if isinstance(mass, np.ndarray) else jnp
    moments = inertia * mass[..., None]
    pusher = _PUSHER_MASS_RATIO * mass.max(axis=-1, keepdims=True)
    zero = 0 * pusher
    weights = xp.stack([1 / mass, (1 / moments).mean(axis=-1)], axis=-1)
    resistance = xp.stack([0 * mass, physics.rolling_resistance * GRAVITY * mass], axis=-1)
    masses = xp.concatenate([zero, pusher, mass], axis=-1)

    def per_dof(rail: Any, pairs: Any) -> Any:
        return xp.concatenate([*[rail] * rails, xp.repeat(pairs, 3, axis=-1).reshape(*mass.shape[:-1], -1)], axis=-1)

    return {
        "body_mass": masses,
        "body_subtreemass": xp.concatenate([masses.sum(axis=-1, keepdims=True), masses[..., 1:]], axis=-1),
        "body_inertia": xp.concatenate([xp.stack([zero] * 3, -1), xp.stack([pusher] * 3, -1), moments], axis=-2),
        "body_invweight0": xp.concatenate([xp.stack([zero] * 2, -1), xp.stack([1 / pusher, zero], -1), weights], -2),
        "dof_M0": xp.concatenate(
            [
                *[pusher] * rails,
                xp.concatenate([0 * moments + mass[..., None], moments], -1).reshape(*mass.shape[:-1], -1),
            ],
            -1,
        ),
        "dof_invweight0": per_dof(1 / pusher, weights),
        "dof_frictionloss": per_dof(zero, resistance),
    }
