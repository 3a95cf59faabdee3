"""Every object's silhouette in every view: found by SAM 2, from clicks, or from the user's own masks."""

import logging
from collections.abc import Callable, Sequence
from typing import NamedTuple

import cv2
import numpy as np
from tqdm import tqdm

from aric_jax.formats.capture import FEWEST_VIEWS
from aric_jax.formats.errors import InputError
from aric_perception.geometry.crops import Silhouette
from aric_perception.geometry.hull import shadow
from aric_perception.segmentation.discovery import LEAST_RELIEF, clicked, discover, grown
from aric_perception.segmentation.following import Search, Track, follow, look_again
from aric_perception.segmentation.parts import wholes
from aric_perception.segmentation.placing import Placer
from aric_perception.segmentation.sam import Sam
from aric_perception.views import View

MOST_OBJECTS = 32
CLUTTER = 255
"""The label of what hides an object, but is not reconstructed."""

_MOST_FAILURES = 16
_EXPLAINED = 0.35

_log = logging.getLogger(__name__)


class Click(NamedTuple):
    view: int
    pixel: np.ndarray


def _explained(view: View, mask: np.ndarray, tracks: Sequence[Track]) -> bool:
    covered = np.any([shadow(view, track.nodes, 1.5 * track.spacing) for track in tracks], axis=0) if tracks else False
    return bool(np.count_nonzero(mask & covered) > _EXPLAINED * mask.sum())


def _is_known(track: Track, tracks: Sequence[Track]) -> bool:
    """A mask may have grown into an object that was found before."""
    shared = [sum(np.count_nonzero(a & b) for a, b in zip(track.masks, other.masks, strict=True)) for other in tracks]
    return bool(sum(shared) > 0.5 * sum(map(np.count_nonzero, track.masks)))


def find_objects(
    sam: Sam,
    views: Sequence[View],
    floor: float | None,
    clicks: Sequence[Click] = (),
    known: Sequence[Track] = (),
    wanted: Callable[[np.ndarray], bool] = lambda centre: True,
) -> list[np.ndarray]:
    """Returns a label image for each view, in which 0 is the background. Objects are numbered in the order found.

    The `known` ones come first, and are not looked for. Nor is one whose centre is not `wanted`.
    """
    tracks: list[Track] = []
    with tqdm(desc="Segmenting", unit=" views", leave=False, disable=None) as progress:
        search = Search(sam, views, floor, [np.zeros(view.rgb.shape[:2], bool) for view in views], progress.update)

        def keep(track: Track) -> None:
            tracks.append(track)
            for taken, mask in zip(search.taken, track.masks, strict=True):
                taken |= mask

        for each in known:
            keep(each)
        for click in clicks:
            mask = clicked(sam, views[click.view], click.pixel)
            ball = Placer(views, click.view, floor, search.taken).ball(mask) if mask.any() else None
            if not (track := ball and follow(search, click.view, mask, ball)):
                raise InputError(f"the other views do not show a standing object at the click {click.pixel.tolist()}.")
            if not _is_known(track, tracks):
                keep(track)
        # The steepest view shows what hides behind something in the first.
        homes = [] if clicks else [0, int(np.argmin([view.world_from_camera[2, 2] for view in views]))]
        failures = 0
        for home in dict.fromkeys(homes):
            placer = Placer(views, home, floor, search.taken)
            for mask in discover(sam, views[home], placer, search.taken[home]):
                if len(tracks) == MOST_OBJECTS or failures == _MOST_FAILURES:
                    _log.warning("The search for objects was cut short. Click on those that you want: --clicks.")
                    return _labels(views, tracks)
                if _explained(views[home], mask, tracks) or placer.relief(mask) < LEAST_RELIEF:
                    continue
                whole = grown(sam, views[home], mask, placer) & ~search.taken[home]
                if not whole.any() or not (ball := placer.ball(whole)) or not wanted(ball.centre):
                    continue
                if (track := follow(search, home, whole, ball)) and not _is_known(track, tracks):
                    keep(track)
                else:
                    failures += 1
        found = [look_again(search, each, tracks) for each in tracks[len(known) :]]
        return _labels(views, [*known, *(found if clicks else wholes(search, found))])


def _labels(views: Sequence[View], tracks: Sequence[Track]) -> list[np.ndarray]:
    """Where two masks overlap, the nearer object has the pixel."""
    labels = [np.zeros(view.rgb.shape[:2], np.uint8) for view in views]
    for index, (view, image) in enumerate(zip(views, labels, strict=True)):
        distances = [np.linalg.norm(track.nodes.mean(axis=0) - view.eye) for track in tracks]
        for track in tracks:
            image[track.hidden[index]] = CLUTTER
        for number in np.argsort(distances)[::-1]:
            if (mask := (track := tracks[number]).masks[index]).any():
                image[mask] = number + 1
            else:  # it was lost here, but still hides what is behind it
                image[shadow(view, track.nodes, track.spacing)] = CLUTTER
    return labels


def silhouettes(labels: Sequence[np.ndarray], number: int) -> list[Silhouette]:
    """Another object may hide this one, so its pixels say nothing."""
    found = []
    for image in labels:
        mask = image == number
        others = cv2.dilate(((image > 0) & ~mask).view(np.uint8), np.ones((5, 5), np.uint8)) > 0
        found.append(Silhouette(mask, others & ~mask))
    return found


def numbers(labels: Sequence[np.ndarray]) -> list[int]:
    """Returns the objects that enough views show."""
    views = np.sum([np.bincount(image.ravel(), minlength=256) > 0 for image in labels], axis=0)
    return [number for number in range(1, CLUTTER) if views[number] >= FEWEST_VIEWS // 2 + 1]
