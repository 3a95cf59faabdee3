"""A ray tracer on Embree, with shadows and highlights. It shares nothing with the renderer that policies train on."""

import functools
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from embreex import mesh_construction, rtcore_scene

from aric_jax.formats import transforms
from aric_jax.formats.textured_mesh import TexturedMesh
from aric_robot.drivers.interfaces import Lens

_BATCH = 32768  # Embree holds the interpreter's lock while it works
_NEAR = 0.005
_SHADOW_OFFSET = 5e-4
_AMBIENT, _DIFFUSE, _SHININESS = 0.5, 0.6, 40
_CORNERS = np.array(list(itertools.product((0, 1), repeat=3)))


class Solid:
    """A mesh, ready for rays in its own frame."""

    def __init__(self, mesh: TexturedMesh, gloss: float = 0.15):
        self.gloss, self._mesh, self._scene = gloss, mesh, rtcore_scene.EmbreeScene()
        mesh_construction.TriangleMesh(self._scene, mesh.vertices.astype(np.float32), mesh.faces.astype(np.int32))
        self.corners = mesh.vertices.min(axis=0) + _CORNERS * np.ptp(mesh.vertices, axis=0)
        height, width = mesh.texture.shape[:2]
        self._texels = (mesh.uv * [width, -height] + [-0.5, height - 0.5]).astype(np.float32)
        areas = (_area(mesh.vertices[mesh.faces]), _area(np.insert(self._texels, 2, 0, axis=-1)))
        self._texel_size = np.sqrt(areas[0] / max(areas[1], 1))
        self._blurred = functools.cache(self._blur)

    def _blur(self, level: int) -> np.ndarray:
        return self._mesh.texture if level < 0 else cv2.GaussianBlur(self._mesh.texture, (0, 0), 0.4 * 2 ** (level / 2))

    def hits(self, origin: np.ndarray, directions: np.ndarray) -> dict[str, np.ndarray]:
        origins = np.tile(origin.astype(np.float32), (_BATCH, 1))
        batches = [self._scene.run(origins[: len(rays)], rays, output=1) for rays in _batches(directions)]
        return {key: np.concatenate([batch[key] for batch in batches]) for key in batches[0]}

    def blocks(self, origins: np.ndarray, direction: np.ndarray) -> np.ndarray:
        directions = np.tile(direction.astype(np.float32), (_BATCH, 1))
        runs = [self._scene.run(rays, directions[: len(rays)], query="OCCLUDED") for rays in _batches(origins)]
        return np.concatenate(runs) >= 0

    def colours(self, face: np.ndarray, u: np.ndarray, v: np.ndarray, pixel_size: float) -> np.ndarray:
        if self._mesh.texture.size == 3:
            return self._mesh.texture[0]
        first, second, third = self._texels[face].swapaxes(0, 1)
        texels = first + u[:, None] * (second - first) + v[:, None] * (third - first)
        rows = np.resize(texels, (len(texels) // 1024 + 1, 1024, 2))  # OpenCV limits a map's sides
        texture = self._blurred(max(round(2 * np.log2(pixel_size / self._texel_size)), -1))
        return cv2.remap(texture, rows, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP).reshape(-1, 3)[: len(face)]


def _area(triangles: np.ndarray) -> float:
    return np.linalg.norm(np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0]), axis=1).sum()


def _batches(rows: np.ndarray) -> list[np.ndarray]:
    return [np.ascontiguousarray(rows[start : start + _BATCH], np.float32) for start in range(0, len(rows), _BATCH)]


class Floor(NamedTuple):
    """The plane z = 0, with a pattern that mirrors itself without end."""

    pattern: np.ndarray
    texel_size: float


class Picture(NamedTuple):
    rgb: np.ndarray  # (height, width, 3) uint8
    depth: np.ndarray  # (height, width) along the optical axis
    solid: np.ndarray  # (height, width) 1 + the index of what is seen; 0 for the floor


class RayTracer:
    def __init__(self, lens: Lens, floor: Floor, light: np.ndarray):
        """`light` points towards a distant lamp."""
        self._shape, self._focal = (lens.intrinsics.h, lens.intrinsics.w), lens.intrinsics.fl_x
        pixels = np.indices(self._shape, np.float64)[::-1].reshape(2, -1).T[:, None]
        flat = cv2.undistortPoints(np.ascontiguousarray(pixels), lens.intrinsics.opencv, np.array(lens.distortion))
        self._rays = np.insert(flat.reshape(*self._shape, 2), 2, 1, axis=-1).astype(np.float32)
        self._spans = [(self._rays[..., i].min(axis=i), self._rays[..., i].max(axis=i)) for i in (1, 0)]
        self._floor, self._light = floor, (light / np.linalg.norm(light)).astype(np.float32)
        self._background = functools.lru_cache(maxsize=1)(self._trace_floor)

    def _trace_floor(self, pose: bytes) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        camera = np.frombuffer(pose).reshape(4, 4)
        rays = cv2.transform(self._rays, camera[:3, :3])
        depth = np.float32(camera[2, 3]) / np.maximum(-rays[..., 2], np.float32(0.02))
        place = (rays[..., :2] * depth[..., None] + camera[:2, 3].astype(np.float32)) / self._floor.texel_size
        place += len(self._floor.pattern) / 2
        return rays, depth, cv2.remap(self._floor.pattern, place, None, cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT)

    def _window(self, points: np.ndarray) -> np.ndarray:
        """Returns the flat indices of the pixels that may show the hull of points in the camera's frame."""
        front, back = points[points[:, 2] > _NEAR], points[points[:, 2] <= _NEAR][:, None]
        if not len(front):
            return np.zeros(0, int)
        crossings = back + (front - back) * (_NEAR - back[..., 2:]) / (front[:, 2:] - back[..., 2:])
        points = np.vstack([front, *crossings])
        flat = points[:, 1::-1] / points[:, 2:]
        rows, columns = (
            np.flatnonzero((high >= flat[:, i].min()) & (low <= flat[:, i].max()))
            for i, (low, high) in enumerate(self._spans)
        )
        return (rows[:, None] * self._shape[1] + columns).ravel()

    def __call__(self, floor_from_camera: np.ndarray, solids: Sequence[tuple[Solid, np.ndarray]]) -> Picture:
        """Each solid comes with its `floor_from_solid`."""
        rays, floor_depth, pattern = self._background(floor_from_camera.tobytes())
        rays, depth, albedo = rays.reshape(-1, 3), floor_depth.ravel().copy(), pattern.reshape(-1, 3).copy()
        eye, camera_from_floor = floor_from_camera[:3, 3], transforms.inverse(floor_from_camera)
        seen, normals = np.zeros(len(depth), np.uint8), np.zeros((len(depth), 3), np.float32)
        for number, (solid, pose) in enumerate(solids, start=1):
            if not len(window := self._window(transforms.apply(camera_from_floor @ pose, solid.corners))):
                continue
            turn = pose[:3, :3].astype(np.float32)
            hit = solid.hits(transforms.apply(transforms.inverse(pose), eye), rays[window] @ turn)
            if not len(nearer := np.flatnonzero((hit["primID"] >= 0) & (hit["tfar"] < depth[window]))):
                continue
            pixels, distance = window[nearer], hit["tfar"][nearer]
            depth[pixels], seen[pixels], normals[pixels] = distance, number, hit["Ng"][nearer] @ turn.T
            face, u, v = (hit[key][nearer] for key in ("primID", "u", "v"))
            albedo[pixels] = solid.colours(face, u, v, float(distance.mean()) / self._focal)

        raised = np.flatnonzero(seen)
        view, normal = _unit(-rays[raised]), _unit(normals[raised])
        normal *= np.sign(_dot(normal, view))[:, None]
        sun = np.full(len(depth), self._light[2])
        sun[raised] = np.maximum(normal @ self._light, 0)
        for solid, pose in solids:
            self._cast_shadow(solid, pose, floor_from_camera, rays, depth, sun)
        gloss = np.array([0, *(solid.gloss for solid, _ in solids)], np.float32)[seen[raised]] * (sun[raised] > 0)
        highlight = 255 * gloss * np.maximum(_dot(normal, _unit(view + self._light)), 0) ** _SHININESS
        light = _AMBIENT + _DIFFUSE * sun
        light[raised] -= 0.1 * (1 - normal[:, 2])  # the room is brighter above than below
        rgb = albedo * light[:, None]
        rgb[raised] += highlight[:, None]
        image = cv2.convertScaleAbs(rgb.reshape(*self._shape, 3))
        return Picture(image, depth.reshape(self._shape), seen.reshape(self._shape))

    def _cast_shadow(
        self, solid: Solid, pose: np.ndarray, camera: np.ndarray, rays: np.ndarray, depth: np.ndarray, sun: np.ndarray
    ) -> None:
        corners = transforms.apply(pose, solid.corners)
        shadow = corners - np.outer(np.maximum(corners[:, 2], 0) / self._light[2], self._light)
        window = self._window(transforms.apply(transforms.inverse(camera), np.vstack([corners, shadow])))
        window = window[sun[window] > 0]
        # Only the points that lie behind its outline, as the lamp sees that, need a ray.
        across = np.array([[1, 0], [0, 1], -self._light[:2] / self._light[2]], np.float32)
        outline = (corners - camera[:3, 3]) @ across
        x, y = across.T @ rays.take(window, axis=0).T * depth[window]
        (left, bottom), (right, top) = outline.min(axis=0), outline.max(axis=0)
        if len(window := window[(x > left) & (x < right) & (y > bottom) & (y < top)]):
            start = transforms.apply(transforms.inverse(pose), camera[:3, 3] + _SHADOW_OFFSET * self._light)
            points = (rays[window] * (depth[window, None] - _SHADOW_OFFSET)) @ pose[:3, :3].astype(np.float32)
            sun[window[solid.blocks(points + start.astype(np.float32), self._light @ pose[:3, :3])]] = 0


def _dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", a, b)


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.sqrt(_dot(vectors, vectors) + np.float32(1e-36))[:, None]


def patterned_floor(seed: int) -> Floor:
    """A wood-like grain under a scatter of printed shapes, 1.6 m square."""
    random, side = np.random.default_rng(seed), 1600
    grain = sum(
        weight * cv2.resize(random.standard_normal(shape, np.float32), (side, side), interpolation=cv2.INTER_CUBIC)
        for weight, shape in ((0.07, (60, 6)), (0.05, (400, 30)), (0.025, (500, 500)))
    )
    base = np.array([170, 140, 105]) + random.uniform(-25, 25, 3)
    pattern = cv2.convertScaleAbs(cv2.merge([float(channel) * (1 + grain) for channel in base]))
    for _ in range(700):
        colour, sides = (0.5 * base + random.uniform(0, 125, 3)).tolist(), random.choice([3, 4, 6, 24])
        angles = random.uniform(0, 7) + 2 * np.pi * np.arange(sides) / sides
        outline = random.uniform(0, side, 2) + random.uniform(5, 22) * np.column_stack([np.cos(angles), np.sin(angles)])
        cv2.fillConvexPoly(pattern, outline.astype(np.int32), colour, cv2.LINE_AA)
    return Floor(cv2.GaussianBlur(pattern, (0, 0), 0.7), 0.001)
