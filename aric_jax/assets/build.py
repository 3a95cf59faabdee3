"""Derives everything that an asset holds from a textured mesh."""

from pathlib import Path

import numpy as np

from aric_jax.assets import convex, solid
from aric_jax.assets.feet import fit_feet
from aric_jax.assets.resting import resting_poses
from aric_jax.assets.surface import Surface
from aric_jax.formats.asset import Asset, Collision, Properties, Sources, write_asset
from aric_jax.formats.textured_mesh import TexturedMesh
from aric_jax.formats.transforms import apply, inverse
from aric_jax.sim.surfels import sample_evenly

GUESSED_DENSITY = 600.0
"""In kg/m^3: between an empty carton and a full bottle."""
SURFACE_POINTS = 2048

_DENSE_POINTS = 20_000


def build_asset(
    folder: Path,
    visual: TexturedMesh,
    name: str,
    source: str,
    mass: float | None,
    parts: list[np.ndarray] | None = None,
) -> None:
    """Writes an asset into an existing folder.

    Args:
        folder: where to write.
        visual: the object's surface, in metres.
        name: what to call it.
        source: where the mesh came from.
        mass: in kilograms, or None to guess it from the volume.
        parts: convex vertex sets whose union is the object, where these are known.
    """
    volume, centre, inertia, interior = solid.mass_properties(Surface(visual.vertices, visual.faces))
    axes = _body_axes(inertia)
    surface = Surface((visual.vertices - centre) @ axes, visual.faces)
    if parts is None:
        parts = _decompose(surface, (interior - centre) @ axes, volume)
    else:
        parts = [convex.hull_vertices((part - centre) @ axes, convex.PART_VERTICES) for part in parts]
    # All else is derived from the parts, so that every engine collides the same shape.
    corners = np.concatenate([convex.hull_triangles(part) for part in parts]).reshape(-1, 3)
    union = Surface(corners, np.arange(len(corners)).reshape(-1, 3))
    field, bounds = solid.distance_field(union)
    hull = convex.hull_vertices(np.concatenate(parts), convex.HULL_VERTICES)
    true_hull = convex.hull_vertices(surface.vertices, convex.HULL_VERTICES)
    rests = resting_poses(hull @ axes.T, true_hull @ axes.T)
    steady = np.array([rest.down for rest in rests if not rest.rolls]).reshape(-1, 3) @ axes
    collision = Collision(
        asset_from_body=np.block([[axes, centre[:, None]], [np.array([0, 0, 0, 1])]]),
        feet=fit_feet(hull if len(steady) else true_hull, steady),
        part_vertices=np.concatenate(parts),
        part_sizes=np.array([len(part) for part in parts]),
        points=_spread(np.concatenate([hull, _dense(union)[::2]]), SURFACE_POINTS),
        field=field.astype(np.float16),
        field_bounds=bounds,
    )
    kilograms = float(np.clip(GUESSED_DENSITY * volume, 1e-3, 20)) if mass is None else mass
    properties = Properties(
        name=name,
        extents=np.ptp(visual.vertices, axis=0).tolist(),
        volume=volume,
        mass=kilograms,
        centre_of_mass=centre.tolist(),
        inertia=(kilograms * inertia).tolist(),
        resting_poses=rests,
        sources=Sources(mesh=source, mass="guessed" if mass is None else "given"),
    )
    write_asset(folder, properties, visual, collision)


def finer_parts(asset: Asset, fineness: float) -> list[np.ndarray]:
    """Decomposes an asset's true surface anew, in its body frame."""
    body_from_asset = inverse(asset.collision.asset_from_body)
    surface = Surface(apply(body_from_asset, asset.visual.vertices), asset.visual.faces)
    volume, _, _, interior = solid.mass_properties(surface)
    return _decompose(surface, interior, volume, fineness)


def _decompose(surface: Surface, interior: np.ndarray, volume: float, fineness: float = 1) -> list[np.ndarray]:
    points = np.concatenate([surface.vertices, _dense(surface), interior[:_DENSE_POINTS]])
    return convex.convex_parts(surface, points, volume, fineness)


def _dense(surface: Surface) -> np.ndarray:
    return sample_evenly(surface.triangles, _DENSE_POINTS).interpolate(surface.triangles)


def _body_axes(inertia: np.ndarray) -> np.ndarray:
    """Returns principal axes as columns. Where the mesh's own axes serve, as for a cube, they are kept."""
    if np.abs(inertia - np.diag(np.diag(inertia))).max() < 0.005 * np.diag(inertia).min():
        return np.eye(3)
    axes = np.linalg.eigh(inertia)[1]
    return axes * [1, 1, np.linalg.det(axes)]


def _spread(points: np.ndarray, count: int) -> np.ndarray:
    """Picks the furthest point each time, so that every leading subset is evenly spread too."""
    x, y, z = points.T.astype(np.float32)
    gaps, chosen = x * x + y * y + z * z, []
    for step in range(count):
        chosen.append(best := int(gaps.argmax()))
        distances = (x - x[best]) ** 2 + (y - y[best]) ** 2 + (z - z[best]) ** 2
        gaps = np.minimum(gaps, distances) if step else distances
    return points[chosen].astype(np.float32)
