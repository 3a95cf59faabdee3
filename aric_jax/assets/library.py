"""The built-in objects. They are made on first use, and kept in the cache folder."""

import colorsys
import functools
import hashlib
import zlib
from collections.abc import Sequence
from pathlib import Path

import filelock
import numpy as np
from tqdm import tqdm

from aric_jax.assets.shapes import PROPS, SHAPES
from aric_jax.formats.asset import MARKER, Asset, load_asset
from aric_jax.formats.errors import InputError, suggestion
from aric_jax.formats.files import PathLike, absolute, atomic_folder, cache_folder
from aric_jax.formats.textured_mesh import TexturedMesh, write_obj

BUILT_IN = tuple(SHAPES)
MOST_IN_LIBRARY = 2000

_KNOWN = SHAPES | PROPS
_TEXTURE_SIDE = 128


def load_objects(objects: Sequence[PathLike] | None = None) -> list[Asset]:
    """Loads asset folders. A name that is no folder means a built-in object, and None means all of them."""
    names = BUILT_IN if objects is None else [objects] if isinstance(objects, str | Path) else objects
    progress = tqdm(names, "Making the built-in objects", delay=1, leave=False, disable=None)
    return [_load(str(name)) for name in progress]


def load_library(folder: PathLike | None) -> list[Asset]:
    """Loads the asset folders in a folder, or one level deeper. None means all that are built in."""
    if folder is None:
        return load_objects(list(_KNOWN))
    root = absolute(folder)
    markers = [path for pattern in ("", "*/", "*/*/") for path in sorted(root.glob(pattern + MARKER))]
    if not 0 < len(markers) <= MOST_IN_LIBRARY:
        raise InputError(f"--library={root} holds {len(markers)} asset folders; it needs 1 to {MOST_IN_LIBRARY:,}.")
    return [load_asset(path.parent) for path in markers]


def _load(name: str) -> Asset:
    if name in _KNOWN and not (absolute(name) / MARKER).is_file():
        return built_in(name)
    if not absolute(name).exists():
        raise InputError(f"{absolute(name)}: no such folder, and no built-in object. {suggestion(name, _KNOWN)}")
    return load_asset(name)


def built_in(name: str) -> Asset:
    folder = cache_folder() / "objects" / _recipe() / name
    if not (folder / MARKER).is_file():
        from aric_jax.assets.build import build_asset  # slow to load, and needed only once

        with filelock.FileLock(folder.with_suffix(".lock")):
            if not (folder / MARKER).is_file():
                with atomic_folder(folder) as scratch:
                    build_asset(scratch, built_in_mesh(name), name, "built in", _KNOWN[name][0], _pieces(name))
    return load_asset(folder)


@functools.cache
def _recipe() -> str:
    """Names the code that makes the objects, so that a change to it makes them anew."""
    sources = sorted(Path(__file__).parent.glob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:12]


def _pieces(name: str) -> list[np.ndarray]:
    return [piece / 1000 for piece in _KNOWN[name][1]()]


def built_in_mesh(name: str) -> TexturedMesh:
    from aric_jax.assets.convex import hull_triangles

    triangles = np.concatenate([hull_triangles(piece) for piece in _pieces(name)])
    # Each face takes the texture as projected along the axis that it faces most.
    facing = np.abs(np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0])).argmax(axis=1)
    unit = (triangles - triangles.min(axis=(0, 1))) / np.ptp(triangles, axis=(0, 1))
    uv = np.take_along_axis(unit, np.array([[1, 2], [0, 2], [0, 1]])[facing][:, None], axis=2)
    vertices, corners = np.unique(triangles.reshape(-1, 3), axis=0, return_inverse=True)
    return TexturedMesh(vertices, corners.reshape(-1, 3), uv, _texture(name))


def write_built_in_mesh(name: str, folder: PathLike) -> Path:
    """Writes a built-in object as an OBJ file with its texture, as a scanner might, and returns the file."""
    absolute(folder).mkdir(parents=True, exist_ok=True)
    write_obj(absolute(folder), built_in_mesh(name))
    return absolute(folder) / "visual.obj"


def _texture(name: str) -> np.ndarray:
    random = np.random.default_rng(zlib.crc32(name.encode()))
    u, v = (np.indices((_TEXTURE_SIDE, _TEXTURE_SIDE)) + 0.5) / _TEXTURE_SIDE
    repeats, hue = random.integers(3, 7), random.random()
    patterns = [
        (repeats * (u + v)) % 1 < 0.4,
        (np.floor(repeats * u) + np.floor(repeats * v)) % 2 == 0,
        np.hypot((repeats * u) % 1 - 0.5, (repeats * v) % 1 - 0.5) < 0.3,
        (np.abs(u - 0.5) < 0.22) & (np.sin(14 * v) * np.sin(9 * repeats * u) < 0.6),
        np.sin(6 * repeats * np.hypot(u - 0.3, v) + 2 * np.sin(9 * v)) > 0.3,
    ]
    base = colorsys.hsv_to_rgb(hue, random.uniform(0.5, 0.85), random.uniform(150, 230))
    accent = colorsys.hsv_to_rgb((hue + random.uniform(0.08, 0.5)) % 1, random.uniform(0.1, 0.7), 240)
    colours = np.where(patterns[random.integers(len(patterns))][..., None], accent, base)
    return (colours * random.uniform(0.92, 1, (*u.shape, 1))).astype(np.uint8)
