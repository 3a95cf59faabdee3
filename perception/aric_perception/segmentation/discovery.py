"""Finds the objects in one view with no prompt: the paper's FastSAM step."""

import cv2
import numpy as np
import torch

from aric_perception.segmentation.masks import bounding_box, inner_points, solid
from aric_perception.segmentation.placing import Placer
from aric_perception.segmentation.sam import Sam, overlaps, stability
from aric_perception.views import View, spread_out

_PROMPTS = 128
_LEAST_QUALITY, _LEAST_STABILITY = 0.6, 0.8
_SMALLEST, _LARGEST = 0.0004, 0.45  # shares of the image
LEAST_RELIEF = 0.25
_SAME = 0.8
_CUT_OFF = 0.2  # of a mask's outline, on the image's edge


def _is_cut_off(mask: np.ndarray) -> bool:
    edge = (
        mask[:2].any(axis=0).sum()
        + mask[-2:].any(axis=0).sum()
        + mask[:, :2].any(axis=1).sum()
        + mask[:, -2:].any(axis=1).sum()
    )
    return bool(edge > _CUT_OFF * 4 * np.sqrt(mask.sum()))


def proposals(sam: Sam, view: View, pixels: np.ndarray, most: int = _PROMPTS) -> list[tuple[np.ndarray, float]]:
    """Clicks on at most so many of (n, 2) pixels. Returns the different masks that SAM is sure of, with how sure."""
    if not len(pixels):
        return []
    size = np.array([view.lens.w, view.lens.h])
    prompts = pixels[spread_out(pixels, min(most, len(pixels) // 6 + 1))]
    span = np.clip(1.3 * np.ptp(pixels, axis=0).max(), size.max() / 3, size.max())
    cut = sam.cut(view.rgb, (pixels.min(axis=0) + pixels.max(axis=0)) / 2, span)
    logits, quality = (each.flatten(0, 1) for each in sam.guess(cut, prompts[:, None]))
    share = (logits > 0).float().mean(dim=(1, 2)) * span**2 / size.prod()
    good = (
        (quality > _LEAST_QUALITY) & (stability(logits) > _LEAST_STABILITY) & (share > _SMALLEST) & (share < _LARGEST)
    )
    order = good.nonzero()[:, 0][quality[good].argsort(descending=True)]
    if not len(order):
        return []
    shared, kept = overlaps(logits[order] > 0), list[int]()
    same = shared / (shared.diag()[:, None] + shared.diag() - shared).clamp_min(1) > _SAME
    for index in range(len(order)):
        if not same[index, kept].any():
            kept.append(index)
    return [(solid(cut.mask(logits[index])), float(quality[index])) for index in order[torch.tensor(kept)]]


def discover(sam: Sam, view: View, placer: Placer, taken: np.ndarray) -> list[np.ndarray]:
    """Returns masks that may be whole objects, the likeliest first. They may overlap. `taken` is left alone."""
    pixels = placer.likely_pixels()
    pixels = pixels[cv2.dilate(taken.view(np.uint8), np.ones((13, 13), np.uint8))[*pixels[:, ::-1].T] == 0]
    raised = [
        (mask, quality, relief)
        for mask, quality in proposals(sam, view, pixels)
        if mask.any() and not _is_cut_off(mask) and (relief := placer.relief(mask)) > LEAST_RELIEF
    ]

    def promise(index: int) -> float:
        """A whole is larger than its parts. With its shadow or its neighbour it is larger yet, but less sure."""
        mask, quality, relief = raised[index]
        return float(np.log(mask.sum()) + 6 * quality + relief)

    return [raised[index][0] for index in sorted(range(len(raised)), key=promise, reverse=True)]


def grown(sam: Sam, view: View, mask: np.ndarray, placer: Placer) -> np.ndarray:
    """Returns the whole of which a mask is a part, as a handle is of a hammer, or else the mask.

    SAM rates such a whole lower than its parts. But it draws it sharply, as it does not a pair of neighbours.
    """
    if (whole := placer.convex_whole(mask)) is not None:
        return whole
    box = bounding_box(mask)
    cut = sam.cut(view.rgb, box.mean(axis=0), 3 * np.ptp(box, axis=0).max())
    logits, quality = (each.flatten(0, 1) for each in sam.guess(cut, inner_points(mask, 3)[:, None]))
    answers = [solid(cut.mask(each)) for each in logits[(quality > 0.5) & (stability(logits) > _LEAST_STABILITY)]]
    wholes = [each for each in answers if each[mask].mean() > 0.85 and each.sum() > 1.15 * mask.sum()]
    return max([mask, *(each for each in wholes if placer.relief(each & ~mask) > 0.6)], key=np.count_nonzero)


def clicked(sam: Sam, view: View, pixel: np.ndarray) -> np.ndarray:
    """Returns the mask of the whole object under a click."""
    size = np.array([view.lens.w, view.lens.h])
    cut = sam.cut(view.rgb, pixel, 0.75 * size.min())
    (logits,), (quality,) = sam.guess(cut, pixel[None, None])
    masks = [solid(cut.mask(each)) for each in logits]
    scores = [
        np.log(mask.sum() + 1) + 6 * float(own) - 9 * (mask.mean() > 0.5 * _LARGEST)
        for mask, own in zip(masks, quality, strict=True)
    ]
    return masks[int(np.argmax(scores))]
