"""Gives a scan one texture and a bounded number of faces."""

import igl
import numpy as np
from PIL import Image

from aric_jax.assets.scan import Scan
from aric_jax.assets.surface import Surface, decimate, weld
from aric_jax.formats.textured_mesh import TexturedMesh

MAX_VISUAL_FACES = 50_000
MAX_TEXTURE_SIDE = 2048

_BAKED_TEXELS = 800_000


def visual_mesh(scan: Scan) -> TexturedMesh:
    """Keeps the scan's own texture where it can, and otherwise bakes its colours into a new one."""
    surface = weld(scan.vertices, scan.faces)
    if len(scan.faces) > MAX_VISUAL_FACES:
        return _baked(scan, decimate(surface, MAX_VISUAL_FACES))
    if len(scan.textures) > 1 or np.ptp(scan.tint, axis=0).any():
        return _baked(scan, surface)
    image = Image.fromarray(scan.textures[0])
    image.thumbnail((MAX_TEXTURE_SIDE, MAX_TEXTURE_SIDE))
    texture = (np.asarray(image) * scan.tint[0] + 0.5).astype(np.uint8)
    return TexturedMesh(*surface, scan.uv[scan.faces], texture)


def _baked(scan: Scan, surface: Surface) -> TexturedMesh:
    """Gives each face a square tile of its own. The half of the tile outside the face repeats the face's edge."""
    count = len(surface.faces)
    side = int(np.clip(np.sqrt(_BAKED_TEXELS / count), 4, 64))
    across = int(np.ceil(np.sqrt(count)))
    b, c = np.indices((side, side)).reshape(2, -1)[::-1] / (side - 1)
    b, c = b / np.maximum(b + c, 1), c / np.maximum(b + c, 1)
    weights = np.tile(np.column_stack([1 - b - c, b, c]), (count, 1))
    face = np.repeat(np.arange(count), side * side)
    if count != len(scan.faces):
        points = np.einsum("sc,scn->sn", weights, surface.triangles[face])
        _, face, closest = igl.point_mesh_squared_distance(points, scan.vertices, scan.faces)
        corners = (scan.vertices[scan.faces[face, corner]] for corner in range(3))
        weights = np.clip(np.nan_to_num(igl.barycentric_coordinates(closest, *corners), nan=1 / 3), 0, 1)

    tiles = np.zeros((across * across, side, side, 3), np.uint8)
    tiles[:count] = scan.colours(face, weights).reshape(count, side, side, 3)
    texture = tiles.reshape(across, across, side, side, 3).swapaxes(1, 2).reshape(across * side, across * side, 3)
    origins = np.column_stack(np.divmod(np.arange(count), across)[::-1]) * side + 0.5
    uv = (origins[:, None] + np.array([[0, 0], [1, 0], [0, 1]]) * (side - 1)) / (across * side)
    return TexturedMesh(*surface, uv, texture[::-1])
