"""Tells from the other views whether a mask in one is an object or a mark on the table, and how far away it is."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from aric_jax.formats.capture import focus
from aric_perception.clouds import unit
from aric_perception.segmentation.masks import solid
from aric_perception.views import View, neighbours

_SAMPLES = 240
_DIFFERENT = 22.0  # grey levels
_LOWEST_OBJECT = 0.005
_GRID = 160
_SHADE_STEP, _DARKER, _SAME_HUE = 4, 0.25, 0.2  # pixels, and logarithms of ratios
_FLAT = 0.85
_STEP, _HOLLOW = 0.014, 0.005  # metres
_AROUND = 0.6  # how far from their focus objects may be, over the cameras' distance from it


class Ball(NamedTuple):
    centre: np.ndarray
    radius: float


class Placer:
    def __init__(self, views: Sequence[View], home: int, floor: float | None, taken: Sequence[np.ndarray]):
        """Masks are those of view `home`. `floor` is the table's height, if it is known. `taken` pixels hide it."""
        poses = np.array([view.world_from_camera for view in views])
        self._home, self._floor, self._focus = views[home], floor, focus(poses)
        near = neighbours(poses[:, :3, 3] - self._focus, 10, np.radians(6))[home]
        self._others, self._taken = [views[index] for index in near], [taken[index] for index in near]
        self._images = [
            cv2.GaussianBlur(view.rgb, (0, 0), view.lens.fl_x / 500) for view in (self._home, *self._others)
        ]

    def _differences(self, pixels: np.ndarray, points: np.ndarray) -> np.ndarray:
        """Returns how unlike the home's (n, 2) pixels the others show (tries, n, 3) points; NaN where they do not."""

        def colours(image: np.ndarray, where: np.ndarray) -> np.ndarray:
            rows = np.resize(where.astype(np.float32), (where.size // 2048 + 1, 1024, 2))  # OpenCV limits a map's sides
            found = cv2.remap(image, rows, None, cv2.INTER_LINEAR).reshape(-1, 3)[: where.size // 2]
            return found.reshape(*where.shape[:-1], 3).astype(np.float32)

        own, rows = colours(self._images[0], pixels[None]), []
        for view, image, taken in zip(self._others, self._images[1:], self._taken, strict=True):
            where = view.project(points.reshape(-1, 3)).reshape(*points.shape[:2], 2)
            inside = np.all((where >= 0) & (where <= [view.lens.w - 1, view.lens.h - 1]), axis=-1)
            inside[inside] = ~taken[*where[inside].round().astype(int)[:, ::-1].T]
            rows.append(np.where(inside, np.abs(colours(image, where) - own).max(axis=-1), np.nan))
        return np.array(rows)

    def raised(self, pixels: np.ndarray) -> np.ndarray:
        """Marks the (n, 2) pixels that do not lie on the table. Without a known table, that is all."""
        if self._floor is None:
            return np.ones(len(pixels), bool)
        if self._home.depth is not None:
            depth = self._home.depth[*pixels[:, ::-1].T]
            return (depth > 0) & (
                self._home.eye[2] + self._home.rays(pixels)[:, 2] * depth > self._floor + _LOWEST_OBJECT
            )
        differences = self._differences(pixels, _on_plane(self._home, pixels, self._floor)[None])[:, 0]
        seen = np.isfinite(differences).sum(axis=0)
        # A mark is hidden from some views by the objects, but a raised edge is elsewhere in nearly all.
        return (differences > _DIFFERENT).sum(axis=0) > np.maximum(0.55 * seen, 1)

    def relief(self, mask: np.ndarray) -> float:
        """Returns the share of a mask's rim that does not lie on the table."""
        rim = mask & ~(cv2.erode(mask.view(np.uint8), np.ones((7, 7), np.uint8)) > 0)
        return float(self.raised(_some(rim)).mean())

    def shade(self, around: np.ndarray) -> np.ndarray:
        """Marks the shadows near a mask: darker than the table around it, of its hue, and lying on it."""
        step, shape = _SHADE_STEP, around.shape
        small, logs = around[::step, ::step].view(np.uint8), np.log(self._images[0][::step, ::step] + 8.0)
        reach = int(0.3 * np.sqrt(small.sum())) | 1
        near = cv2.dilate(small, np.ones((2 * reach + 1,) * 2, np.uint8)) > 0
        if self._floor is None or not (ring := near & (small == 0)).any():
            return np.zeros(shape, bool)
        ratios = logs - np.median(logs[ring], axis=0)
        dark = near & (ratios.mean(axis=2) < -_DARKER) & (np.ptp(ratios, axis=2) < _SAME_HUE)
        if dark.any():
            dark[dark] = ~self.raised(step * np.argwhere(dark)[:, ::-1])
        return cv2.resize(cv2.medianBlur(dark.view(np.uint8), 3), shape[::-1], interpolation=cv2.INTER_NEAREST) > 0

    def convex_whole(self, mask: np.ndarray) -> np.ndarray | None:
        """Returns the surface that depth joins to a mask, as a box's side is to its lid, unless it is a neighbour's.

        Between neighbours there is a hollow, so some lines from one to the other run in front of what was measured.
        """
        view = self._home
        if (depth := view.depth) is None:
            return None
        raised = self.raised(np.indices(mask.shape)[::-1].reshape(2, -1).T).reshape(mask.shape)
        smooth = raised & (cv2.morphologyEx(depth, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) < _STEP)
        pieces = cv2.connectedComponents(smooth.view(np.uint8), connectivity=4)[1]
        whole = smooth & (pieces == np.bincount(pieces[mask & smooth], minlength=1).argmax())
        if not (whole & mask).any() or (whole & ~mask).sum() < 0.25 * mask.sum():
            return None
        random = np.random.default_rng(0)
        ends = (random.choice(np.argwhere(whole & each), 400) for each in (mask, ~mask))
        rays = sum(view.rays(each[:, ::-1]) * depth[*each.T][:, None] for each in ends) / 2
        behind = (
            depth[*view.project(view.eye + rays).round().astype(int)[:, ::-1].T] - rays @ view.world_from_camera[:3, 2]
        )
        return solid(whole | mask) if np.mean(behind > _HOLLOW) < 0.04 else None

    def likely_pixels(self) -> np.ndarray:
        """Returns a fine grid of the pixels at which something may stand, among what the cameras circle."""
        home = self._home
        pitch = max(home.lens.w, home.lens.h) // _GRID
        shape = home.lens.h // pitch, home.lens.w // pitch
        pixels = np.indices(shape)[::-1].reshape(2, -1).T * pitch + pitch // 2
        rays, towards = unit(home.rays(pixels)), unit(self._focus - home.eye)
        likely = self.raised(pixels) & (np.linalg.norm(np.cross(rays, towards), axis=1) < _AROUND)
        likely = cv2.morphologyEx(likely.reshape(shape).view(np.uint8), cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8))
        return pixels[cv2.erode(likely, np.ones((2, 2), np.uint8)).ravel() > 0]

    def ball(self, mask: np.ndarray) -> Ball | None:
        """Returns roughly where the object is, or None if that is not among what the cameras circle."""
        home, pixels = self._home, _some(mask)
        reach = float(np.linalg.norm(home.eye - self._focus))
        depths, rays = reach * np.geomspace(0.55, 1.6, 90), home.rays(pixels)
        middle = home.rays((pixels.min(axis=0) + pixels.max(axis=0)) / 2)
        spread = np.ptp(pixels, axis=0).max() / 2 / home.lens.fl_x
        cost = np.minimum(np.nan_to_num(self._differences(pixels, home.eye + rays * depths[:, None, None]), nan=60), 60)
        cost = np.sort(cost.mean(axis=2), axis=0)[: len(cost) * 7 // 10].mean(axis=0)
        if self._floor is not None:  # it stands on the table
            heights = home.eye[2] + depths * middle[2] - self._floor
            cost = cost + 100 * ((heights < 0) | (heights > 3 * spread * depths + 0.02))
        depth = depths[cost.argmin()] * (1 + 0.3 * spread)
        centre, radius = home.eye + depth * middle, spread * depth
        if home.depth is not None and self._floor is not None and (raised := self.raised(pixels)).sum() > 20:
            # From above, a tall object looks smaller than it is.
            points = home.eye + rays[raised] * home.depth[*pixels[raised, ::-1].T][:, None]
            low, high = np.percentile(points, [1, 99], axis=0)
            if (height := high[2] - self._floor) > 2 * radius:
                centre, radius = np.append((low + high)[:2] / 2, self._floor + height / 2), 0.6 * height
        return Ball(centre, float(radius)) if np.linalg.norm(centre - self._focus) < _AROUND * reach else None


def is_flat(views: Sequence[View], masks: Sequence[np.ndarray], taken: Sequence[np.ndarray], floor: float) -> bool:
    """Whether the masks all cover one patch of the table, as those of a shadow or a print do."""
    shown = sorted((index for index, mask in enumerate(masks) if mask.any()), key=lambda index: views[index].eye[2])
    points = np.vstack([_on_plane(views[index], _some(masks[index]), floor) for index in shown[: len(shown) // 3 + 1]])
    held, against = np.zeros((2, len(points)))
    for index in shown:
        pixels, lens = views[index].project(points).round(), views[index].lens
        framed = np.all((pixels >= 0) & (pixels < [lens.w, lens.h]), axis=1)
        columns, rows = (pixels * framed[:, None]).astype(int).T
        held += framed & masks[index][rows, columns]
        against += framed & ~(masks[index] | taken[index])[rows, columns]
    return bool(np.mean(held > 2 * against) > _FLAT)


def _on_plane(view: View, pixels: np.ndarray, height: float) -> np.ndarray:
    rays = view.rays(pixels)
    return view.eye + rays * ((height - view.eye[2]) / np.minimum(rays[:, 2:], -0.02))


def _some(mask: np.ndarray) -> np.ndarray:
    pixels = np.argwhere(mask)[:, ::-1]
    return pixels[np.random.default_rng(0).permutation(len(pixels))[:_SAMPLES]]
