"""Joins the parts of one object, such as a hammer's head and handle, and leaves neighbours that only touch apart."""

import itertools
from collections.abc import Sequence

import numpy as np
from scipy import spatial

from aric_perception.geometry.hull import shadow
from aric_perception.segmentation.following import Search, Track
from aric_perception.segmentation.masks import bounding_box, inner_points, overlap
from aric_perception.segmentation.sam import stability
from aric_perception.views import View, spread_out

_VIEWS = 6
_CONTEXT = 1.6
_SAME, _LEAST_QUALITY = 0.8, 0.5
_LEAST_SHARE, _MINOR = 0.1, 0.3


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


def _area(track: Track) -> int:
    return int(sum(map(np.count_nonzero, track.masks)))


def _joined(views: Sequence[View], a: Track, b: Track) -> Track:
    """Where a part was lost it may still be, or the other's mask alone would carve it away."""
    masks, hidden = [], []
    for index, view in enumerate(views):
        masks.append(a.masks[index] | b.masks[index])
        lost = [shadow(view, each.nodes, 2 * each.spacing) for each in (a, b) if not each.masks[index].any()]
        hidden.append(np.any([a.hidden[index], b.hidden[index], *lost], axis=0) & ~masks[-1])
    return Track(masks, hidden, np.vstack([a.nodes, b.nodes]), max(a.spacing, b.spacing), min(a.agreement, b.agreement))


def wholes(search: Search, tracks: Sequence[Track]) -> list[Track]:
    merged, owner = dict(enumerate(tracks)), list(range(len(tracks)))
    for first, second in itertools.combinations(range(len(tracks)), 2):
        kept, gone = sorted((owner[first], owner[second]))
        touching = kept != gone and _touch(tracks[first], tracks[second])
        smaller, larger = sorted(_area(merged[each]) for each in (kept, gone))
        # SAM seldom draws a thin shaft or a handle with the rest, and next to never a neighbour.
        if touching and _oneness(search, merged[kept], merged[gone]) > _LEAST_SHARE * (smaller > _MINOR * larger):
            merged[kept] = _joined(search.views, merged[kept], merged.pop(gone))
            owner = [kept if each == gone else each for each in owner]
    return list(merged.values())
