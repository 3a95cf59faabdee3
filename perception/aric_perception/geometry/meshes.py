"""Triangle meshes: what the views see of one, and Poisson's reconstruction of one from a cloud."""

import functools
from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
import open3d
from scipy import sparse

from aric_perception.clouds import Cloud, unit
from aric_perception.geometry.crops import Silhouette
from aric_perception.views import View

_LEAST_FACING = 0.15
_POISSON_CELL = 0.0011
_POISSON_MARGIN = 1.1


class Mesh:
    def __init__(self, vertices: np.ndarray, faces: np.ndarray):
        self.vertices, self.faces = vertices, faces

    @functools.cached_property
    def _scene(self) -> open3d.t.geometry.RaycastingScene:
        scene = open3d.t.geometry.RaycastingScene()
        scene.add_triangles(self.vertices.astype(np.float32), self.faces.astype(np.uint32))
        return scene

    @functools.cached_property
    def _face_areas(self) -> np.ndarray:
        a, b, c = self.vertices[self.faces].swapaxes(0, 1)
        return np.cross(b - a, c - a) / 2

    @property
    def area(self) -> float:
        return float(np.linalg.norm(self._face_areas, axis=1).sum())

    @property
    def volume(self) -> float:
        return float((self.vertices[self.faces[:, 0]] * self._face_areas).sum() / 3)

    def cloud(self) -> Cloud:
        """Its vertices, in grey."""
        sums = [
            np.bincount(self.faces.ravel(), np.repeat(column, 3), len(self.vertices)) for column in self._face_areas.T
        ]
        return Cloud(self.vertices, unit(np.column_stack(sums)), np.full_like(self.vertices, 0.5))

    def sample(self, count: int) -> Cloud:
        random, areas = np.random.default_rng(0), np.linalg.norm(self._face_areas, axis=1)
        face = np.searchsorted(np.cumsum(areas), (np.arange(count) + 0.5) / count * areas.sum()).clip(0, len(areas) - 1)
        points = np.einsum("nc,ncd->nd", random.dirichlet(np.ones(3), count), self.vertices[self.faces[face]])
        return Cloud(points, unit(self._face_areas[face]), np.full_like(points, 0.5))

    def distances(self, points: np.ndarray, signed: bool = False) -> np.ndarray:
        """Signed ones are negative inside."""
        measure = self._scene.compute_signed_distance if signed else self._scene.compute_distance
        return measure(points.astype(np.float32)).numpy()

    def ray_lengths(self, origins: np.ndarray, directions: np.ndarray) -> np.ndarray:
        """In lengths of the directions, and infinite for a miss."""
        return self._cast(origins, directions)["t_hit"].numpy()

    def _cast(self, origins: np.ndarray, directions: np.ndarray) -> dict[str, Any]:
        return self._scene.cast_rays(np.hstack(np.broadcast_arrays(origins, directions)).astype(np.float32))

    def hits(self, origins: np.ndarray, directions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Returns all rays' lengths and, for those that hit, the face and the weights of its corners."""
        cast = self._cast(origins, directions)
        hit = np.isfinite(lengths := cast["t_hit"].numpy())
        uv = cast["primitive_uvs"].numpy()[hit]
        return lengths, cast["primitive_ids"].numpy()[hit], np.column_stack([1 - uv.sum(axis=1), uv])

    def surface_at(self, origins: np.ndarray, directions: np.ndarray, vertices: Cloud) -> tuple[np.ndarray, Cloud]:
        """Returns which rays hit, and the vertices' values there."""
        lengths, faces, weights = self.hits(origins, directions)
        values = (np.einsum("nc,ncd->nd", weights, field[self.faces[faces]]) for field in vertices)
        return np.isfinite(lengths), Cloud(*values)

    def facing(self, cloud: Cloud, eye: np.ndarray, slack: float = 0.0015) -> np.ndarray:
        """Returns the cosine at which each point is seen from an eye, or zero where this mesh hides it."""
        towards = unit(eye - cloud.points)
        cosine = (towards * cloud.normals).sum(axis=1)
        front = np.flatnonzero(cosine > _LEAST_FACING)
        free = front[np.isinf(self.ray_lengths(cloud.points[front] + slack * cloud.normals[front], towards[front]))]
        return np.bincount(free, cosine[free], len(cosine))

    def painted(
        self, cloud: Cloud, views: Sequence[View], silhouettes: Sequence[Silhouette]
    ) -> tuple[Cloud, np.ndarray]:
        """Colours points on this mesh from the views that face them most. Also returns how many views saw each."""
        sums, counts = np.zeros((len(cloud.points), 4)), np.zeros(len(cloud.points), int)
        for view, silhouette in zip(views, silhouettes, strict=True):
            cosine = self.facing(cloud, view.eye)
            if not len(seen := np.flatnonzero(cosine)):
                continue
            pixels = np.resize(view.project(cloud.points[seen]).astype(np.float32), (len(seen) // 1024 + 1, 1024, 2))
            masks = silhouette.mask.view(np.uint8), cv2.erode(silhouette.mask.view(np.uint8), np.ones((3, 3), np.uint8))
            image = np.dstack([view.rgb, 127 * (masks[0] + masks[1])])
            values = cv2.remap(image, pixels, None, cv2.INTER_LINEAR).reshape(-1, 4)[: len(seen)] / 255
            weight = cosine[seen] ** 6 * values[:, 3] ** 8
            sums[seen] += weight[:, None] * np.column_stack([values[:, :3], np.ones(len(seen))])
            counts[seen] += values[:, 3] > 0.25
        return cloud._replace(colours=sums[:, :3] / (sums[:, 3:] + 1e-30)), counts

    def largest_piece(self) -> "Mesh":
        count, edges = len(self.vertices), (self.faces.ravel(), np.roll(self.faces, 1, axis=1).ravel())
        piece = sparse.csgraph.connected_components(
            sparse.coo_array((np.ones(self.faces.size), edges), (count, count)), directed=False
        )[1]
        kept = piece == np.bincount(piece).argmax()
        return Mesh(self.vertices[kept], (np.cumsum(kept) - 1)[self.faces[kept[self.faces[:, 0]]]])


def poisson(cloud: Cloud) -> Mesh:
    """Returns the closed surface through a cloud that covers all of an object."""
    points = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(cloud.points))
    points.normals = open3d.utility.Vector3dVector(cloud.normals)
    # Cells of about a millimetre keep the walls of a mug apart.
    size = _POISSON_MARGIN * np.ptp(cloud.points, axis=0).max()
    depth = int(np.clip(np.ceil(np.log2(size / _POISSON_CELL)), 6, 8))
    scale = _POISSON_MARGIN * max(2**depth * _POISSON_CELL / size, 1)
    # With more threads it crashes now and then.
    mesh, _ = open3d.geometry.TriangleMesh.create_from_point_cloud_poisson(points, depth, scale=scale, n_threads=1)
    return Mesh(np.asarray(mesh.vertices), np.asarray(mesh.triangles)).largest_piece()
