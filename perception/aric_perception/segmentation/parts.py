"""Joins the parts of one object, such as a hammer's head and handle, and leaves neighbours that only touch apart."""

import itertools
from collections.abc import Sequence

import numpy as np
from scipy import spatial

from aric_perception.segmentation.following import Search, Track
from aric_perception.segmentation.masks import bounding_box, inner_points, overlap
from aric_perception.segmentation.sam import stability
from aric_perception.views import spread_out

_VIEWS = 6
_CONTEXT = 1.6
_SAME, _LEAST_QUALITY = 0.8, 0.5
_LEAST_SHARE = 0.2


def _touch(a: Track, b: Track) -> bool:
    return bool(np.min(spatial.KDTree(a.nodes).query(b.nodes)[0]) < 1.5 * max(a.spacing, b.spacing))


def _oneness(search: Search, a: Track, b: Track) -> float:
    """Returns how often a click on either is answered with both."""
    shown = [index for index in range(len(search.views)) if a.masks[index].any() and b.masks[index].any()]
    if not shown:
        return 0.0
    answers = []
    for index in np.array(shown)[spread_out(np.array([search.views[index].eye for index in shown]), _VIEWS)]:
        parts = a.masks[index], b.masks[index]
        box = bounding_box(both := parts[0] | parts[1])
        cut = search.sam.cut(search.views[index].rgb, box.mean(axis=0), _CONTEXT * np.ptp(box, axis=0).max())
        guesses = search.sam.guess(cut, np.array([inner_points(part, 1) for part in parts]))
        for logits, qualities, other in zip(*guesses, parts[::-1], strict=True):
            masks = [cut.mask(each) for each in logits[(qualities > _LEAST_QUALITY) & (stability(logits) > _SAME)]]
            answers.append(any(overlap(mask, both) > _SAME and mask[other].mean() > _SAME for mask in masks))
    return float(np.mean(answers))


def _joined(a: Track, b: Track) -> Track:
    masks = [first | second for first, second in zip(a.masks, b.masks, strict=True)]
    hidden = [(first | second) & ~mask for first, second, mask in zip(a.hidden, b.hidden, masks, strict=True)]
    # Where one part was lost, the other alone would carve it away.
    masks = [mask & first.any() & second.any() for mask, first, second in zip(masks, a.masks, b.masks, strict=True)]
    return Track(masks, hidden, np.vstack([a.nodes, b.nodes]), max(a.spacing, b.spacing), min(a.agreement, b.agreement))


def wholes(search: Search, tracks: Sequence[Track]) -> list[Track]:
    merged, owner = dict(enumerate(tracks)), list(range(len(tracks)))
    for first, second in itertools.combinations(range(len(tracks)), 2):
        kept, gone = sorted((owner[first], owner[second]))
        touching = kept != gone and _touch(tracks[first], tracks[second])
        if touching and _oneness(search, merged[kept], merged[gone]) > _LEAST_SHARE:
            merged[kept] = _joined(merged[kept], merged.pop(gone))
            owner = [kept if each == gone else each for each in owner]
    return list(merged.values())
