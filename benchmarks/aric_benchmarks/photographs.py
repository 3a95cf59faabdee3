"""Captures of known objects, by the virtual cell's ray tracer, and how far a reconstruction is from the truth."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from aric_perception.clouds import Cloud
from aric_perception.geometry.meshes import Mesh
from aric_robot.drivers.interfaces import Lens
from aric_robot.virtual.raytracer import RayTracer, Solid, patterned_floor
from PIL import Image
from scipy import spatial

from aric_jax.formats import transforms
from aric_jax.formats.asset import Asset
from aric_jax.formats.camera import Intrinsics
from aric_jax.formats.capture import Photo, write_capture
from aric_jax.formats.textured_mesh import TexturedMesh
from aric_jax.sim.catalogue import level

LENS = Intrinsics(w=640, h=480, fl_x=560, fl_y=560, cx=320, cy=240)
RINGS = ((48, 12), (25, 16), (70, 8))
"""Each ring's elevation in degrees, and its number of views."""
POSE_NOISE = (0.0007, np.radians(0.15))

_COLOUR_NOISE, _DEPTH_NOISE = 2.0, 0.0015
_SAMPLES = 30_000


@dataclasses.dataclass(frozen=True)
class Staged:
    """A capture folder, and the truth that it does not hold."""

    folder: Path
    meshes: list[Mesh]
    eyes: np.ndarray
    labels: np.ndarray  # (views, height, width); 1 + the object's index


def standing(asset: Asset, x: float = 0, y: float = 0, yaw: float = 0, rest: int | None = None) -> TexturedMesh:
    """Returns an asset's surface on the table: in one of its resting poses, or else with its z axis most nearly up."""
    poses = asset.properties.resting_poses
    down = min(poses, key=lambda pose: pose.down[2]).down if rest is None else poses[rest % len(poses)].down
    vertices = (asset.visual.vertices - asset.properties.centre_of_mass) @ level(np.array(down))[1].T
    place = transforms.rigid(position=(x, y, -vertices[:, 2].min())) @ transforms.turned("z", yaw)
    return asset.visual._replace(vertices=transforms.apply(place, vertices))


def photograph(
    folder: Path,
    meshes: Sequence[TexturedMesh],
    seed: int = 0,
    rings: Sequence[tuple[float, int]] = RINGS,
    layers: Sequence[str] = (),
    gloss: float = 0.3,
    lens: Lens | None = None,
) -> Staged:
    """Writes noisy photographs with noisy poses. `layers` may add "mask" and "depth"."""
    random, points, lens = (
        np.random.default_rng(seed),
        np.vstack([mesh.vertices for mesh in meshes]),
        lens or Lens(LENS, ()),
    )
    centre = (points.min(axis=0) + points.max(axis=0)) / 2
    distance = max(0.3, 2.9 * np.linalg.norm(points - centre, axis=1).max())
    tracer = RayTracer(lens, patterned_floor(seed), np.array([*random.uniform(-0.4, 0.4, 2), 1]))
    solids, photos, eyes, labels = [(Solid(mesh, gloss), np.eye(4)) for mesh in meshes], list[Photo](), [], []
    folder.mkdir(parents=True, exist_ok=True)
    for elevation, count in rings:
        for azimuth in random.uniform(0, 7) + 2 * np.pi * np.arange(count) / count:
            aim = transforms.turned("z", azimuth) @ transforms.turned(
                "x", -np.radians(90 + elevation + random.uniform(-3, 3))
            )
            pose = transforms.rigid(position=centre) @ aim @ transforms.rigid(position=(0, 0, -distance))
            picture, name = tracer(pose, solids), f"{len(photos):03}"
            rgb = cv2.GaussianBlur(picture.rgb, (3, 3), 0.55) + random.normal(0, _COLOUR_NOISE, picture.rgb.shape)
            files = {"image": rgb.clip(0, 255).astype(np.uint8)}
            if "mask" in layers:
                files["mask"] = picture.solid
            if "depth" in layers:
                noisy = picture.depth.clip(0, 60) + random.normal(0, _DEPTH_NOISE, picture.depth.shape)
                files["depth"] = (1000 * noisy + 0.5).astype(np.uint16)
            paths = {key: folder / f"{name}-{key}.png" for key in files}
            for key, pixels in files.items():
                Image.fromarray(pixels).save(paths[key], compress_level=1)
            shift, turn = (
                size * each / np.linalg.norm(each)
                for size, each in zip(POSE_NOISE, random.normal(size=(2, 3)), strict=True)
            )
            believed = pose @ transforms.from_vector([*shift, *turn])
            photos.append(
                Photo(
                    paths["image"],
                    lens.intrinsics,
                    believed,
                    lens.distortion,
                    False,
                    paths.get("mask"),
                    paths.get("depth"),
                )
            )
            eyes.append(pose[:3, 3])
            labels.append(picture.solid)
    write_capture(folder, photos)
    return Staged(folder, [Mesh(mesh.vertices, mesh.faces) for mesh in meshes], np.array(eyes), np.array(labels))


def observed(mesh: Mesh, eyes: np.ndarray, blockers: Sequence[Mesh] = ()) -> tuple[Cloud, float]:
    """Returns points on the surface that some eye sees, and their share of all of it."""
    cloud, seen = mesh.sample(_SAMPLES), np.zeros(_SAMPLES, bool)
    for eye in eyes:
        rest = cloud.only(~seen)
        seen[~seen] = np.all([each.facing(rest, eye, 2e-4) > 0 for each in (mesh, *blockers)], axis=0)
    return cloud.only(seen), float(seen.mean())


def chamfer(mesh: Mesh, truth: Mesh, eyes: np.ndarray) -> float:
    """The mean of both directions' mean distances, between what the eyes see of each surface, after rigid alignment."""
    ours, theirs, dense = observed(mesh, eyes)[0].points, observed(truth, eyes)[0].points, truth.sample(4 * _SAMPLES)
    tree, truth_from_ours = spatial.KDTree(dense.points), np.eye(4)
    for _ in range(6):
        moved = transforms.apply(truth_from_ours, ours[::8])
        near = dense.only(tree.query(moved)[1])
        gaps = ((near.points - moved) * near.normals).sum(axis=1)
        slopes = np.hstack([near.normals, np.cross(moved - moved.mean(axis=0), near.normals)])
        weighted = slopes / np.maximum(np.abs(gaps), 5e-4)[:, None]
        step = np.linalg.solve(weighted.T @ slopes + np.diag([1e3] * 3 + [10] * 3), weighted.T @ gaps)
        middle = transforms.rigid(position=moved.mean(axis=0))
        truth_from_ours = middle @ transforms.from_vector(step) @ transforms.inverse(middle) @ truth_from_ours
    there, back = transforms.apply(truth_from_ours, ours), transforms.apply(transforms.inverse(truth_from_ours), theirs)
    return float(truth.distances(there).mean() + mesh.distances(back).mean()) / 2


def cavity_depths(mesh: Mesh, truth: Mesh) -> tuple[float, float]:
    """Returns how far below the true rim both surfaces lie, straight down within 1 cm of the middle of the opening."""
    top = truth.vertices[:, 2].max()
    rim = truth.vertices[truth.vertices[:, 2] > top - 0.004]
    middle = (rim.min(axis=0) + rim.max(axis=0)) / 2
    origins = middle * [1, 1, 0] + np.insert(
        np.mgrid[-0.01:0.0101:0.002, -0.01:0.0101:0.002].reshape(2, -1).T, 2, top + 0.1, 1
    )
    ours, theirs = (
        np.minimum(each.ray_lengths(origins, np.array([0, 0, -1.0])) - 0.1, top).mean() for each in (mesh, truth)
    )
    return float(ours), float(theirs)


def scattered(assets: Sequence[Asset], seed: int) -> list[TexturedMesh]:
    """Lays objects out in any of their first resting poses, with gaps of a few millimetres to a few centimetres."""
    random, meshes = np.random.default_rng(seed), list[TexturedMesh]()
    for asset in assets:
        steady = [index for index, pose in enumerate(asset.properties.resting_poses) if not pose.rolls] or [0]
        rest, yaw, bearing, gap = random.choice(steady[:3]), *random.uniform(0, 7, 2), random.uniform(0.004, 0.04)
        mesh = standing(asset, yaw=yaw, rest=rest)
        taken = spatial.KDTree(
            np.vstack([[[9, 9]], *(Mesh(m.vertices, m.faces).sample(3000).points[:, :2] for m in meshes)])
        )
        own, step = (
            Mesh(mesh.vertices, mesh.faces).sample(3000).points[:, :2],
            0.004 * np.array([np.cos(bearing), np.sin(bearing), 0]),
        )
        steps = next(count for count in range(200) if np.min(taken.query(own + count * step[:2])[0]) > gap)
        meshes.append(mesh._replace(vertices=mesh.vertices + steps * step))
    return meshes
