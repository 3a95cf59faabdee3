"""Chooses where the wrist camera looks from: places that the arm can reach, and that show what is still missing."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from aric_jax.formats import transforms
from aric_jax.formats.camera import Camera, Intrinsics
from aric_jax.sim import kinematics
from aric_perception.clouds import Cloud, unit
from aric_perception.geometry.meshes import Mesh
from aric_robot.faults import Unsafe
from aric_robot.safety.body import HAND, Body
from aric_robot.safety.envelope import Envelope

_ELEVATIONS = np.radians([20, 26, 34, 43, 53, 65, 80])
_AZIMUTH_STEP = np.radians(15)
_DISTANCES = np.geomspace(0.3, 0.7, 9)
_FRAMED = 0.92  # of the way from the image's centre to its edge
_HAND_MARGIN = 8  # pixels
_SQUARELY = 0.35
_SPREAD = 0.6


class Viewpoint(NamedTuple):
    joints: np.ndarray
    table_from_camera: np.ndarray


class Missing(NamedTuple):
    """Where surfaces that no view has shown are expected to lie, and what may hide them."""

    cloud: Cloud
    blockers: Sequence[Mesh]


def clear_window(envelope: Envelope, body: Body, camera: Camera) -> tuple[slice, slice]:
    """Returns the rows and the columns of the largest strip of the frame that does not show the hand."""
    lens, hand = camera.lens, body.skin.only(body.skin.link == HAND)
    points = transforms.apply(transforms.inverse(camera.mount_from_camera), hand.centre[hand.part == "fingers"])
    pixels = lens.project(points[points[:, 2] > 0.02])
    pixels = pixels[np.all((pixels > -_HAND_MARGIN) & (pixels < np.add([lens.w, lens.h], _HAND_MARGIN)), axis=1)]
    rows, columns = slice(0, lens.h), slice(0, lens.w)
    if not len(pixels):
        return rows, columns
    (left, top) = (pixels.min(axis=0) - _HAND_MARGIN).clip(0).astype(int)
    (right, bottom) = (pixels.max(axis=0) + _HAND_MARGIN).astype(int)
    strips = [
        (slice(0, top), columns),
        (slice(bottom, lens.h), columns),
        (rows, slice(0, left)),
        (rows, slice(right, lens.w)),
    ]
    return max(strips, key=lambda strip: (strip[0].stop - strip[0].start) * (strip[1].stop - strip[1].start))


def cropped(lens: Intrinsics, window: tuple[slice, slice]) -> Intrinsics:
    rows, columns = window
    size = {"w": int(columns.stop - columns.start), "h": int(rows.stop - rows.start)}
    return lens.model_copy(update=size | {"cx": float(lens.cx - columns.start), "cy": float(lens.cy - rows.start)})


def _arm_hides(envelope: Envelope, body: Body, joints: np.ndarray, eye: np.ndarray, points: np.ndarray) -> bool:
    arm = body.cover.only(body.cover.link < HAND)
    centres, rays = arm.placed(envelope.table_from_world @ kinematics.link_frames(joints)) - eye, points - eye
    along = (centres @ rays.T / (rays * rays).sum(axis=1)).clip(0.2, 1)
    return bool(np.any(np.linalg.norm(centres[:, None] - along[..., None] * rays, axis=2) < arm.radius[:, None]))


def reachable(envelope: Envelope, body: Body, camera: Camera, hub: np.ndarray, points: np.ndarray) -> list[Viewpoint]:
    """From each direction, returns the nearest view of all the (n, 3) points to which the arm can swing from `hub`."""
    lens = cropped(camera.lens, clear_window(envelope, body, camera))
    centre = (points.min(axis=0) + points.max(axis=0)) / 2
    tip_from_camera = transforms.inverse(envelope.flange_from_tip) @ camera.mount_from_camera
    middle, points, found = np.array([lens.w, lens.h]) / 2, points[:: len(points) // 400 + 1], []
    for elevation in _ELEVATIONS:
        for azimuth in np.linspace(0, 2 * np.pi, round(2 * np.pi * np.cos(elevation) / _AZIMUTH_STEP), endpoint=False):
            aim = (
                transforms.rigid(position=centre)
                @ transforms.turned("z", azimuth + 5 * elevation)
                @ transforms.turned("x", -np.pi / 2 - elevation)
            )
            for distance, roll in itertools.product(_DISTANCES, (0, np.pi)):
                pose = aim @ transforms.turned("z", roll) @ transforms.rigid(position=-distance * lens.rays(middle))
                framed = (
                    np.abs(lens.project(transforms.apply(transforms.inverse(pose), points)) / middle - 1).max()
                    < _FRAMED
                )
                if not framed and distance < _DISTANCES[-1]:
                    continue
                try:
                    joints = envelope.reach(
                        envelope.cell.world_from_table @ pose @ transforms.inverse(tip_from_camera), hub
                    )
                    if _arm_hides(envelope, body, joints, pose[:3, 3], points[::8]):
                        continue
                    envelope.check_pose(body, joints)
                    envelope.swing(body, envelope.limits.pushing, hub, joints)
                except Unsafe:
                    continue
                found.append(Viewpoint(joints, pose))
                break
    return found


def choose(candidates: Sequence[Viewpoint], count: int, missing: Missing | None) -> list[Viewpoint]:
    """Picks, one at a time, the view that adds most: of the missing surface, and of distance from those before it.

    The first is steep, since objects are looked for in it.
    """
    poses = np.array([each.table_from_camera for each in candidates])
    angles = np.arccos((poses[:, :3, 2] @ poses[:, :3, 2].T).clip(-1, 1))
    shows = np.zeros((len(poses), 1), bool)
    if missing and len(missing.cloud.points):
        shows = (
            np.array(
                [
                    np.min([mesh.facing(missing.cloud, eye) for mesh in missing.blockers], axis=0)
                    for eye in poses[:, :3, 3]
                ]
            )
            > _SQUARELY
        )
    chosen, wanted = [int(np.abs(poses[:, 2, 2] + np.sin(_ELEVATIONS[-2])).argmin())], np.ones(shows.shape[1])
    while len(chosen) < min(count, len(poses)):
        wanted *= 1 - 0.5 * shows[chosen[-1]]  # a point needs a few views
        # Low views bound a shape most tightly.
        apart = angles[chosen].min(axis=0) * (0.5 + np.linalg.norm(unit(poses[:, :3, 2])[:, :2], axis=1))
        gain = _SPREAD * apart + shows @ wanted / (shows.any(axis=0).sum() + 1)
        gain[chosen] = -1
        chosen.append(int(gain.argmax()))
    return [candidates[index] for index in chosen]


def tour(views: Sequence[Viewpoint]) -> list[Viewpoint]:
    """Goes from the first view always to the nearest that is left."""
    order, left = [views[0]], list(views[1:])
    while left:
        order.append(left.pop(int(np.argmin([np.abs(each.joints - order[-1].joints).max() for each in left]))))
    return order
