"""Finds the objects in one view with no prompt: the paper's FastSAM step."""

import numpy as np
import torch

from aric_perception.segmentation.masks import solid
from aric_perception.segmentation.placing import Placer
from aric_perception.segmentation.sam import Sam, overlaps, stability
from aric_perception.views import View

_GRID = 18
_LEAST_QUALITY, _LEAST_STABILITY = 0.6, 0.8
_SMALLEST, _LARGEST = 0.0006, 0.45  # shares of the image
_LEAST_RELIEF = 0.25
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


def _proposals(sam: Sam, view: View) -> list[tuple[np.ndarray, float]]:
    size = np.array([view.lens.w, view.lens.h])
    cut, pitch = sam.cut(view.rgb, size / 2 - 0.5, size.max()), size.max() / _GRID
    axes = (np.arange((side % pitch + pitch) / 2, side, pitch) for side in size)
    logits, quality = (
        each.flatten(0, 1) for each in sam.guess(cut, np.stack(np.meshgrid(*axes), -1).reshape(-1, 1, 2))
    )
    share = (logits > 0).float().mean(dim=(1, 2)) * size.max() / size.min()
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


def discover(sam: Sam, view: View, placer: Placer) -> list[np.ndarray]:
    """Returns masks that may be whole objects, the likeliest first. They may overlap."""
    raised = [
        (mask, quality, relief)
        for mask, quality in _proposals(sam, view)
        if mask.any() and not _is_cut_off(mask) and (relief := placer.relief(mask)) > _LEAST_RELIEF
    ]

    def promise(index: int) -> float:
        """A whole is larger than its parts. With its shadow or its neighbour it is larger yet, but less sure."""
        mask, quality, relief = raised[index]
        return float(np.log(mask.sum()) + 6 * quality + relief)

    return [raised[index][0] for index in sorted(range(len(raised)), key=promise, reverse=True)]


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
