"""Draws a table top for people to look at: objects, fingertips, shadows and the goal."""

import itertools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
import numpy.typing as npt
from PIL import Image, ImageDraw

from aric_jax.formats.asset import Asset
from aric_jax.formats.textured_mesh import TexturedMesh
from aric_jax.sim import render, rotations
from aric_jax.sim.catalogue import body_visual
from aric_jax.sim.pusher import Pusher, Rod
from aric_jax.sim.surfels import SurfelSet, make_surfels, stack_surfels

SHAPE = (272, 256)

_SHADOW_SHAPE = (192, 192)
_TABLE, _WORKSPACE, _GOAL = (214, 217, 222), (240, 239, 234), (126, 207, 148)


class Stage:
    """Bodies are numbered as `assets` are; the pusher, in the stroke's frame, comes after them."""

    def __init__(self, assets: Sequence[Asset], pusher: Pusher, workspace: np.ndarray):
        self._workspace, size = workspace, float(workspace.max())
        focal = 1.9 * SHAPE[1]
        self._camera = render.look_at(size * np.array([0, -1.45, 1.8]), np.array([0, 0.09 * size, 0.02]), focal, SHAPE)
        self._light = render.daylight()._replace(ambient=jnp.full(3, 0.65))
        self._sun = render.look_at(10 * np.asarray(self._light.direction), np.zeros(3), 1150 / size, _SHADOW_SHAPE)
        spacing = render.SPACING_IN_PIXELS * 1.8 * size / focal
        meshes = [*map(body_visual, assets), _pusher_mesh(pusher)]
        self._surfels = jax.device_put(stack_surfels([make_surfels(mesh, spacing) for mesh in meshes]))
        self._draw = jax.jit(self._over_table)

    def pixels(self, xy: np.ndarray) -> list[tuple[float, float]]:
        """Returns where (n, 2) points of the table appear."""
        rotation, position, focal, centre = map(np.asarray, self._camera)
        seen = (np.pad(xy, [(0, 0), (0, 1)]) - position) @ rotation
        return [(u, v) for u, v in seen[:, :2] / seen[:, 2:] * focal + centre]

    def table(self, goal: np.ndarray) -> np.ndarray:
        """Takes the goal's (points, 2) outline."""
        smooth = 3
        picture = Image.new("RGB", (smooth * SHAPE[1], smooth * SHAPE[0]), _TABLE)
        corners = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) * self._workspace / 2
        for outline, colour in ((corners, _WORKSPACE), (goal, _GOAL))[: 1 + bool(len(goal))]:
            ImageDraw.Draw(picture).polygon([(smooth * u, smooth * v) for u, v in self.pixels(outline)], colour)
        return np.asarray(picture.reduce(smooth))

    def draw(self, table: np.ndarray, shapes: np.ndarray, poses: np.ndarray) -> Image.Image:
        bodies = render.Bodies(*jax.device_put((shapes, poses, np.ones((len(shapes), 3), np.float32))))
        return Image.fromarray(np.asarray(self._draw(self._surfels, bodies, table)))

    def _over_table(self, surfels: SurfelSet, bodies: render.Bodies, table: jax.Array) -> jax.Array:
        frame = render.render(surfels, bodies, self._camera, self._light, SHAPE)
        covered = render.render(surfels, bodies, self._sun, self._light, _SHADOW_SHAPE).segmentation > 0
        rays, eye, sun = self._camera.rays(SHAPE), self._camera.position, self._sun
        from_sun = [eye[i] - rays[i] * eye[2] / rays[2] - sun.position[i] for i in range(3)]
        x, y, z = rotations.rotate(sun.rotation.T, from_sun)
        places = [y / z * sun.focal[1] + sun.centre[1] - 0.5, x / z * sun.focal[0] + sun.centre[0] - 0.5]
        shadow = jax.scipy.ndimage.map_coordinates(covered.astype(jnp.float32), places, order=1).reshape(SHAPE)
        ground = (table * (1 - 0.22 * shadow[..., None])).astype(jnp.uint8)
        return jnp.where(frame.segmentation[..., None] > 0, frame.rgb, ground)


def _pusher_mesh(pusher: Pusher) -> TexturedMesh:
    if isinstance(pusher, Rod):
        front, top = pusher.radius, pusher.bottom + pusher.length
        return _fingertips([-pusher.trail - front, -front, pusher.bottom], [front, front, top])
    tool = body_visual(pusher.asset)
    vertices = np.stack(rotations.place(jnp.asarray(pusher.pose), tool.vertices.T), axis=1).astype(float)
    grip = np.append(pusher.pose[:2], vertices[:, 2].max())
    fingers = _fingertips(np.subtract(grip, [0.008, 0.013, 0.005]), np.add(grip, [0.008, 0.013, 0.1]))
    # The fingers' colour takes the place of the texture's first texel.
    texture = tool.texture.copy()
    texture[-1, 0] = fingers.texture[0, 0]
    faces = np.vstack([tool.faces, fingers.faces + len(vertices)])
    return TexturedMesh(np.vstack([vertices, fingers.vertices]), faces, np.vstack([tool.uv, fingers.uv]), texture)


def _fingertips(low: npt.ArrayLike, high: npt.ArrayLike) -> TexturedMesh:
    corners = np.array(list(itertools.product(*np.transpose([low, high]))))
    quads = np.array([[0, 1, 3, 2], [4, 6, 7, 5], [0, 4, 5, 1], [2, 3, 7, 6], [0, 2, 6, 4], [1, 5, 7, 3]])
    faces = np.concatenate([quads[:, :3], quads[:, [0, 2, 3]]])
    return TexturedMesh(corners, faces, np.zeros((12, 3, 2)), np.array([[[62, 70, 84]]], np.uint8))
