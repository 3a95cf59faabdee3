"""The MuJoCo scene of the skill tasks: a table, the cast, and the real gripper's linkage on a floating wrist.

The wrist follows its target as the UR5e's servos do. `Hand` places the arm, and keeps the target within its limits.
Engines add the collision geometry.
"""

from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from aric_jax.formats import transforms
from aric_jax.formats.skills import RATE
from aric_jax.sim import robot_model, robot_shapes, rotations
from aric_jax.sim.cast import Cast
from aric_jax.sim.catalogue import body_inertia
from aric_jax.sim.hand import DOWN, Hand, Snapshot
from aric_jax.sim.scene import GRAVITY, TABLE

SUBSTEPS = 10
ROBOT_DOFS = 10
FINGER_RATE = robot_shapes.GRIP_SPEED / (2 * robot_shapes.FINGER_LINK)

_TIMESTEP = 1 / (RATE * SUBSTEPS)
_SERVO_RATE = 50.0  # rad/s; critically damped, it lags by the 40 ms of the driver's look-ahead and the controller
_WRIST_MASS, _WRIST_SIZE = 20.0, 0.16
_ROLLING_RESISTANCE = 0.0004


class Motion(NamedTuple):
    """All that one step hands to the next."""

    qpos: jax.Array
    qvel: jax.Array
    act: jax.Array  # (6,) the wrist's target
    qacc_warmstart: jax.Array


class Matter(NamedTuple):
    mass_scale: jax.Array  # (roles,)
    table_friction: jax.Array
    friction: jax.Array  # between objects, and against the fingers' backs
    pad_friction: jax.Array


class Order(NamedTuple):
    """One step of one scene."""

    motion: Motion
    matter: Matter
    ctrl: jax.Array  # (7,) the speeds of the wrist's target and of the fingers
    active: jax.Array  # an engine may skip the scenes that are not


class Answer(NamedTuple):
    motion: Motion
    force: jax.Array  # on the hand
    diverged: jax.Array


class GraspEngine(Protocol):
    name: str
    traceable: bool
    layout: "Layout"

    def step(self, orders: Order) -> Answer:
        """Simulates a batch of scenes for one period."""


def usual_matter(cast: Cast) -> Matter:
    values: Any = np.ones(len(cast.names), np.float32), *np.array([0.5, 0.5, robot_model.RUBBER_FRICTION], np.float32)
    return Matter(*values)


def make_spec(hand: Hand, cast: Cast) -> mujoco.MjSpec:
    spec, flags = mujoco.MjSpec(), mujoco.mjtDisableBit
    option, contact = spec.option, spec.default.geom
    option.timestep, option.gravity = _TIMESTEP, [0, 0, -GRAVITY]
    option.cone, option.impratio, option.jacobian = mujoco.mjtCone.mjCONE_ELLIPTIC, 10, mujoco.mjtJacobian.mjJAC_DENSE
    option.iterations, option.ls_iterations, option.tolerance = 20, 12, 1e-7
    option.disableflags |= flags.mjDSBL_EULERDAMP | flags.mjDSBL_SENSOR
    # A contact yields in proportion to force over mass, so a firm grip on a light thing needs a high impedance.
    contact.solref, contact.solimp, contact.friction = [2 * _TIMESTEP, 1], [0.97, 0.998, 0.001, 0.5, 2], [1e-4, 0, 0]
    spec.worldbody.add_geom(
        name="table", type=mujoco.mjtGeom.mjGEOM_PLANE, size=[0, 0, 1], contype=TABLE, conaffinity=0
    )

    wrist = robot_model.add_body(spec.worldbody, "wrist", np.eye(4), _WRIST_MASS, [0, 0, 0], _WRIST_SIZE)
    for index, axis in enumerate(np.eye(3)[[0, 1, 2, 2, 1, 0]]):
        kind = mujoco.mjtJoint.mjJNT_SLIDE if index < 3 else mujoco.mjtJoint.mjJNT_HINGE
        wrist.add_joint(name=f"wrist{index}", type=kind, axis=axis)
        inertia = _WRIST_MASS * (1 if index < 3 else _WRIST_SIZE**2)
        servo = spec.add_actuator(target=f"wrist{index}", trntype=mujoco.mjtTrn.mjTRN_JOINT)
        servo.set_to_position(kp=inertia * _SERVO_RATE**2, kv=2 * inertia * _SERVO_RATE)
        servo.dyntype = mujoco.mjtDyn.mjDYN_INTEGRATOR
    mount = DOWN @ transforms.rigid(position=(0, 0, -hand.cell.robot.hand_length))
    flange = robot_model.add_body(wrist, "link6", mount, 0.01, [0, 0, 0], 0.01)
    torque = 2 * robot_shapes.FINGER_LINK * hand.control.grip_force
    gain = 1.1 * torque / FINGER_RATE
    lead = robot_model.add_fingers(spec, flange, hand.cell, armature=gain * _TIMESTEP / 4)[0].joints[0]
    lead.range, lead.limited = np.degrees([robot_shapes.CLOSED_ANGLE, robot_shapes.OPEN_ANGLE]), True
    lead.solimp_limit = contact.solimp
    motor = spec.add_actuator(target=lead.name, trntype=mujoco.mjtTrn.mjTRN_JOINT, forcerange=[-torque, torque])
    motor.set_to_velocity(kv=gain)

    for index, asset in enumerate(cast.bodies):
        mass, is_cap = asset.properties.mass, index == len(cast.names)
        parent = spec.body(f"body{cast.cap.housing}") if is_cap and cast.cap else spec.worldbody
        body = parent.add_body(
            name=f"body{index}", mass=mass, inertia=mass * body_inertia(asset), ipos=[0, 0, 0], explicitinertial=True
        )
        if is_cap and cast.cap:
            body.pos, body.quat = cast.cap.pose[:3], cast.cap.pose[3:]
            robot_model.add_spring(body, cast.cap.up, cast.cap.spring.travel, cast.cap.spring.force)
        else:
            body.add_freejoint(name=body.name)
    return spec


class Layout:
    """Where the compiled model keeps each thing."""

    def __init__(self, model: mujoco.MjModel, cast: Cast):
        self._model, self._cast = model, cast
        joints = [model.joint(f"body{index}") for index in range(len(cast.bodies))]
        self._free = np.array([joint.qposadr[0] for joint in joints[: len(cast.names)]])[:, None] + np.arange(7)
        self._slide = joints[-1].qposadr[0]
        self._owner = np.zeros((len(cast.names), model.nbody), np.float32)
        for role, joint in enumerate(joints[: len(cast.names)]):
            self._owner[role] = model.body_rootid == joint.bodyid[0]
            turning = joint.dofadr[0] + np.arange(3, 6)
            model.dof_frictionloss[turning] = _ROLLING_RESISTANCE * GRAVITY * model.body_mass[joint.bodyid[0]]

    def at_rest(self, hand: jax.Array, angle: jax.typing.ArrayLike, poses: jax.Array) -> Motion:
        """Takes the (roles, 7) poses of the free bodies."""
        qpos = jnp.zeros(self._model.nq).at[:6].set(hand).at[6:ROBOT_DOFS].set(angle).at[self._free].set(poses)
        return Motion(qpos, jnp.zeros(self._model.nv), jnp.asarray(hand), jnp.zeros(self._model.nv))

    def snapshot(self, qpos: jax.Array) -> Snapshot:
        poses = qpos[self._free]
        if cap := self._cast.cap:
            sunk = jnp.concatenate([-qpos[self._slide] * cap.up, jnp.array([1, 0, 0, 0])])
            poses = jnp.vstack([poses, rotations.chain(poses[cap.housing], rotations.chain(jnp.array(cap.pose), sunk))])
        return Snapshot(qpos[:6], qpos[6], poses)

    def inertial_fields(self, mass_scale: Any) -> dict[str, Any]:
        """Returns the model's fields for (..., roles) NumPy or JAX factors, as `mj_setConst` would compute them."""
        model, bodies = self._model, 1 + (mass_scale - 1) @ self._owner
        dofs = bodies[..., model.dof_bodyid]
        return {
            "body_mass": bodies * model.body_mass,
            "body_subtreemass": bodies * model.body_subtreemass,
            "body_inertia": bodies[..., None] * model.body_inertia,
            "body_invweight0": model.body_invweight0 / bodies[..., None],
            "dof_M0": dofs * (model.dof_M0 - model.dof_armature) + model.dof_armature,
            "dof_invweight0": model.dof_invweight0 / dofs,
            "dof_frictionloss": dofs * model.dof_frictionloss,
        }


def has_diverged(motion: Motion) -> Any:
    """Takes NumPy or JAX arrays."""
    return ~((abs(motion.qvel).max(axis=-1) < 300) & (abs(motion.qpos).max(axis=-1) < 50))
