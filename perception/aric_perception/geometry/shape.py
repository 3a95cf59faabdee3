"""Reconstructs one object from its silhouettes: hull, depth, surfels, mesh."""

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np
from scipy import spatial
from torch.nn import functional

from aric_perception.clouds import Cloud, joined
from aric_perception.devices import array, tensor
from aric_perception.geometry import hull, stereo, tangency
from aric_perception.geometry.crops import Crops, Silhouette
from aric_perception.geometry.fusion import fuse, without_grooves
from aric_perception.geometry.meshes import Mesh, poisson
from aric_perception.geometry.surfels import SurfelSettings, fit_surfels
from aric_perception.geometry.volume import Volume
from aric_perception.views import View

_DISSENT_SHARE = 0.06
_LEEWAY = 0.005
"""How deep a few masks may cut, against all the others."""
_SURFELS, _FINEST_SPACING = 24_000, 0.001
_HALVE_FROM = 160
_MEASURED = 0.003


@dataclasses.dataclass(frozen=True)
class Outline:
    """What the silhouettes alone say of an object."""

    views: list[View]
    silhouettes: list[Silhouette]
    crops: Crops
    hull: Volume
    floor: float

    @property
    def height(self) -> float:
        return float(self.hull.nodes(self.hull.values < 0)[:, 2].max()) - self.floor


@dataclasses.dataclass(frozen=True)
class Shape:
    seen: Cloud
    """The surfels."""
    guessed: Cloud
    """The rest of a closed surface: the underside, and what no view showed."""
    floor: float


def outline(views: Sequence[View], silhouettes: Sequence[Silhouette], floor: float | None) -> Outline:
    """The world's z is up, and `floor` is the table's height in it, if that is known."""
    shown = [index for index, silhouette in enumerate(silhouettes) if silhouette.mask.any()]
    views, silhouettes = [views[index] for index in shown], [silhouettes[index] for index in shown]
    low, high = hull.rough_box(views, [silhouette.mask for silhouette in silhouettes])
    views = tangency.align(views, silhouettes, (low + high) / 2)
    dissent, below = max(round(_DISSENT_SHARE * len(views)), 1), None if floor is None else floor - 0.004
    tolerant = hull.coarse_hull(
        Crops.cut(views, silhouettes, hull.box_corners(low, high)), low, high, hull.Doubt(dissent, 0), below
    )
    silhouettes = hull.forgive(views, silhouettes, tolerant if floor is None else tolerant.above(floor))
    crops = Crops.cut(views, silhouettes, hull.extremes(tolerant))
    doubt = hull.Doubt(dissent, _LEEWAY)
    coarse = hull.coarse_hull(crops, *hull.bounds(tolerant), doubt, below)
    solid = hull.fine_hull(crops, coarse, doubt)
    floor = hull.lowest_outline(crops, solid) if floor is None else floor
    solid = solid.above(floor)
    return Outline(views, silhouettes, crops, solid.only(solid.pieces()[0]), floor)


def reconstruct_shape(outline: Outline, settings: SurfelSettings, tick: Callable[[], object] = lambda: None) -> Shape:
    crops = outline.crops.halved() if outline.crops.side >= _HALVE_FROM else outline.crops
    corners = tensor(hull.extremes(outline.hull))
    if crops.depth is None:
        volume, depths = without_grooves(crops, stereo.stereo_depths(crops, outline.hull, corners), outline.hull)
    else:
        # A sensor's depth is least sure at edges.
        near, far = (sign * functional.max_pool2d(sign * crops.depth, 3, 1, 1) for sign in (-1, 1))
        depths = crops.depth * (crops.to_mask < -0.5) * (far - near < 12 * crops.pixel_size(corners.mean(dim=0)))
        volume = fuse(crops, depths, outline.hull, hull_weight=1.0)
    surface = Mesh(*volume.surface())
    spacing = max(np.sqrt(surface.area / _SURFELS), _FINEST_SPACING)
    start, witnesses = surface.painted(
        surface.sample(6 * _SURFELS).averaged(spacing), outline.views, outline.silhouettes
    )
    if crops.depth is not None:  # the hull over a hollow that no depth reached is a guess
        measured, expected = crops.sample(crops.depth[:, None], tensor(start.points), "nearest")
        witnesses *= array(((measured[:, 0] - expected).abs() < _MEASURED).any(dim=0))
    seen = fit_surfels(start.only(witnesses > 0), spacing, crops, depths, settings, tick)
    gaps = np.asarray(spatial.KDTree(seen.points).query(start.points)[0]) > 1.5 * spacing
    return Shape(seen, start.only((witnesses == 0) | gaps), outline.floor)


def closed_mesh(shape: Shape) -> Mesh:
    mesh = poisson(joined(shape.seen, shape.guessed))
    return Mesh(np.maximum(mesh.vertices, [-np.inf, -np.inf, shape.floor]), mesh.faces)


def vertex_colours(mesh: Mesh, views: Sequence[View], silhouettes: Sequence[Silhouette]) -> Cloud:
    """What no view saw takes the colour of the nearest surface that one did."""
    cloud, witnesses = mesh.painted(mesh.cloud(), views, silhouettes)
    seen = cloud.only(witnesses > 0)
    sparse = seen.averaged(0.006)
    cloud.colours[witnesses == 0] = sparse.colours[
        spatial.KDTree(sparse.points).query(cloud.points[witnesses == 0], 6)[1]
    ].mean(axis=1)
    return cloud
