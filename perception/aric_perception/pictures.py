"""Pictures by which to judge a reconstruction."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from aric_jax.formats import transforms
from aric_jax.formats.files import atomic_file
from aric_perception.clouds import Cloud
from aric_perception.completeness import Completeness
from aric_perception.geometry.meshes import Mesh

_SIDE, _FRAMES = 280, 30
_BARE = np.array([0.72, 0.76, 0.82])


def write_turntable(path: Path, mesh: Mesh, vertices: Cloud) -> None:
    """Shows it turning about z: in colour, and bare, where a texture would hide the flaws."""
    centre = (mesh.vertices.min(axis=0) + mesh.vertices.max(axis=0)) / 2
    radius = 1.03 * np.linalg.norm(mesh.vertices - centre, axis=1).max()
    steps, frames = np.linspace(-radius, radius, _SIDE), []
    screen = np.stack(np.meshgrid(steps, steps, [-2 * radius]), axis=-1).reshape(-1, 3)
    for turn in 2 * np.pi * np.arange(_FRAMES) / _FRAMES:
        camera = transforms.rigid(position=centre) @ transforms.turned("z", turn) @ transforms.turned("x", -2.1)
        hit, seen = mesh.surface_at(transforms.apply(camera, screen), camera[:3, 2], vertices)
        lit = (seen.normals @ camera[:3, :3] @ [-0.35, -0.45, -0.82]).clip(0)[:, None]
        panels = np.ones((2, _SIDE**2, 3))
        panels[:, hit] = seen.colours * (0.85 + 0.3 * lit), _BARE * (0.25 + 0.85 * lit)
        frames.append(
            Image.fromarray((255 * np.hstack([*panels.reshape(2, _SIDE, _SIDE, 3)]).clip(0, 1)).astype(np.uint8))
        )
    with atomic_file(path) as scratch:
        frames[0].save(scratch, save_all=True, append_images=frames[1:], duration=140, loop=0, quality=80, method=0)


def write_coverage(path: Path, coverage: Completeness) -> None:
    """Maps all directions from the object's centre, with straight up at the top."""
    figure = Figure((5.2, 3.1), layout="constrained")
    axes = figure.add_subplot(projection="mollweide")
    x, y, z = coverage.directions.T
    groups = {
        "surface": (coverage.by_points, "#9db7d5"),
        "only a camera": (coverage.by_cameras & ~coverage.by_points, "#4caf7d"),
        "missing": (~coverage.by_cameras & ~coverage.by_points, "#d9472b"),
    }
    for label, (chosen, colour) in groups.items():
        axes.scatter(np.arctan2(y, x)[chosen], np.arcsin(z)[chosen], 26, colour, linewidths=0, label=label)
    axes.set_xticks([])
    axes.set_yticks([-1.2, 0, 1.2], ["below", "side", "above"])
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    with atomic_file(path) as scratch:
        figure.savefig(scratch, dpi=100)
