"""Reconstructs the objects of one capture, except those that are known to stand where they stood."""

import logging
from collections.abc import Callable, Sequence

import numpy as np

from aric_jax.formats.capture import Capture
from aric_jax.formats.errors import InputError
from aric_perception.geometry import hull, shape
from aric_perception.geometry.meshes import Mesh
from aric_perception.geometry.surfels import SurfelSettings
from aric_perception.inventory.likeness import Likeness
from aric_perception.scene import prepare
from aric_perception.segmentation import objects
from aric_perception.segmentation.following import Track
from aric_perception.segmentation.sam import Sam
from aric_perception.views import View

_SPACING, _IN_FRONT = 0.004, 0.01
_STEPS_WITH_DEPTH = 72
_FEWEST_POINTS = 200

_log = logging.getLogger(__name__)


def _track(mesh: Mesh, views: Sequence[View]) -> Track:
    nodes, masks = mesh.cloud().averaged(_SPACING).points, []
    for view in views:
        mask = hull.shadow(view, nodes, 2 * _SPACING)
        lengths = mesh.ray_lengths(view.eye, view.rays(np.argwhere(mask)[:, ::-1]))
        measured = np.zeros(len(lengths)) if view.depth is None else view.depth[mask]
        mask[mask] = np.isfinite(lengths) & ((measured == 0) | (measured > lengths - _IN_FRONT))
        masks.append(mask)
    return Track(masks, [np.zeros_like(mask) for mask in masks], nodes, _SPACING, 1.0)


def sight(
    sam: Sam,
    capture: Capture,
    table_from_world: np.ndarray,
    known: Sequence[Mesh],
    wanted: Callable[[np.ndarray], bool],
) -> list[Likeness]:
    """All is in the table frame. `wanted` says whether an object at some point is of interest."""
    scene = prepare(capture)
    table_from_scene = table_from_world @ np.linalg.inv(scene.scene_from_capture)
    views = [view.moved(table_from_scene @ view.world_from_camera) for view in scene.views]
    labels = objects.find_objects(sam, views, 0.0, known=[_track(mesh, views) for mesh in known], wanted=wanted)
    settings = SurfelSettings() if views[0].depth is None else SurfelSettings(steps=_STEPS_WITH_DEPTH)
    found = []
    for number in (each for each in objects.numbers(labels) if each > len(known)):
        try:
            outline = shape.outline(views, objects.silhouettes(labels, number), 0.0)
        except InputError as error:
            _log.warning("Skipped an object: %s", error)
            continue
        if len((made := shape.reconstruct_shape(outline, settings)).seen.points) < _FEWEST_POINTS:
            _log.warning("Skipped something of which the views show next to nothing.")
            continue
        found.append(Likeness.of(made, np.array([view.eye for view in outline.views])))
    return found
