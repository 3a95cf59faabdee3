"""The user's own masks."""

from collections.abc import Sequence

import cv2
import numpy as np

from aric_jax.formats.errors import InputError
from aric_perception.devices import array, tensor
from aric_perception.geometry import hull
from aric_perception.geometry.crops import Crops, Silhouette
from aric_perception.views import View

_MOST_COVER = 0.7


def given_labels(views: Sequence[View], floor: float | None) -> list[np.ndarray]:
    """Returns the views' label images. A black and white mask of several separate objects is split into them."""
    labels = [np.zeros(view.rgb.shape[:2], np.uint8) if view.labels is None else view.labels for view in views]
    if np.median([np.mean(image > 0) for image in labels]) > _MOST_COVER:
        raise InputError(
            "the masks cover most of each photograph. They must be white on the objects; or pass --ignore_masks."
        )
    shown = [index for index, image in enumerate(labels) if image.any()]
    if max(image.max() for image in labels) != 1 or len(shown) < 4:
        return labels
    some, masks = [views[index] for index in shown], [labels[index] > 0 for index in shown]
    low, high = hull.rough_box(some, masks)
    crops = Crops.cut(some, [Silhouette(mask, np.zeros_like(mask)) for mask in masks], hull.box_corners(low, high))
    coarse = hull.coarse_hull(crops, low, high, hull.Doubt(len(shown) // 12, 0), floor)
    swollen = coarse.with_values(coarse.values - 0.4 * coarse.spacing)
    pieces = [array(coarse.nodes(tensor(piece) > 0)) for piece in swollen.pieces()]
    return (
        labels
        if len(pieces) < 2
        else [_shared_out(view, image > 0, pieces, coarse.spacing) for view, image in zip(views, labels, strict=True)]
    )


def _shared_out(view: View, mask: np.ndarray, pieces: list[np.ndarray], spacing: float) -> np.ndarray:
    """Gives each pixel to the nearest piece in the image and, among those that cover it, the nearest to the camera."""
    away = [
        cv2.distanceTransform((~hull.shadow(view, piece, spacing)).view(np.uint8), cv2.DIST_L2, 3).clip(max=1e4)
        + 0.01 * np.linalg.norm(piece.mean(axis=0) - view.eye)
        for piece in pieces
    ]
    return (mask * (1 + np.argmin(away, axis=0))).astype(np.uint8)
