"""The pose of a known mesh in a patch of a frame.

Many orientations are settled at once on the depth. The best are drawn, and judged by depth, by the room that was seen
to be empty and by colour, which tells apart the poses of a symmetric shape.
"""

from pathlib import Path
from typing import Protocol

import numpy as np
from scipy.spatial.transform import Rotation

from aric_jax.formats import transforms
from aric_jax.formats.rgbd import read_pose
from aric_perception.completeness import fibonacci_lattice
from aric_perception.pose.model import Model
from aric_perception.pose.patch import Fit, Patch
from aric_perception.registration.settling import settle

_DIRECTIONS, _ROLLS, _YAWS = 90, 14, 24
_APART = 0.22  # radians or radii between poses that count as different


class Estimator(Protocol):
    def __call__(self, model: Model, patch: Patch) -> Fit: ...


class PoseFile:
    """Takes the pose that FoundationPose or SAM-6D wrote, and only scores it."""

    def __init__(self, path: Path):
        self._pose = read_pose(path)

    def __call__(self, model: Model, patch: Patch) -> Fit:
        return patch.fits(model, self._pose[None])[0]


def _aligning(downs: np.ndarray, rolls: int) -> np.ndarray:
    """Returns the turns that take each direction to -z, and then turn about z."""
    levels = Rotation.concatenate([Rotation.align_vectors([0, 0, -1], down)[0] for down in downs]).as_matrix()
    return (transforms.turned("z", np.arange(rolls) * 2 * np.pi / rolls)[:, None, :3, :3] @ levels).reshape(-1, 3, 3)


def _distinct(poses: np.ndarray, count: int) -> np.ndarray:
    kept = [0]
    for index in range(1, len(poses)):
        if len(kept) < count and np.maximum(*transforms.separation(poses[kept], poses[index])).min() > _APART:
            kept.append(index)
    return poses[kept]


def estimate(model: Model, patch: Patch, downs: np.ndarray | None = None, quick: bool = False) -> Fit:
    """With (n, 3) `downs`, it starts only from those resting poses, and the view's world must be the table frame.

    `quick` settles for less.
    """
    if downs is not None:
        turns = patch.view.world_from_camera[:3, :3].T @ _aligning(downs, _YAWS)
    else:
        turns = _aligning(fibonacci_lattice(_DIRECTIONS // (1 + quick)), _ROLLS)
    # Poses map the patch, about its own centre, into the model's frame.
    source = patch.cloud._replace(points=(patch.cloud.points - patch.centre) / model.radius)
    sample, sight = model.cloud.only(np.s_[::8]), patch.centre / np.linalg.norm(patch.centre)
    facing = (-(sight @ turns) @ sample.normals.T).clip(0) + 1e-9
    poses = transforms.rigid(turns.swapaxes(1, 2), facing @ sample.points / facing.sum(axis=1, keepdims=True))

    def to_camera(found: np.ndarray) -> np.ndarray:
        found = transforms.rigid(found[:, :3, :3], found[:, :3, 3] * model.radius + model.centre)
        return transforms.rigid(position=patch.centre) @ transforms.inverse(
            transforms.from_vector(transforms.to_vector(found))
        )

    def ranked(found: np.ndarray, probes: int) -> np.ndarray:
        return found[np.argsort([-fit.score for fit in patch.fits(model, to_camera(found), probes)])]

    near = 0.005 * max(patch.distance, 1) / model.radius
    poses, share = settle(
        poses, source.only(np.s_[:100]), model.rough, np.geomspace(0.6, max(near, 0.1), 7).tolist(), False
    )
    poses = ranked(_distinct(poses[np.argsort(-share)[:600]], 40 if quick else 120), 700)[: 4 if quick else 8]
    random = np.random.default_rng(0)
    # A flat or a round surface lets a pose slide, and only the outline and the colours can tell how far.
    for spread in (0.12,) if quick else (0.25, 0.12, 0.06):
        nudges = transforms.from_vector(
            random.normal(0, spread, (8, len(poses), 6)) * (np.arange(8) > 0)[:, None, None]
        )
        tried = (nudges @ poses).reshape(-1, 4, 4)
        poses = ranked(
            settle(tried, source.only(np.s_[:250]), model.rough, (2 * near, 1.4 * near, near), False)[0], 1200
        )
        poses = _distinct(poses, 5)
    poses = settle(
        poses[: 2 if quick else 5],
        source.only(np.s_[: 500 if quick else 1500]),
        model.exact,
        (near, 0.7 * near, 0.5 * near, 0.5 * near),
        False,
    )[0]
    return max(patch.fits(model, to_camera(poses)), key=lambda fit: fit.score)
