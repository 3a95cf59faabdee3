"""One RGB-D frame as files: two images and a camera file. Also the poses that other estimators write."""

import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from aric_jax.formats import transforms
from aric_jax.formats.camera import Intrinsics
from aric_jax.formats.errors import InputError
from aric_jax.formats.schema import MAX_DOCUMENT_BYTES, read_values, validate

MOST_PIXELS = 40_000_000

_USUAL_DISTANCES = (0.08, 6.0)


class CameraFile(NamedTuple):
    intrinsics: Intrinsics
    distortion: tuple[float, ...]
    depth_unit: float | None


def read_camera(path: Path) -> CameraFile:
    """Takes the keys of `transforms.json`, or a ROS `camera_info`: as its calibrator saves it, or as a message."""
    values = {str(key).lower(): value for key, value in read_values(path).items()}

    def numbers(*keys: str) -> Any:
        found = next((values[key] for key in keys if key in values), ())
        return np.array(found["data"] if isinstance(found, dict) else found, float)

    try:
        unit = float(values["depth_unit_scale_factor"]) if "depth_unit_scale_factor" in values else None
        if (model := str(values.get("distortion_model") or values.get("camera_model")).lower()).endswith(
            ("fisheye", "equidistant")
        ):
            raise InputError(f"the lens model '{model}' is not supported")
        if "camera_matrix" in values or "k" in values:
            size = int(numbers("image_width", "width")), int(numbers("image_height", "height"))
            lens = Intrinsics.from_opencv(numbers("camera_matrix", "k").reshape(3, 3), *size)
            return CameraFile(lens, tuple(numbers("distortion_coefficients", "d").ravel()), unit)
        distortion = tuple(float(values.get(key, 0)) for key in ("k1", "k2", "p1", "p2", "k3"))
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is not a whole camera file: {str(error).splitlines()[0]}") from None
    lens = validate(Intrinsics, {key: values[key] for key in Intrinsics.model_fields if key in values}, path)
    return CameraFile(lens, distortion, unit)


def read_image(path: Path, lens: Intrinsics, mode: str | None = None) -> np.ndarray:
    try:
        if path.suffix.lower() == ".npy":
            pixels = np.squeeze(np.load(path, mmap_mode="r", allow_pickle=False))
        else:
            with Image.open(path) as image:
                if image.width * image.height > MOST_PIXELS:
                    raise ValueError(f"it has over {MOST_PIXELS // 10**6} million pixels")
                pixels = np.asarray(image.convert(mode) if mode else image)
    except (OSError, ValueError, EOFError, Image.DecompressionBombError) as error:
        raise InputError(f"{path} cannot be read as an image: {error}") from None
    if pixels.shape[:2] != (lens.h, lens.w):
        raise InputError(
            f"{path} is {'x'.join(map(str, pixels.shape[1::-1]))}, and the camera file says {lens.w}x{lens.h}."
        )
    return np.array(pixels)


def read_depth(path: Path, camera: CameraFile) -> np.ndarray:
    """Returns metres. Unless the camera file says otherwise, integers are millimetres and floats metres, as in ROS."""
    raw = read_image(path, camera.intrinsics)
    if raw.ndim != 2 or raw.dtype.itemsize == 1:
        raise InputError(f"{path} is a colour or an 8-bit picture. Depth needs one channel of 16 bits, or floats.")
    unit = camera.depth_unit or (1 if raw.dtype.kind == "f" else 0.001)
    depth = np.nan_to_num(raw * np.float32(unit), posinf=0, neginf=0).astype(np.float32)
    usual = np.median(depth[depth > 0]) if (depth > 0).any() else 0
    if not _USUAL_DISTANCES[0] < usual < _USUAL_DISTANCES[1]:
        raise InputError(f"{path} shows things {usual:.3g} m away. Set the camera file's depth_unit_scale_factor.")
    return depth


def read_pose(path: Path) -> np.ndarray:
    """Returns `camera_from_object` from FoundationPose's 4x4 text, or the best of SAM-6D's `detection_pem.json`."""
    try:
        if path.stat().st_size > 25 * MAX_DOCUMENT_BYTES:
            raise ValueError("it is over 100 MB")
        if path.suffix.lower() == ".json":
            best = max(json.loads(path.read_bytes()), key=lambda detection: detection.get("score", 0))
            turn, shift = np.array(best["R"], float), np.array(best["t"], float)
            pose = transforms.rigid(turn.reshape(3, 3), shift.reshape(3) / 1000)
        else:
            pose = np.array(path.read_text(encoding="utf-8-sig").replace(",", " ").split(), float).reshape(4, 4)
        turn = pose[:3, :3]
        if (
            not np.allclose(turn @ turn.T, np.eye(3), atol=0.01)
            or np.linalg.det(turn) < 0
            or np.any(pose[3] != [0, 0, 0, 1])
        ):
            raise ValueError("it is not a rigid transform")
        if not 0 < pose[2, 3] < _USUAL_DISTANCES[1]:
            raise ValueError(f"it puts the object {pose[2, 3]:.3g} m from the camera. Was the mesh in metres?")
    except (OSError, KeyError, TypeError, ValueError, AttributeError) as error:
        raise InputError(f"{path} holds no pose of FoundationPose or SAM-6D: {error}") from None
    return transforms.from_vector(transforms.to_vector(pose))
