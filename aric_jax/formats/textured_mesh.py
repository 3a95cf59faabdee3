"""A triangle mesh with one texture, as an asset's `visual.obj` holds it."""

import io
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from aric_jax.formats.errors import InputError


class TexturedMesh(NamedTuple):
    vertices: np.ndarray  # (vertices, 3)
    faces: np.ndarray  # (faces, 3)
    uv: np.ndarray  # (faces, 3, 2) for each corner; v points up the image
    texture: np.ndarray  # (height, width, 3) uint8


def sample_texture(texture: np.ndarray, uv: np.ndarray) -> np.ndarray:
    """Returns the texel under each (..., 2) coordinate. The texture repeats."""
    height, width = texture.shape[:2]
    uv = np.where(uv == 1, 1 - 1e-9, uv) % 1
    rows, columns = (uv[..., 1] * height).astype(int) % height, (uv[..., 0] * width).astype(int) % width
    return texture[height - 1 - rows, columns]


def write_obj(folder: Path, mesh: TexturedMesh) -> None:
    uv, corner_uv = np.unique(mesh.uv.astype(np.float32).reshape(-1, 2).view(np.complex64), return_inverse=True)
    corners = np.stack([mesh.faces, corner_uv.reshape(-1, 3)], axis=-1) + 1
    sections = [
        "mtllib visual.mtl\nusemtl surface\n",
        "v %.7f %.7f %.7f\n" * len(mesh.vertices) % tuple(mesh.vertices.ravel().tolist()),
        "vt %.6f %.6f\n" * len(uv) % tuple(uv.view(np.float32).tolist()),
        "f %d/%d %d/%d %d/%d\n" * len(corners) % tuple(corners.ravel().tolist()),
    ]
    (folder / "visual.obj").write_text("".join(sections))
    (folder / "visual.mtl").write_text("newmtl surface\nKd 1 1 1\nmap_Kd texture.png\n")
    Image.fromarray(mesh.texture).save(folder / "texture.png", compress_level=1)


def read_obj(folder: Path) -> TexturedMesh:
    """Reads back exactly what `write_obj` wrote, far sooner than a general reader starts."""

    def table(keyword: str, columns: int) -> np.ndarray:
        rows = re.findall(f"\n{keyword} (.*)", text)
        if not rows:
            raise ValueError(f"it has no '{keyword}' lines")
        return np.loadtxt(io.StringIO("\n".join(rows)), usecols=range(columns), ndmin=2)

    try:
        text = (folder / "visual.obj").read_text()
        if re.search(r"\nf \d+/\d+/", text):
            raise ValueError("another program has saved it")
        text = text.replace("/", " ")
        vertices, uv, corners = table("v", 3), table("vt", 2), table("f", 6).astype(int).reshape(-1, 3, 2) - 1
        texture = np.asarray(Image.open(folder / "texture.png").convert("RGB"))
        return TexturedMesh(vertices, np.arange(len(vertices))[corners[..., 0]], uv[corners[..., 1]], texture)
    except (OSError, ValueError, IndexError) as error:
        raise InputError(f"{folder}: visual.obj or texture.png is damaged ({error}). Import the mesh again.") from None
