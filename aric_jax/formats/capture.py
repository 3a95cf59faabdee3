"""The capture folder: posed photographs, as nerfstudio or COLMAP describes them."""

import json
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

import numpy as np

from aric_jax.formats import transforms
from aric_jax.formats.camera import Intrinsics
from aric_jax.formats.errors import InputError, require_extra
from aric_jax.formats.files import PathLike, absolute, write_text
from aric_jax.formats.schema import validate

MARKER = "transforms.json"
FEWEST_VIEWS, MOST_VIEWS = 8, 2000

_OPENGL_FROM_OPENCV = np.diag([1.0, -1, -1, 1])
_COLMAP_FOLDERS = ("sparse/0", "sparse", "colmap/sparse/0", ".")
_COEFFICIENTS = {"OPENCV": ("k1", "k2", "p1", "p2", "k3"), "OPENCV_FISHEYE": ("k1", "k2", "k3", "k4")}
_PINHOLES = ("PINHOLE", "SIMPLE_PINHOLE", "SIMPLE_RADIAL", "RADIAL")
_MAX_BYTES = 50_000_000


class Photo(NamedTuple):
    image: Path
    intrinsics: Intrinsics
    world_from_camera: np.ndarray  # OpenCV's axes
    distortion: tuple[float, ...] = ()  # in OpenCV's order
    fisheye: bool = False
    mask: Path | None = None
    depth: Path | None = None


class Capture(NamedTuple):
    path: Path
    photos: list[Photo]
    metric: bool = True
    """Whether lengths are in metres. Those of structure from motion are not."""
    depth_unit: float = 0.001
    table: np.ndarray | None = None
    """(a, b, c, d), where ax + by + cz + d is the height above the table."""


def read_capture(folder: PathLike) -> Capture:
    path = absolute(folder)
    path = path.parent if path.name.lower() == MARKER else path
    if not path.is_dir():
        raise InputError(f"{path}: no such folder.")
    models = [path / each for each in _COLMAP_FOLDERS if any((path / each).glob("cameras.[bt][ix][nt]"))]
    if described := _find(path, MARKER):
        capture = _read_nerfstudio(described)
    elif models:
        capture = _read_colmap(path, models[0])
    else:
        raise InputError(f"{path} is not a capture: it has no {MARKER}, and no COLMAP model in sparse/0.")
    if not FEWEST_VIEWS <= len(capture.photos) <= MOST_VIEWS:
        raise InputError(
            f"{path} has {len(capture.photos)} views. It needs {FEWEST_VIEWS} to {MOST_VIEWS:,}, and 30 all around "
            "the objects are best."
        )
    _check_aim(capture)
    return capture


def _find(folder: Path, name: str) -> Path | None:
    """Finds a file as another system spelled it: with backslashes, in another letter case, or with no suffix."""
    if (folder / name).is_file():
        return folder / name
    steps = PureWindowsPath(name).parts
    for start in range(len(steps)):
        found = [folder]
        for step in steps[start:]:
            found = [
                child
                for parent in found
                if parent.is_dir()
                for child in parent.iterdir()
                if step.casefold() in (child.name.casefold(), child.stem.casefold())
            ]
        if len(found) == 1 and found[0].is_file():
            return found[0]
    return None


def _require(folder: Path, name: Any, source: object) -> Path:
    if not isinstance(name, str) or not (path := _find(folder, name)):
        raise InputError(f"{source} names the file {name}, which is missing from {folder}.")
    return path


def _read_nerfstudio(path: Path) -> Capture:
    if path.stat().st_size > _MAX_BYTES:
        raise InputError(f"{path} is over the limit of {_MAX_BYTES // 1_000_000} MB.")
    try:
        values = json.loads(path.read_bytes())
        frames = [values | frame for frame in values["frames"]]
    except ValueError as error:
        raise InputError(f"{path} cannot be parsed: {error}") from None
    except (KeyError, TypeError):
        raise InputError(f"{path} has no list of `frames`.") from None
    if values.get("format_version", 1) != 1:
        raise InputError(f"{path} has format version {values['format_version']}; this aric reads 1. Upgrade aric.")
    photos = [_photo(path, number, frame) for number, frame in enumerate(frames[: MOST_VIEWS + 1], start=1)]
    from_motion = any(key in frame for frame in frames[:1] for key in ("applied_transform", "colmap_im_id"))
    try:
        table = None if "table" not in values else np.array(values["table"], float).reshape(4)
        return Capture(path.parent, photos, not from_motion, float(values.get("depth_unit_scale_factor", 0.001)), table)
    except (TypeError, ValueError):
        raise InputError(f"{path}: `table` must be four numbers, and `depth_unit_scale_factor` one.") from None


def _photo(path: Path, number: int, frame: dict[str, Any]) -> Photo:
    source = f"{path}, frame {number}"
    model = "OPENCV_FISHEYE" if frame.get("is_fisheye") else str(frame.get("camera_model", "OPENCV")).upper()
    if model not in (*_COEFFICIENTS, *_PINHOLES):
        raise InputError(f"{source}: the camera_model {model} is not supported; OPENCV and OPENCV_FISHEYE are.")
    lens = validate(Intrinsics, {key: frame[key] for key in Intrinsics.model_fields if key in frame}, source)
    try:
        distortion = tuple(float(frame.get(key, 0)) for key in _COEFFICIENTS.get(model, _COEFFICIENTS["OPENCV"]))
        pose = np.vstack([np.array(frame["transform_matrix"], float), [0, 0, 0, 1]])[:4]
    except (KeyError, TypeError, ValueError):
        raise InputError(f"{source} needs a 4x4 transform_matrix, and numbers for its distortion.") from None
    if pose.shape != (4, 4) or not np.isfinite([*pose.ravel(), *distortion]).all():
        raise InputError(f"{source} needs a finite 4x4 transform_matrix, and finite distortion.")
    if not np.allclose(pose[3], [0, 0, 0, 1], atol=1e-6):
        raise InputError(f"{source}: the last row of transform_matrix must be 0, 0, 0, 1. Is it transposed?")
    if not np.allclose(pose[:3, :3] @ pose[:3, :3].T, np.eye(3), atol=0.05) or np.linalg.det(pose) < 0:
        raise InputError(f"{source}: transform_matrix is scaled or mirrored. It must be a rotation and a translation.")
    mask, depth = (
        frame.get(key) and _require(path.parent, frame[key], source) for key in ("mask_path", "depth_file_path")
    )
    world_from_camera = transforms.from_vector(transforms.to_vector(pose @ _OPENGL_FROM_OPENCV))
    image = _require(path.parent, frame.get("file_path"), source)
    return Photo(image, lens, world_from_camera, distortion, model == "OPENCV_FISHEYE", mask or None, depth or None)


def _read_colmap(folder: Path, model: Path) -> Capture:
    require_extra("perception", "pycolmap")
    import pycolmap

    try:
        reconstruction = pycolmap.Reconstruction(model)
    except (ValueError, RuntimeError, IndexError, MemoryError) as error:
        raise InputError(f"{model} is not a whole COLMAP model: {error}") from None
    photos = []
    for image in sorted(reconstruction.images.values(), key=lambda image: image.name):
        camera, kind = image.camera, image.camera.model.name
        if not image.has_pose:
            continue
        if kind not in (*_COEFFICIENTS, *_PINHOLES, "FULL_OPENCV"):
            raise InputError(f"{model}: the camera model {kind} is not supported. Run COLMAP's image_undistorter.")
        (fl_x, _, cx), (_, fl_y, cy), _ = camera.calibration_matrix()  # COLMAP's pixel centres lie at +0.5 too
        extra = np.array(camera.params)[camera.extra_params_idxs()].tolist()
        photos.append(
            Photo(
                _require(folder, f"images/{image.name}", model),
                Intrinsics(w=camera.width, h=camera.height, fl_x=fl_x, fl_y=fl_y, cx=cx, cy=cy),
                transforms.inverse(np.vstack([image.cam_from_world().matrix(), [0, 0, 0, 1]])),
                (*extra, *[0.0] * (4 - len(extra))),
                fisheye=kind == "OPENCV_FISHEYE",
                mask=_find(folder / "masks", f"{image.name}.png") or _find(folder / "masks", Path(image.name).stem),
            )
        )
    return Capture(folder, photos, metric=False)


def focus(world_from_camera: np.ndarray) -> np.ndarray:
    """Returns the point that is nearest to the optical axes of (views, 4, 4) cameras."""
    axes, eyes = world_from_camera[:, :3, 2], world_from_camera[:, :3, 3]
    across = np.eye(3) - axes[:, :, None] * axes[:, None]
    return np.linalg.lstsq(across.sum(axis=0), np.einsum("vij,vj->i", across, eyes), rcond=1e-9)[0]


def _surround(poses: np.ndarray) -> bool:
    """Whether most of the cameras look at their common focus, from different sides."""
    towards, axes = focus(poses) - poses[:, :3, 3], poses[:, :3, 2]
    aimed = np.sum(towards * axes, axis=1) > 0.75 * np.linalg.norm(towards, axis=1)
    return bool(aimed.mean() > 0.6 and np.linalg.norm(axes.mean(axis=0)) < np.cos(np.radians(12)))


def _check_aim(capture: Capture) -> None:
    poses = np.array([photo.world_from_camera for photo in capture.photos])
    if _surround(poses):
        return
    written = poses @ _OPENGL_FROM_OPENCV
    causes = {
        "They would if they had OpenCV's axes; transforms.json needs OpenGL's (y up, z backwards).": written,
        "They would if they mapped the world into the camera; they must map the camera into the world.": (
            transforms.inverse(written) @ _OPENGL_FROM_OPENCV
        ),
        "They would as OpenCV's extrinsics; they must map the camera, with OpenGL's axes, into the world.": (
            transforms.inverse(written)
        ),
    }
    cause = next(
        (text for text, other in causes.items() if _surround(other)), "Check the poses, and photograph from all around."
    )
    raise InputError(f"{capture.path}: the cameras do not look at one place from several sides. {cause}")


def write_capture(folder: Path, photos: Sequence[Photo], **more: Any) -> None:
    """Describes photos that already lie in `folder`, with depth in millimetres. `more` adds keys, such as `table`."""
    frames = []
    for photo in photos:
        files = {"file_path": photo.image, "mask_path": photo.mask, "depth_file_path": photo.depth}
        frames.append(
            {key: path.relative_to(folder).as_posix() for key, path in files.items() if path}
            | photo.intrinsics.model_dump()
            | dict(zip(_COEFFICIENTS["OPENCV"], photo.distortion, strict=False))
            | {"transform_matrix": (photo.world_from_camera @ _OPENGL_FROM_OPENCV).tolist()}
        )
    values = {"format_version": 1, "camera_model": "OPENCV", "depth_unit_scale_factor": 0.001, **more, "frames": frames}
    write_text(folder / MARKER, json.dumps(values, indent=1) + "\n")
