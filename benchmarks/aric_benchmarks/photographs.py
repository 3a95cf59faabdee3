"""Captures of known objects, by the virtual cell's ray tracer."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from PIL import Image
from scipy import spatial
from scipy.spatial.transform import Rotation

from aric_jax.formats import transforms
from aric_jax.formats.asset import Asset
from aric_jax.formats.camera import Intrinsics
from aric_jax.formats.capture import Photo, write_capture
from aric_jax.formats.textured_mesh import TexturedMesh
from aric_jax.sim.catalogue import level
from aric_perception.clouds import Cloud, estimate_normals
from aric_perception.geometry.meshes import Mesh
from aric_robot.drivers.interfaces import Lens
from aric_robot.virtual.raytracer import Floor, RayTracer, Solid, patterned_floor

LENS = Intrinsics(w=640, h=480, fl_x=560, fl_y=560, cx=320, cy=240)
RINGS = ((48, 12), (25, 16), (70, 8))
"""Each ring's elevation in degrees, and its number of views."""
POSE_NOISE = (0.0007, np.radians(0.15))

_COLOUR_NOISE, _DEPTH_NOISE = 2.0, 0.0015
_SCANNER_NOISE = 0.0002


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
    random = np.random.default_rng(seed)
    points = np.vstack([mesh.vertices for mesh in meshes])
    lens = lens or Lens(LENS, ())
    centre = (points.min(axis=0) + points.max(axis=0)) / 2
    distance = max(0.3, 2.9 * np.linalg.norm(points - centre, axis=1).max())
    tracer = RayTracer(lens, patterned_floor(seed), np.array([*random.uniform(-0.4, 0.4, 2), 1]))
    solids, photos, eyes, labels = [(Solid(mesh, gloss), np.eye(4)) for mesh in meshes], list[Photo](), [], []
    sensor = np.random.default_rng([seed, 1])  # the views are the same with depth and without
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
                noisy = picture.depth.clip(0, 60) + sensor.normal(0, _DEPTH_NOISE, picture.depth.shape)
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


def range_scan(mesh: TexturedMesh, side: np.ndarray, random: np.random.Generator) -> Cloud:
    """Returns the coloured points, in a mesh's own frame, that a scanner sees of it from one side."""
    centre = (mesh.vertices.min(axis=0) + mesh.vertices.max(axis=0)) / 2
    radius = np.linalg.norm(np.ptp(mesh.vertices, axis=0)) / 2
    above = transforms.rigid(np.diag([1, -1, -1]), (0, 0, 5 * radius))
    turn = Rotation.align_vectors([0, 0, 1], side)[0].as_matrix()
    pose = transforms.rigid(turn, [0, 0, radius] - turn @ centre)
    tracer = RayTracer(
        Lens(LENS, ()), Floor(np.zeros((2, 2, 3), np.uint8), 1), np.array([*random.uniform(-0.7, 0.7, 2), 1])
    )
    picture = tracer(above, [(Solid(mesh, 0.3), pose)])
    rows, columns = np.nonzero(picture.solid)
    depth = picture.depth[rows, columns] + random.normal(0, _SCANNER_NOISE, len(rows))
    points = transforms.apply(
        transforms.inverse(pose) @ above, LENS.rays(np.column_stack([columns, rows])) * depth[:, None]
    )
    colours = (picture.rgb[rows, columns] + random.normal(0, _COLOUR_NOISE, points.shape)).clip(0, 255) / 255
    normals = estimate_normals(points)
    return Cloud(points, normals * np.sign(normals @ side)[:, None], colours)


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
        own = Mesh(mesh.vertices, mesh.faces).sample(3000).points[:, :2]
        step = 0.004 * np.array([np.cos(bearing), np.sin(bearing), 0])
        steps = next(count for count in range(200) if np.min(taken.query(own + count * step[:2])[0]) > gap)
        meshes.append(mesh._replace(vertices=mesh.vertices + steps * step))
    return meshes
