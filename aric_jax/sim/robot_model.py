"""The robot's shapes as MuJoCo bodies and as meshes. Training and the virtual cell build on the same ones."""

from typing import Any

import mujoco
import numpy as np
import numpy.typing as npt
from scipy import spatial

from aric_jax.formats import transforms
from aric_jax.formats.cell import Cell
from aric_jax.formats.textured_mesh import TexturedMesh
from aric_jax.sim import robot_shapes
from aric_jax.sim.robot_shapes import Shape

FINGER_MASS = 0.04
RUBBER_FRICTION = 0.9

_ARM_COLOUR, _HAND_COLOUR = (176, 190, 202), (52, 54, 58)


def robot_parts(cell: Cell) -> dict[str, list[Shape]]:
    """Returns the shapes of each of the robot's bodies. `link6` is the flange."""
    finger = robot_shapes.finger(cell)
    parts = {f"link{index}": shapes for index, shapes in enumerate([*robot_shapes.ARM, robot_shapes.palm(cell)])}
    for side in range(2):
        parts |= {f"bars{side}": finger.bars, f"tip{side}": [finger.holder, finger.pad]}
    return parts


def plain_mesh(shapes: list[Shape], colour: tuple[int, int, int] = _HAND_COLOUR) -> TexturedMesh:
    around, up = np.meshgrid(np.arange(20) * np.pi / 10, np.linspace(-np.pi / 2, np.pi / 2, 11))
    ball = np.stack([np.cos(up) * np.cos(around), np.cos(up) * np.sin(around), np.sin(up)], axis=-1).reshape(-1, 3)
    clouds = [(shape.corners[:, None] + shape.radius * ball).reshape(-1, 3) for shape in shapes]
    corners = np.concatenate([cloud[spatial.ConvexHull(cloud).simplices] for cloud in clouds]).reshape(-1, 3)
    faces = np.arange(len(corners)).reshape(-1, 3)
    return TexturedMesh(corners, faces, np.zeros((len(faces), 3, 2)), np.array([[colour]], np.uint8))


def robot_meshes(cell: Cell) -> dict[str, TexturedMesh]:
    return {
        name: plain_mesh(shapes, _ARM_COLOUR if index < 6 else _HAND_COLOUR)
        for index, (name, shapes) in enumerate(robot_parts(cell).items())
    }


def add_shape(body: Any, shape: Shape, **settings: Any) -> None:
    if shape.radius:
        body.add_geom(
            type=mujoco.mjtGeom.mjGEOM_CAPSULE, size=[shape.radius, 0, 0], fromto=shape.corners.ravel(), **settings
        )
        return
    sides = np.linalg.norm(shape.edges, axis=1)
    pose = transforms.to_pose(transforms.rigid(shape.edges.T / sides, shape.corners.mean(axis=0)))
    body.add_geom(type=mujoco.mjtGeom.mjGEOM_BOX, size=sides / 2, pos=pose[:3], quat=pose[3:], **settings)


def add_body(parent: Any, name: str, frame: np.ndarray, mass: float, centre: npt.ArrayLike, size: float) -> Any:
    pose = transforms.to_pose(frame)
    inertial = {"mass": mass, "ipos": centre, "inertia": [mass * size**2] * 3, "explicitinertial": True}
    return parent.add_body(name=name, pos=pose[:3], quat=pose[3:], gravcomp=1, **inertial)


def add_fingers(spec: mujoco.MjSpec, flange: Any, cell: Cell, armature: float) -> list[Any]:
    """Adds the two parallelograms, which all follow the joint `bars0`, and returns their bodies."""
    bodies = []
    for side in range(2):
        pivot = transforms.turned("z", side * np.pi) @ transforms.rigid(position=robot_shapes.finger(cell).pivot)
        end = transforms.rigid(position=(0, 0, robot_shapes.FINGER_LINK))
        bodies.append(add_body(flange, f"bars{side}", pivot, FINGER_MASS, [0, 0, 0.05], 0.03))
        bodies.append(add_body(bodies[-1], f"tip{side}", end, FINGER_MASS, [0, 0, 0.02], 0.02))
        for body, sign in zip(bodies[-2:], (1, -1), strict=True):
            body.add_joint(name=body.name, axis=[0, sign, 0], armature=armature)
    for follower in ("tip0", "bars1", "tip1"):
        link = spec.add_equality(type=mujoco.mjtEq.mjEQ_JOINT, name1=follower, name2="bars0")
        link.data[:5], link.solimp = [0, 1, 0, 0, 0], [0.99, 0.999, 0.001, 0.5, 2]
        link.solref = [2 * spec.option.timestep, 1]
    return bodies


def add_spring(cap: Any, up: np.ndarray, travel: float, force: float) -> None:
    """Lets a body sink along -`up`. The spring is preloaded, so that the cap's weight does not move it."""
    stiffness, armature = 0.7 * force / travel, 0.3
    cap.add_joint(
        name=cap.name,
        type=mujoco.mjtJoint.mjJNT_SLIDE,
        axis=-up,
        range=[0, travel],
        limited=True,
        stiffness=stiffness,
        springref=-0.3 * force / stiffness,
        armature=max(armature, stiffness / 1600),
        damping=stiffness / 50,
        solimp_limit=[0.99, 0.999, 0.001, 0.5, 2],
    )
