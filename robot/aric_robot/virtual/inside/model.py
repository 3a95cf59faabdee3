"""The whole cell as a MuJoCo model: six joints, a linked gripper, a table, and free objects."""

import hashlib
import logging
from collections.abc import Sequence
from typing import NamedTuple

import mujoco
import numpy as np

from aric_jax.formats import transforms
from aric_jax.formats.asset import Asset
from aric_jax.formats.cell import Cell
from aric_jax.formats.files import atomic_file, cache_folder
from aric_jax.sim import kinematics, robot_shapes
from aric_jax.sim.cast import Cap
from aric_jax.sim.robot_model import (
    FINGER_MASS,
    RUBBER_FRICTION,
    add_body,
    add_fingers,
    add_shape,
    add_spring,
    robot_parts,
)
from aric_jax.sim.robot_shapes import Shape

TIMESTEP = 0.002
TOOL = "tool"
SERVO_LAG = 0.02
"""Damping over stiffness. A target that runs this far ahead is followed without lag."""

_STIFFNESS = (40000, 40000, 40000, 6000, 6000, 6000)
_ARMATURE = (2.0, 2.0, 2.0, 0.3, 0.3, 0.3)
_TABLE, _OBSTACLE, _ROBOT, _THING = 1, 2, 4, 8
_RUBBER_INSET = 0.001
_ROLLING_RESISTANCE = 0.0004
_FINENESS = 1.6

_log = logging.getLogger(__name__)


class Thing(NamedTuple):
    """A free object. Its frame is its asset's body frame."""

    name: str
    asset: Asset
    mass: float
    friction: float  # against all but the table and the pads' rubber
    cap: Cap | None = None  # if it is not free, but slides in another thing


def fine_parts(asset: Asset) -> list[np.ndarray]:
    """Returns convex parts that follow the true mesh more closely than training's. Built-in objects' are exact."""
    if asset.properties.sources.mesh == "built in":
        return asset.collision.parts()
    shape = (asset.path / "visual.obj").read_bytes() + asset.collision.asset_from_body.tobytes()
    path = cache_folder() / "fine_parts" / f"{hashlib.sha256(shape).hexdigest()[:16]}-{_FINENESS}.npz"
    if not path.is_file():
        from aric_jax.assets.build import finer_parts  # slow to load, and needed only once

        _log.warning("Decomposing '%s' for the virtual cell; this is done once", asset.properties.name)
        with atomic_file(path) as scratch:
            np.savez(scratch, *finer_parts(asset, _FINENESS))
    with np.load(path) as arrays:
        return list(arrays.values())


def obstacles(cell: Cell) -> dict[str, Shape]:
    boxes = {f"keep-out {index}": robot_shapes.box(box.low, box.high) for index, box in enumerate(cell.keep_out)}
    fixed = {f"camera {name}": camera for name, camera in cell.cameras.items() if camera.mount == "fixed"}
    return boxes | {name: robot_shapes.housing(camera) for name, camera in fixed.items()}


def _add_servo(spec: mujoco.MjSpec, joint: str, stiffness: float, torque: float) -> None:
    servo = spec.add_actuator(target=joint, trntype=mujoco.mjtTrn.mjTRN_JOINT, forcerange=[-torque, torque])
    servo.set_to_position(kp=stiffness, kv=SERVO_LAG * stiffness)


def _add_robot(spec: mujoco.MjSpec, cell: Cell) -> None:
    parts = robot_parts(cell)
    bodies = [spec.worldbody.add_body(name="link0")]
    for index in range(6):
        frame, name = kinematics.link(index, 0.0), f"link{index + 1}"
        mass, centre = robot_shapes.LINK_MASSES[index], np.mean([s.corners.mean(axis=0) for s in parts[name]], axis=0)
        if index == 5:
            mass, centre = max(cell.robot.payload.mass - 4 * FINGER_MASS, 0.1), np.array(cell.robot.payload.centre)
        bodies.append(add_body(bodies[-1], name, frame, mass, centre, 0.09 if index < 3 else 0.04))
        axis, origin = transforms.inverse(frame)[:3, 2:].T
        bodies[-1].add_joint(name=f"joint{index}", axis=axis, pos=origin, armature=_ARMATURE[index])
        _add_servo(spec, f"joint{index}", _STIFFNESS[index], robot_shapes.JOINT_TORQUES[index])
    bodies[-1].add_site(name="flange")
    spec.add_sensor(type=mujoco.mjtSensor.mjSENS_FORCE, objtype=mujoco.mjtObj.mjOBJ_SITE, objname="flange")

    bodies += add_fingers(spec, bodies[6], cell, armature=0.01)
    _add_servo(spec, "bars0", 400, 10)

    for index, body in enumerate(bodies):
        touches = _OBSTACLE | _THING | (_TABLE if index > 2 else 0) if index else 0
        shapes = parts[body.name]
        if body.name.startswith("tip"):
            # Only the pad's face is rubber. Its edges, which push, are not.
            low, high = shapes[1].corners[[0, 7]]
            rubber = robot_shapes.box(low + np.array([0, _RUBBER_INSET, 0]), high - _RUBBER_INSET)
            add_shape(body, rubber, contype=_ROBOT, conaffinity=touches, friction=[RUBBER_FRICTION, 0, 0])
            shapes = [shapes[0], robot_shapes.box(low + np.array([_RUBBER_INSET, 0, 0]), high)]
        for shape in shapes:
            add_shape(body, shape, contype=_ROBOT, conaffinity=touches)


def make_model(
    cell: Cell, things: Sequence[Thing], parts: Sequence[list[np.ndarray]], table_friction: float
) -> mujoco.MjModel:
    spec = mujoco.MjSpec()
    option, table = spec.option, transforms.to_pose(cell.world_from_table)
    option.timestep, option.integrator = TIMESTEP, mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    option.cone, option.impratio = mujoco.mjtCone.mjCONE_ELLIPTIC, 3
    contact = spec.default.geom
    contact.solref, contact.solimp, contact.friction = [3 * TIMESTEP, 1], [0.95, 0.99, 0.001, 0.5, 2], [1e-4, 0, 0]
    spec.worldbody.add_geom(
        name="table",
        type=mujoco.mjtGeom.mjGEOM_PLANE,
        size=[0, 0, 1],
        pos=table[:3],
        quat=table[3:],
        friction=[table_friction, 0, 0],
        priority=1,
        contype=_TABLE,
        conaffinity=0,
    )
    for name, shape in obstacles(cell).items():
        add_shape(spec.worldbody, shape, name=name, contype=_OBSTACLE, conaffinity=0)
    _add_robot(spec, cell)
    for thing, pieces in zip(things, parts, strict=True):
        properties, axes = thing.asset.properties, thing.asset.collision.asset_from_body[:3, :3]
        inertia = np.diag(axes.T @ np.array(properties.inertia) @ axes) * thing.mass / properties.mass
        parent = spec.body(things[thing.cap.housing].name) if thing.cap else spec.worldbody
        body = parent.add_body(name=thing.name, mass=thing.mass, inertia=inertia, ipos=[0, 0, 0], explicitinertial=True)
        if cap := thing.cap:
            body.pos, body.quat = cap.pose[:3], cap.pose[3:]
            add_spring(body, cap.up, cap.spring.travel, cap.spring.force)
        else:
            body.add_freejoint(name=thing.name)
        for index, piece in enumerate(pieces):
            mesh = spec.add_mesh(name=f"{thing.name}/{index}", uservert=piece.ravel())
            settings = {"contype": _THING, "conaffinity": _TABLE | _THING, "friction": [thing.friction, 0, 0]}
            body.add_geom(type=mujoco.mjtGeom.mjGEOM_MESH, meshname=mesh.name, **settings)
    if any(thing.name == TOOL for thing in things):
        bodies = {"objtype": mujoco.mjtObj.mjOBJ_BODY, "name1": "link6", "name2": TOOL}
        spec.add_equality(name=TOOL, type=mujoco.mjtEq.mjEQ_WELD, active=False, solref=[0.015, 1], **bodies)
    model = spec.compile()
    for thing in (each for each in things if not each.cap):
        first = model.joint(thing.name).dofadr[0]
        model.dof_frictionloss[first + 3 : first + 6] = _ROLLING_RESISTANCE * 9.81 * thing.mass
    return model
