"""A capture's photographs in memory, without distortion."""

import dataclasses
import logging
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageOps

from aric_jax.formats import transforms
from aric_jax.formats.camera import Intrinsics
from aric_jax.formats.capture import Capture, Photo
from aric_jax.formats.errors import InputError

MOST_VIEWS = 60
LONGEST_SIDE = 1280

_MOST_LABELS = 32

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class View:
    rgb: np.ndarray  # (height, width, 3) uint8
    lens: Intrinsics
    world_from_camera: np.ndarray
    depth: np.ndarray | None = None  # 0 is unknown
    labels: np.ndarray | None = None  # (height, width) uint8 of the user's masks; 0 is the background
    valid: np.ndarray | None = None  # which pixels were photographed, if removing distortion has left a border

    @property
    def eye(self) -> np.ndarray:
        return self.world_from_camera[:3, 3]

    def in_camera(self, points: np.ndarray) -> np.ndarray:
        return transforms.apply(transforms.inverse(self.world_from_camera), points)

    def project(self, points: np.ndarray) -> np.ndarray:
        """Returns columns and rows, with pixel centres at whole numbers. Points behind the camera land far outside."""
        seen = self.in_camera(points)
        return self.lens.project(np.concatenate([seen[..., :2], np.maximum(seen[..., 2:], 1e-4)], axis=-1))

    def rays(self, pixels: np.ndarray) -> np.ndarray:
        """In the world, and of unit length along the optical axis."""
        return self.lens.rays(pixels) @ self.world_from_camera[:3, :3].T

    def moved(self, world_from_camera: np.ndarray, scale: float = 1.0) -> "View":
        depth = None if self.depth is None else self.depth * np.float32(scale)
        return dataclasses.replace(self, world_from_camera=world_from_camera, depth=depth)


def neighbours(directions: np.ndarray, count: int, least_angle: float = 0.0) -> np.ndarray:
    """Returns, for each of (views, 3) directions, the `count` nearest others that are at least an angle away."""
    unit = directions / np.linalg.norm(directions, axis=1, keepdims=True)
    angles = np.arccos(np.clip(unit @ unit.T, -1, 1)) + np.diag(np.full(len(unit), 100))
    return np.argsort(angles + 10 * (angles < least_angle), axis=1)[:, : min(count, len(unit) - 1)]


def spread_out(positions: np.ndarray, count: int) -> list[int]:
    """Picks the first position, and then each time the furthest from those so far. They keep their order."""
    chosen, gaps = [0], np.linalg.norm(positions - positions[0], axis=1)
    while len(chosen) < min(count, len(positions)) and gaps.max() > 0:
        chosen.append(int(gaps.argmax()))
        gaps = np.minimum(gaps, np.linalg.norm(positions - positions[chosen[-1]], axis=1))
    return sorted(chosen)


def load_views(capture: Capture) -> list[View]:
    chosen = spread_out(np.array([photo.world_from_camera[:3, 3] for photo in capture.photos]), MOST_VIEWS)
    if len(chosen) < len(capture.photos):
        _log.info("Using the %d most different of %d views", len(chosen), len(capture.photos))
    photos = [capture.photos[index] for index in chosen]
    for photo in photos:  # only headers are read, so that a bad file is reported at once
        for path in filter(None, (photo.image, photo.mask)):
            _open(path, photo.intrinsics).close()
    return [_load(photo, capture.depth_unit) for photo in photos]


def _open(path: Path, lens: Intrinsics | None = None) -> Image.Image:
    try:
        image = Image.open(path)
    except (OSError, Image.DecompressionBombError) as error:
        raise InputError(f"{path} cannot be read as a picture: {error}") from None
    if lens is None or image.size == (lens.w, lens.h):
        return image
    # Poses are nearly always of the pixels as they are stored, but some tools obey the camera's orientation tag.
    if (upright := ImageOps.exif_transpose(image)).size == (lens.w, lens.h):
        return upright
    raise InputError(f"{path} is {image.width}x{image.height} pixels, but its intrinsics are for {lens.w}x{lens.h}.")


def _pixels(path: Path, lens: Intrinsics | None, mode: str | None = None) -> np.ndarray:
    try:
        image = _open(path, lens)
        return np.asarray(image.convert(mode) if mode and not image.mode.startswith("I") else image)
    except OSError as error:
        raise InputError(f"{path} is damaged: {error}") from None


def _labels(path: Path, lens: Intrinsics) -> np.ndarray:
    """Small numbers tell objects apart. Anything else is black and white, perhaps with soft edges."""
    mode = _open(path).mode
    pixels = _pixels(path, lens, None if mode == "P" and _pixels(path, lens).max() <= _MOST_LABELS else "RGBA")
    if pixels.ndim == 3:
        pixels = pixels[..., 3] if np.ptp(pixels[..., 3]) else pixels[..., :3].max(axis=2)
    return pixels.astype(np.uint8) if pixels.max() <= _MOST_LABELS else (pixels > pixels.max() / 2).view(np.uint8)


def _depth(path: Path, lens: Intrinsics, unit: float) -> np.ndarray:
    try:
        depth = np.squeeze(np.load(path)) if path.suffix.lower() == ".npy" else _pixels(path, None)
    except (ValueError, EOFError) as error:
        raise InputError(f"{path} is damaged: {error}") from None
    if depth.ndim != 2 or depth.dtype == np.uint8 or abs(depth.shape[1] / depth.shape[0] / lens.w * lens.h - 1) > 0.01:
        raise InputError(
            f"{path} must be one channel of 16 bits or floats, of the same shape as its {lens.w}x{lens.h} image."
        )
    return np.nan_to_num(depth.astype(np.float32), posinf=0) * np.float32(unit)


def _load(photo: Photo, depth_unit: float) -> View:
    old = photo.intrinsics
    rgb = _pixels(photo.image, old, "RGB")
    rgb = rgb if rgb.ndim == 3 else np.dstack([(rgb >> 8).astype(np.uint8)] * 3)
    shrink = min(1, LONGEST_SIDE / max(old.w, old.h))
    size = round(old.w * shrink), round(old.h * shrink)
    x, y = size[0] / old.w, size[1] / old.h
    lens = Intrinsics(w=size[0], h=size[1], fl_x=x * old.fl_x, fl_y=y * old.fl_y, cx=x * old.cx, cy=y * old.cy)
    rgb = cv2.resize(rgb, size, interpolation=cv2.INTER_AREA)
    layers = photo.depth and _depth(photo.depth, old, depth_unit), photo.mask and _labels(photo.mask, old)
    depth, labels = (
        None if each is None else cv2.resize(each, size, interpolation=cv2.INTER_NEAREST_EXACT) for each in layers
    )
    if not photo.fisheye and not any(photo.distortion):
        return View(rgb, lens, photo.world_from_camera, depth, labels)
    model = cv2.fisheye if photo.fisheye else cv2
    maps = model.initUndistortRectifyMap(
        lens.opencv, np.array(photo.distortion), np.eye(3), lens.opencv, size, cv2.CV_32FC1
    )
    depth, labels, valid = (
        None if each is None else cv2.remap(each, maps[0], maps[1], cv2.INTER_NEAREST)
        for each in (depth, labels, np.ones(size[::-1], np.uint8))
    )
    rgb = cv2.remap(rgb, maps[0], maps[1], cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    return View(rgb, lens, photo.world_from_camera, depth, labels, valid)
