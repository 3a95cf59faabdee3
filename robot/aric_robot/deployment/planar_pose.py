"""Finds how a known object lies on the table, from its outline in one frame and, if there is any, its depth.

Every resting pose is tried at many yaws. Each is slid and turned until the model reaches as far as the mask does in all
directions of the image. What is left over, and how far the measured points lie from the model, is its misfit.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import cv2
import numpy as np
from scipy import spatial

from aric_jax.assets.convex import hull_vertices
from aric_jax.formats import transforms
from aric_jax.formats.asset import Asset
from aric_jax.formats.push_log import wrapped
from aric_jax.formats.textured_mesh import sample_texture
from aric_jax.sim.catalogue import level
from aric_jax.sim.surfels import sample_evenly
from aric_robot.sight import Sight, hues

GOOD_FIT = 0.003
"""Metres. A worse misfit means another object, or one that is partly hidden."""

_ANGLES = np.arange(32) * np.pi / 16
_DIRECTIONS = np.array([np.cos(_ANGLES), np.sin(_ANGLES)])
_YAWS = np.arange(24) * np.pi / 12
_MOST_RESTS, _KEPT = 14, 32
_SAME_YAW = np.radians(12)
_SWELLING = 1.0  # pixels by which a mask may be too large or too small all round


class Match(NamedTuple):
    rest: int
    yaw: float
    table_from_asset: np.ndarray
    misfit: float
    grip: float  # how far the outline moves for each radian of yaw; a round one has none


class Model:
    def __init__(self, asset: Asset, rests: Sequence[np.ndarray]):
        """`rests` are `table_from_asset` transforms, for the object near the origin."""
        triangles = asset.visual.vertices[asset.visual.faces]
        self.asset, self.rests = asset, np.array(rests)
        self._hull = transforms.apply(self.rests, hull_vertices(asset.visual.vertices, 96))
        samples = sample_evenly(triangles, 20_000)
        self._surface = samples.interpolate(triangles)
        self._hues = hues(sample_texture(asset.visual.texture, samples.interpolate(asset.visual.uv)))
        self._tree = spatial.KDTree(self._surface)

    @classmethod
    def resting(cls, asset: Asset) -> Self:
        """Its first rest is the one with the mesh's z axis most nearly up."""
        poses, rests = asset.properties.resting_poses, []
        upright = min(poses, key=lambda pose: pose.down[2])
        for pose in [upright, *(pose for pose in poses if pose is not upright)][:_MOST_RESTS]:
            turn = level(np.array(pose.down))[1]
            centre, lowest = turn @ asset.properties.centre_of_mass, (asset.visual.vertices @ turn[2]).min()
            rests.append(transforms.rigid(turn, (*-centre[:2], -lowest)))
        return cls(asset, rests)

    def matches(self, sight: Sight, mask: np.ndarray) -> list[Match]:
        """Returns all the matches that are about as good as the best, as symmetry makes them. Colour orders them."""
        points = sight.points(mask)
        outline = np.vstack(cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0])[:, 0]
        seen, scale = (outline @ _DIRECTIONS).max(axis=0), sight.depth[mask].mean() / sight.lens.fl_x
        rest, yaw = (grid.ravel() for grid in np.meshgrid(np.arange(len(self.rests)), _YAWS))
        places = np.column_stack([np.tile(points[:, :2].mean(axis=0), (len(yaw), 1)), yaw])
        too_tall = self._hull[..., 2].max(axis=1) - np.percentile(points[:, 2], 99.5)
        too_tall = (np.abs(too_tall) - 0.003).clip(0) * sight.has_depth / 3
        for round_ in range(6):
            places, error, grip = self._step(sight, seen, rest, places)
            misfit = np.hypot(scale * error, too_tall[rest])
            if round_ == 1:
                kept = np.argsort(misfit)[:_KEPT]
                rest, places = rest[kept], places[kept]

        found: list[Match] = []
        for index in np.argsort(misfit):
            own, (x, y, turn) = int(rest[index]), places[index]
            if any(each.rest == own and abs(wrapped(each.yaw - turn)) < _SAME_YAW for each in found):
                continue
            if misfit[index] < 1.5 * misfit.min() + 0.001:
                pose = transforms.rigid(position=(x, y, 0)) @ transforms.turned("z", turn) @ self.rests[own]
                total = float(np.hypot(misfit[index], self._gap(sight, mask, points, pose, scale)))
                found.append(Match(own, float(wrapped(turn)), pose, total, float(scale * grip[index])))
        found.sort(key=lambda match: match.misfit)
        found = [match for match in found if match.misfit < 1.2 * found[0].misfit + 0.0002]
        if len(found) > 1 and sight.has_depth:
            points, seen_hues = (each[:: len(points) // 300 + 1] for each in (points, hues(sight.rgb[mask])))

            def unlikeness(match: Match) -> float:
                nearest = self._tree.query(transforms.apply(transforms.inverse(match.table_from_asset), points))[1]
                return float(np.var(seen_hues - self._hues[nearest], axis=0).sum())

            found.sort(key=unlikeness)
        return found

    def _step(self, sight: Sight, seen: np.ndarray, rest: np.ndarray, places: np.ndarray) -> tuple[np.ndarray, ...]:
        """One Gauss-Newton step for each of (n, 3) places. Returns them, their errors and their grips, in pixels."""

        def project(points: np.ndarray, places: np.ndarray) -> np.ndarray:
            pose = transforms.rigid(position=places * [1, 1, 0]) @ transforms.turned("z", places[:, 2])
            pose = transforms.inverse(sight.table_from_camera) @ pose
            return sight.lens.project(points @ pose[:, :3, :3].swapaxes(1, 2) + pose[:, None, :3, 3])

        hull = self._hull[rest]
        furthest = (_DIRECTIONS.T @ project(hull, places).swapaxes(1, 2)).argmax(axis=2)
        touching = np.take_along_axis(hull, furthest[..., None], axis=1)
        reach, *nudged = (
            (project(touching, places + step) * _DIRECTIONS.T).sum(axis=2) for step in 1e-4 * np.eye(4, 3, -1)
        )
        slopes, residual = np.stack([(each - reach) / 1e-4 for each in nudged], axis=-1), seen - reach
        residual -= residual.mean(axis=1, keepdims=True).clip(-_SWELLING, _SWELLING)
        normal = slopes.swapaxes(1, 2) @ slopes + np.diag([0, 0, 30.0])
        step = np.linalg.solve(normal, slopes.swapaxes(1, 2) @ residual[..., None])[..., 0].clip(-0.2, 0.2)
        left = residual - (slopes @ step[..., None])[..., 0]
        grip = np.sqrt((1 / np.linalg.inv(normal)[:, 2, 2] - 30).clip(0) / len(_ANGLES))
        return places + step, np.sqrt((left**2).mean(axis=1)), grip

    def _gap(self, sight: Sight, mask: np.ndarray, points: np.ndarray, pose: np.ndarray, scale: float) -> float:
        if sight.has_depth:
            sample = transforms.apply(transforms.inverse(pose), points[:: len(points) // 300 + 1])
            return float(np.minimum(self._tree.query(sample, distance_upper_bound=0.02)[0], 0.02).mean())
        outside = cv2.distanceTransform((~mask).view(np.uint8), cv2.DIST_L2, 3)
        pixels = sight.pixels(transforms.apply(pose, self._surface[::20])).round().astype(int)
        columns, rows = pixels.clip(0, [sight.lens.w - 1, sight.lens.h - 1]).T
        return float(scale * np.sqrt(np.mean(outside[rows, columns] ** 2)))
