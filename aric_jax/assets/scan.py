"""Reads OBJ, STL, PLY and GLB files as scanners and CAD programs write them."""

import dataclasses
import io
import logging
import re
import struct
import unicodedata
from pathlib import Path
from typing import Any

import numpy as np
import trimesh

from aric_jax.assets.surface import open_share, weld
from aric_jax.formats.errors import InputError
from aric_jax.formats.textured_mesh import sample_texture

MAX_FILE_BYTES = 1_000_000_000
MAX_FACES = 10_000_000

_FORMATS = ("obj", "stl", "ply", "glb")
_PLAIN = np.full((1, 1, 3), 255, np.uint8)
_GREY = 0.7

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Scan:
    """Triangles whose colour is a texture times a tint."""

    vertices: np.ndarray  # (vertices, 3)
    faces: np.ndarray  # (faces, 3)
    uv: np.ndarray  # (vertices, 2)
    tint: np.ndarray  # (vertices, 3) in [0, 1]
    material: np.ndarray  # (faces,) index into `textures`
    textures: tuple[np.ndarray, ...]

    def colours(self, face: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Returns (n, 3) bytes at barycentric positions."""
        corners = self.faces[face]
        colour = np.einsum("sc,scn->sn", weights, self.tint[corners])
        for index, texture in enumerate(self.textures):
            chosen = self.material[face] == index
            colour[chosen] *= sample_texture(
                texture, np.einsum("sc,scn->sn", weights[chosen], self.uv[corners[chosen]])
            )
        return np.clip(colour + 0.5, 0, 255).astype(np.uint8)

    def only(self, faces: np.ndarray) -> "Scan":
        """Keeps the faces under a mask, and the vertices that they use."""
        used = np.zeros(len(self.vertices), bool)
        used[self.faces[faces]] = True
        renumbered = (np.cumsum(used) - 1)[self.faces[faces]]
        return Scan(
            self.vertices[used], renumbered, self.uv[used], self.tint[used], self.material[faces], self.textures
        )


class _Neighbours(trimesh.resolvers.FilePathResolver):
    """Finds materials and textures beside a mesh, though another system wrote their paths."""

    def __init__(self, mesh: Path):
        super().__init__(str(mesh))
        self._folder = mesh.parent

    def get(self, name: str) -> bytes:
        def folded(text: str) -> str:
            return unicodedata.normalize("NFC", text).casefold()

        steps = name.strip().strip('"').replace("\\", "/").split("/")
        for start in range(len(steps)):
            found = [self._folder]
            for step in steps[start:]:
                found = [path for f in found if f.is_dir() for path in f.iterdir() if folded(path.name) == folded(step)]
            if found and found[0].is_file():
                return found[0].read_bytes()
        _log.warning("'%s' was not found beside the mesh; going on without it.", name.strip())
        raise FileNotFoundError(name)


def read_scan(path: Path) -> Scan:
    """Returns every part of a mesh file in the file's own frame and units."""
    kind = path.suffix.lower().removeprefix(".")
    if not path.is_file():
        raise InputError(f"{path}: no such file.")
    if kind not in _FORMATS:
        raise InputError(f"{path}: not a supported mesh format. Use OBJ, STL, PLY or GLB.")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_FILE_BYTES / 1e9:g} GB. Decimate it first.")
    data = path.read_bytes()
    if not data or data.isspace():
        raise InputError(f"{path} is empty.")
    if cause := _truncation(kind, data):
        raise InputError(f"{path} is truncated: {cause}.")
    try:
        source = io.StringIO(_plain_obj(data)) if kind == "obj" else io.BytesIO(data)
        scene = trimesh.load_scene(source, kind, _Neighbours(path), process=False)
        parts = [_part(*_placed(scene, node)) for node in scene.graph.nodes_geometry if _has_faces(scene, node)]
    except Exception as error:  # the parsers raise whatever their bad input trips over
        raise InputError(f"{path} is truncated or not a valid {kind.upper()} file ({error}).") from None
    if not parts:
        raise InputError(f"{path} holds no faces: it is empty, truncated, or a point cloud that needs meshing.")
    scan = _joined(parts)
    if len(scan.faces) > MAX_FACES:
        raise InputError(f"{path} has {len(scan.faces):,} faces; the limit is {MAX_FACES:,}. Decimate it first.")
    if kind == "obj" and _faces_stop_early(data, scan):
        raise InputError(f"{path} is truncated: faces are missing. If it is whole, remove its unused vertices first.")
    finite = np.isfinite(scan.vertices).all(axis=1)[scan.faces].all(axis=1)
    if finite.mean() < 0.9:
        raise InputError(f"{path}: over a tenth of its faces have coordinates that are not numbers.")
    return scan.only(finite)


def _plain_obj(data: bytes) -> str:
    """trimesh silently skips lines that are indented, or that have a tab after their keyword."""
    text = data.decode("utf-8-sig", errors="replace").replace("\t", " ").replace("\r\n", "\n").replace("\r", "\n")
    return re.sub(r"\n +", "\n", text)


def _truncation(kind: str, data: bytes) -> str | None:
    """Compares a file with the length that its own header or syntax promises."""
    promised = 0
    if kind == "glb" and data.startswith(b"glTF"):
        promised = int.from_bytes(data[8:12], "little")
    elif kind == "stl" and b"\0" in data[:1000] and len(data) >= 84:
        promised = 84 + 50 * struct.unpack_from("<I", data, 80)[0]
    elif kind == "stl" and b"solid" in data[:80].lower() and b"endsolid" not in data[-1000:].lower():
        return "it has no closing 'endsolid'"
    elif kind == "ply" and b"format ascii" in data[:200]:
        header, _, body = data.partition(b"end_header")
        rows = sum(map(int, re.findall(rb"\nelement +\w+ +(\d+)", header)))
        if body.strip().count(b"\n") + 1 < rows:
            return f"its header promises {rows:,} rows"
    elif kind == "obj":
        keyword, *corners = data[-1000:].strip().splitlines()[-1].split()
        if keyword == b"f" and (len(corners) < 3 or len({c.rstrip(b"/").count(b"/") for c in corners}) > 1):
            return "it ends in the middle of a face"
    return f"it has {len(data):,} of {promised:,} bytes" if len(data) < promised else None


def _faces_stop_early(data: bytes, scan: Scan) -> bool:
    """An OBJ file need promise no length. But a cut among its faces leaves holes, and vertices without a face."""
    if promised := re.search(rb"^# *(?:faces|number of triangles): *(\d+)", data[:2000], re.IGNORECASE | re.MULTILINE):
        return len(scan.faces) < int(promised[1])
    if not data[-1000:].strip().splitlines()[-1].startswith(b"f") or not np.isfinite(scan.vertices).all():
        return False
    surface = weld(scan.vertices, scan.faces)
    used = len(np.unique(surface.faces))
    if data.count(b"\nv ") <= 1.02 * used or not open_share(surface):
        return False
    return len(set(re.findall(rb"\nv +(\S+ +\S+ +\S+)", data))) > 1.02 * used


def _has_faces(scene: Any, node: str) -> bool:
    return len(getattr(scene.geometry[scene.graph[node][1]], "faces", ())) > 0


def _placed(scene: Any, node: str) -> tuple[Any, np.ndarray]:
    transform, name = scene.graph[node]
    return scene.geometry[name], transform


def _part(mesh: Any, transform: np.ndarray) -> Scan:
    vertices, faces, visual = np.asarray(mesh.vertices), np.asarray(mesh.faces), mesh.visual
    if faces.min() < 0 or faces.max() >= len(vertices):
        raise ValueError("a face names a vertex that is not there")
    uv, tint, texture = np.zeros((len(vertices), 2)), np.full(3, _GREY), _PLAIN
    if visual.kind == "texture":
        gltf = isinstance(visual.material, trimesh.visual.material.PBRMaterial)
        image = visual.material.baseColorTexture if gltf else visual.material.image
        factor = visual.material.baseColorFactor if gltf else visual.material.diffuse
        # trimesh stands a 2x2 grey image in for a texture that it could not find.
        if image is not None and visual.uv is not None and max(image.size) > 2:
            uv, texture = np.nan_to_num(visual.uv[:, :2]), np.asarray(image.convert("RGB"))
            tint = factor[:3] / 255 if gltf and factor is not None else np.ones(3)
        elif "color" in visual.vertex_attributes:
            tint = trimesh.visual.color.to_rgba(visual.vertex_attributes["color"])[:, :3] / 255
        elif factor is not None:
            tint = factor[:3] / 255
    elif visual.kind == "vertex":
        tint = visual.vertex_colors[:, :3] / 255
    elif visual.kind == "face":
        tint = np.repeat(visual.face_colors[:, :3], 3, axis=0) / 255
        vertices, faces = vertices[faces].reshape(-1, 3), np.arange(faces.size).reshape(-1, 3)
        uv = np.zeros((len(vertices), 2))
    return Scan(
        vertices=vertices @ transform[:3, :3].T + transform[:3, 3],
        faces=faces if np.linalg.det(transform) > 0 else faces[:, ::-1],
        uv=uv,
        tint=np.broadcast_to(tint, vertices.shape),
        material=np.zeros(len(faces), int),
        textures=(texture,),
    )


def _joined(parts: list[Scan]) -> Scan:
    offsets = np.cumsum([0] + [len(part.vertices) for part in parts])
    textured = [part for part in parts if part.textures[0] is not _PLAIN]
    textures = [part.textures[0] for part in textured] + [_PLAIN] * (len(textured) < len(parts))
    index = {id(texture): number for number, texture in enumerate(textures)}
    return Scan(
        vertices=np.concatenate([part.vertices for part in parts]),
        faces=np.concatenate([part.faces + offset for part, offset in zip(parts, offsets, strict=False)]),
        uv=np.concatenate([part.uv for part in parts]),
        tint=np.concatenate([part.tint for part in parts]),
        material=np.concatenate([part.material + index[id(part.textures[0])] for part in parts]),
        textures=tuple(textures),
    )
