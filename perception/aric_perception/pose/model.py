"""A known mesh, prepared for fitting to frames."""

import functools

import cv2
import numpy as np
from scipy import spatial

from aric_jax.formats import transforms
from aric_jax.formats.asset import Asset
from aric_jax.formats.textured_mesh import sample_texture
from aric_perception.clouds import Cloud
from aric_perception.completeness import fibonacci_lattice
from aric_perception.geometry.meshes import Mesh
from aric_perception.registration import settling

_SAMPLES = 6000
_TEXTURE_SIDE = 256


class Model:
    """Fitting works in its own frame: about the middle of its surface, and in units of its `radius`."""

    def __init__(self, asset: Asset):
        self.asset, self.name = asset, asset.properties.name
        points = transforms.apply(asset.collision.asset_from_body, asset.collision.points)
        self.centre, self.radius = points.mean(axis=0), float(np.sqrt(points.var(axis=0).sum()))
        self.diameter = float(spatial.distance.pdist(points[:200]).max())
        self.downs = np.array([pose.down for pose in asset.properties.resting_poses])
        self.heights = np.ptp(points @ self.downs.T, axis=0)

    @functools.cached_property
    def mesh(self) -> Mesh:
        return Mesh(*self.asset.visual[:2])

    @functools.cached_property
    def _texture(self) -> np.ndarray:
        texture = self.asset.visual.texture
        return (
            cv2.resize(texture, (_TEXTURE_SIDE,) * 2, interpolation=cv2.INTER_AREA)
            if len(texture) > _TEXTURE_SIDE
            else texture
        )

    @functools.cached_property
    def cloud(self) -> Cloud:
        """What can be seen from outside, with normals that face the way it is seen."""
        samples = self.mesh.sample(_SAMPLES)
        votes = np.zeros(_SAMPLES)
        for way in fibonacci_lattice(14):
            free = np.isinf(self.mesh.ray_lengths(samples.points + 3e-4 * way, way))
            votes += free * (samples.normals @ way)
        own = Cloud(
            (samples.points - self.centre) / self.radius, samples.normals * np.sign(votes)[:, None], samples.colours
        )
        return own.only(np.abs(votes) > 0.1)

    @functools.cached_property
    def rough(self) -> settling.Goal:
        return settling.rough_goal(self.cloud, 0.8, toned=False, cells=1.2e5)

    @functools.cached_property
    def exact(self) -> settling.Goal:
        return settling.exact_goal(self.cloud, spatial.KDTree(self.cloud.points), 0.06, toned=False)

    def draw(self, object_from_camera: np.ndarray, rays: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns the (poses, rays) depths, infinite for a miss, and the colours, for rays in the camera's frame."""
        ways = rays @ object_from_camera[:, :3, :3].swapaxes(1, 2)
        eyes = np.broadcast_to(object_from_camera[:, None, :3, 3], ways.shape)
        depth, face, weights = self.mesh.hits(eyes.reshape(-1, 3), ways.reshape(-1, 3))
        colours = np.zeros((len(depth), 3), np.float32)
        uv = np.einsum("nc,ncd->nd", weights, self.asset.visual.uv[face])
        colours[np.isfinite(depth)] = sample_texture(self._texture, uv) / 255
        return depth.reshape(ways.shape[:2]), colours.reshape(ways.shape)
