"""Tells what stands on the table from the table itself, in one frame of a calibrated camera."""

import dataclasses
import functools
import time
from typing import NamedTuple

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from aric_jax.formats import transforms
from aric_jax.formats.camera import Intrinsics
from aric_jax.formats.cell import Cell
from aric_jax.sim import kinematics
from aric_robot.drivers.interfaces import Shot
from aric_robot.faults import RobotFault
from aric_robot.safety.body import Body
from aric_robot.safety.heights import Clearing, Heights

ROBOT_MARGIN = 0.012

_AROUND = 0.2  # how far beyond the workspace things still matter
_HEADROOM, _LOWEST_VIEW, _SIDE_ROOM = 0.04, 0.1, 0.035
_LOWEST_OBJECT = 0.005
_SMALLEST_AREA = 6e-5
_WIDEST_HOLE = 4  # pixels
_HUE_CHANGE, _DEEPEST_SHADOW = 0.12, 1.15  # logarithms of ratios
_TILT_LIMIT, _HEIGHT_LIMIT = np.radians(1.5), 0.012


class CameraMoved(RobotFault):
    """What a camera sees no longer agrees with its calibration."""


class Empty(NamedTuple):
    """The table with nothing on it, for a camera without depth."""

    rgb: np.ndarray
    robot: np.ndarray


@dataclasses.dataclass(frozen=True)
class Sight:
    rgb: np.ndarray
    lens: Intrinsics
    table_from_camera: np.ndarray
    """With depth, it is levelled by the table that was seen."""
    depth: np.ndarray
    """Without a depth camera, that of the table."""
    has_depth: bool
    mask: np.ndarray
    robot: np.ndarray
    seen_at: float

    def points(self, mask: np.ndarray) -> np.ndarray:
        """Returns the (n, 3) points of some pixels, in the table frame."""
        return transforms.apply(self.table_from_camera, _rays(self.lens)[mask] * self.depth[mask, None])

    def heights(self, mask: np.ndarray, assumed: float) -> Heights:
        """Without depth, everything is `assumed` tall."""
        points = self.points(mask)
        if not self.has_depth:
            points[:, 2] = assumed
        return dataclasses.replace(Heights.of(points), seen_at=self.seen_at)

    def clearing(self) -> Clearing | None:
        """None without depth. Holes in the depth, and all beyond the frame, count as filled."""
        if not self.has_depth:
            return None
        side = 2 * round(_SIDE_ROOM * self.lens.fl_x / self.table_from_camera[2, 3] * 1.3) + 1
        free = cv2.erode(self.depth * ~self.robot, np.ones((side, side), np.uint8), borderValue=0) - _HEADROOM
        lowest = max(self.points(self.mask)[:, 2].max(initial=0) + _HEADROOM, _LOWEST_VIEW)
        return Clearing(float(lowest), transforms.inverse(self.table_from_camera), self.lens, free)

    def pixels(self, points: np.ndarray) -> np.ndarray:
        """Projects (n, 2) points on the table, or (n, 3) points."""
        points = np.pad(points, [(0, 0), (0, 3 - points.shape[1])])
        return self.lens.project(transforms.apply(transforms.inverse(self.table_from_camera), points))

    def on_table(self, pixel: np.ndarray) -> np.ndarray:
        """Returns where a pixel's ray meets the table."""
        ray, eye = self.table_from_camera[:3, :3] @ self.lens.rays(pixel), self.table_from_camera[:3, 3]
        return (eye - ray * eye[2] / ray[2])[:2]


@functools.lru_cache(maxsize=4)
def _rays(lens: Intrinsics) -> np.ndarray:
    return lens.rays(np.indices((lens.h, lens.w))[::-1].transpose(1, 2, 0)).astype(np.float32)


def hues(rgb: np.ndarray) -> np.ndarray:
    """Returns each channel's share of (n, 3) colours, which a shadow does not change."""
    return (rgb + 8.0) / (rgb + 8.0).sum(axis=1, keepdims=True)


def robot_mask(
    body: Body, joints: np.ndarray, camera_from_world: np.ndarray, lens: Intrinsics, depth: np.ndarray | None = None
) -> np.ndarray:
    """Marks the pixels that may show the robot. With `depth`, what stands in front of it is left unmarked."""
    centres = body.cover.placed(camera_from_world @ kinematics.link_frames(joints))
    radii = body.cover.radius + ROBOT_MARGIN
    fronts = np.zeros((lens.h, lens.w), np.float32)
    for index in np.argsort(radii - centres[:, 2]):
        if (z := centres[index, 2]) > 0.02:
            radius = lens.fl_x * radii[index] * np.linalg.norm(centres[index]) / z**2
            cv2.circle(
                fronts,
                lens.project(centres[index]).round().astype(int).tolist(),
                int(radius),
                max(z - radii[index], 1e-3),
                -1,
            )
    return (fronts > 0) if depth is None else (fronts > 0) & ((depth == 0) | (depth > fronts))


def survey(
    shot: Shot, cell: Cell, name: str, table_from_camera: np.ndarray, robot: np.ndarray, empty: Empty | None = None
) -> Sight:
    """Finds what rises above the table or, without depth, what differs from `empty`. `robot` marks pixels to skip."""
    lens, seen_at = cell.cameras[name].lens, time.monotonic()
    rays = cv2.transform(_rays(lens), table_from_camera[:3, :3])
    flat = np.float32(table_from_camera[2, 3]) / np.maximum(-rays[..., 2], np.float32(1e-3))
    reach = np.divide(cell.workspace.size, 2) + _AROUND
    if shot.depth is None:
        depth, robot = flat, robot | (empty.robot if empty else False)
        mask = _changed(shot.rgb, empty.rgb) if empty else np.zeros_like(robot)
    else:
        depth = cv2.medianBlur(_filled(shot.depth), 3)
        sample = np.s_[::6, ::6]
        points = (table_from_camera[:3, 3] + rays[sample] * depth[sample][..., None])[
            (depth[sample] > 0) & ~robot[sample]
        ]
        nearby = points[np.all(np.abs(points[:, :2]) < reach - _AROUND / 2, axis=1)]
        table_from_camera, noise = _levelled(table_from_camera, nearby, name)
        rays = cv2.transform(_rays(lens), table_from_camera[:3, :3])
        mask = (depth > 0) & (rays[..., 2] * depth > max(_LOWEST_OBJECT, 5 * noise) - table_from_camera[2, 3])
    for axis in range(2):
        mask &= np.abs(rays[..., axis] * depth + np.float32(table_from_camera[axis, 3])) < reach[axis]
    _, labels, stats, _ = cv2.connectedComponentsWithStats((mask & ~robot).view(np.uint8))
    large = stats[:, cv2.CC_STAT_AREA] * (table_from_camera[2, 3] / lens.fl_x) ** 2 > _SMALLEST_AREA
    large[0] = False
    return Sight(shot.rgb, lens, table_from_camera, depth, shot.depth is not None, large[labels], robot, seen_at)


def _filled(depth: np.ndarray) -> np.ndarray:
    """Gives narrow holes the depth of their nearest neighbours."""
    holes = depth == 0
    if holes.all():
        return depth
    distance, nearest = cv2.distanceTransformWithLabels(
        holes.view(np.uint8), cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL
    )
    narrow, filled = holes & (distance <= _WIDEST_HOLE), depth.copy()
    filled[narrow] = depth[~holes][nearest[narrow] - 1]
    return filled


def _levelled(table_from_camera: np.ndarray, points: np.ndarray, name: str) -> tuple[np.ndarray, float]:
    """Turns the camera about its centre, and raises it, until the table is z = 0. Also returns its roughness."""
    if len(points) < 100:
        raise CameraMoved(f"camera '{name}' gets no depth from the table. Is it covered, or too near?")
    design = np.column_stack([points[:, :2], np.ones(len(points))])
    plane = np.array([0, 0, np.percentile(points[:, 2], 30)])
    for width in (0.03, 0.02, 0.012, 0.008, 0.005, 0.004):
        on_plane = np.abs(points[:, 2] - design @ plane) < width
        plane = np.linalg.lstsq(design[on_plane], points[on_plane, 2])[0]
    tilt = np.arctan(np.hypot(*plane[:2]))
    if on_plane.mean() < 0.25 or tilt > _TILT_LIMIT or abs(plane[2]) > _HEIGHT_LIMIT:
        raise CameraMoved(
            f"camera '{name}' sees the table {1000 * abs(plane[2]):.0f} mm and {np.degrees(tilt):.1f} degrees off. "
            f"It has been bumped, or the table has moved: run `aric calibrate --camera={name} --table`."
        )
    eye = table_from_camera[:3, 3]
    normal = np.array([-plane[0], -plane[1], 1]) / np.hypot(np.hypot(*plane[:2]), 1)
    turn = Rotation.from_rotvec(np.cross(normal, [0, 0, 1])).as_matrix()
    levelled = transforms.rigid(turn @ table_from_camera[:3, :3], (*eye[:2], normal @ (eye - [0, 0, plane[2]])))
    return levelled, float(np.std((points[:, 2] - design @ plane)[on_plane]))


def _changed(rgb: np.ndarray, empty: np.ndarray) -> np.ndarray:
    """A shadow, or a change of exposure, scales all three channels alike. An object does not."""
    now, before = (np.log(cv2.GaussianBlur(image, (3, 3), 0).astype(np.float32) + 4) for image in (rgb, empty))
    ratio = now - before
    red, green, blue = cv2.split(ratio - np.median(ratio[::8, ::8], axis=(0, 1)))
    hue = np.maximum(np.abs(red - green), np.maximum(np.abs(green - blue), np.abs(blue - red)))
    mask = ((hue > _HUE_CHANGE) | (np.abs(red + green + blue) > 3 * _DEEPEST_SHADOW)).view(np.uint8)
    mask = cv2.morphologyEx(cv2.medianBlur(mask, 3), cv2.MORPH_CLOSE, np.ones((5, 5), np.uint8))
    return mask > 0
