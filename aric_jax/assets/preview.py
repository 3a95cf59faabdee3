"""A picture by which to check an import: the object, its convex parts, and how it can rest."""

import colorsys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from PIL import Image, ImageDraw

from aric_jax.assets.convex import hull_triangles
from aric_jax.formats.asset import Asset
from aric_jax.formats.textured_mesh import TexturedMesh
from aric_jax.sim import render
from aric_jax.sim.catalogue import body_visual, make_rest
from aric_jax.sim.surfels import make_surfels, stack_surfels

_SIDE = 192
_DISTANCE = 6.0  # in radii of the object
_MOST_POSES = 4


def write_preview(asset: Asset, path: Path) -> None:
    radius = float(np.linalg.norm(asset.collision.points, axis=1).max())
    focal = 0.45 * _SIDE * _DISTANCE
    spacing = render.SPACING_IN_PIXELS * radius * (_DISTANCE - 1) / focal
    surfels = stack_surfels(
        [make_surfels(mesh, 0.9 * spacing, samples_each=4) for mesh in (body_visual(asset), _parts_mesh(asset))]
    )
    camera = render.look_at(_DISTANCE * radius * np.array([0.4, -0.6, 0.69]), np.zeros(3), focal, (_SIDE, _SIDE))
    draw = jax.jit(lambda discs, bodies: render.render(discs, bodies, camera, render.daylight(), (_SIDE, _SIDE)))

    properties = asset.properties
    poses = [make_rest(asset, pose.down).pose for pose in properties.resting_poses[:_MOST_POSES]]
    panels = [(1, poses[0], f"convex parts: {len(asset.collision.part_sizes)}")]
    for number, (pose, rest) in enumerate(zip(poses, properties.resting_poses, strict=False), start=1):
        panels.append((0, pose, f"pose {number} of {len(properties.resting_poses)}{', rolls' if rest.rolls else ''}"))
    picture = Image.new("RGB", (_SIDE * len(panels), _SIDE + 20), "white")
    text = ImageDraw.Draw(picture)
    for column, (shape, pose, caption) in enumerate(panels):
        centred = jnp.array([[0, 0, 0, *pose[3:]]])
        frame = jax.device_get(draw(surfels, render.Bodies(jnp.array([shape]), centred, jnp.ones((1, 3)))))
        panel = np.where(frame.segmentation[..., None] > 0, frame.rgb, np.uint8(226))
        picture.paste(Image.fromarray(panel), (column * _SIDE, 20))
        text.text((column * _SIDE + 6, _SIDE + 2), caption, "black", font_size=13)
    size = " x ".join(f"{100 * side:.1f}" for side in properties.extents)
    text.text((6, 2), f"{size} cm, {properties.mass:.3g} kg ({properties.sources.mass})", "black", font_size=13)
    picture.save(path)


def _parts_mesh(asset: Asset) -> TexturedMesh:
    parts = asset.collision.parts()
    triangles = [hull_triangles(part) for part in parts]
    owner = np.repeat(np.arange(len(parts)), [len(corners) for corners in triangles])
    colours = [colorsys.hsv_to_rgb(0.618 * index % 1, 0.55, 235) for index in range(len(parts))]
    uv = np.broadcast_to(((owner + 0.5) / len(parts))[:, None, None], (len(owner), 3, 2))
    vertices = np.concatenate(triangles).reshape(-1, 3)
    return TexturedMesh(vertices, np.arange(len(vertices)).reshape(-1, 3), uv, np.array([colours], np.uint8))
