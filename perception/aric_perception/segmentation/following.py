"""Follows one object through all the views.

The masks so far bound a solid. Its outline in the next view is the prompt there, and the test of SAM's answers. So an
object cannot trade places with another, however alike they look, and a lost or swollen mask shows.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import cv2
import numpy as np
import torch

from aric_perception.geometry.hull import shadow
from aric_perception.segmentation.masks import bounding_box, inner_points, overlap, solid
from aric_perception.segmentation.occluders import occluders
from aric_perception.segmentation.placing import Ball, Placer, is_flat
from aric_perception.segmentation.sam import CAREFUL, QUICK, SMALL, CutOut, Sam, blur, stability
from aric_perception.views import View

_NODES = 44
_ROOM = 1.7  # the grid's reach, in radii of the first guess
_CONTEXT = 1.5  # a cut-out's side over the object's
_TRIAL_VIEWS = 6
_BLURRED, _DETAILED = 0.42, 140  # a smaller cut-out has no detail left for a closer look
_SHADES, _HUES = 8, 7
_SHADOWY = 0.08
_DOUBT = 2.0  # logits
_AGREES, _WHOLE = 0.6, 0.9
_MOST_SPILL = 0.15  # of a mask, outside what the other views allow


class Track(NamedTuple):
    masks: list[np.ndarray]
    """Empty where the object was not found."""
    hidden: list[np.ndarray]
    """What was found to stand in front of it."""
    nodes: np.ndarray
    """(n, 3) points that fill it, roughly."""
    spacing: float
    agreement: float


class Search(NamedTuple):
    """What all the objects of a capture are looked for with."""

    sam: Sam
    views: Sequence[View]
    floor: float | None
    taken: list[np.ndarray]
    """The pixels of the objects found so far, which may hide the next."""
    tick: Callable[[], object]


class _Votes:
    """Which views' masks hold each node of a grid, and which are against it."""

    def __init__(self, search: Search, ball: Ball):
        steps = np.linspace(-_ROOM, _ROOM, _NODES) * ball.radius
        nodes = ball.centre + np.stack(np.meshgrid(steps, steps, steps), axis=-1).reshape(-1, 3)
        self.nodes = nodes if search.floor is None else nodes[nodes[:, 2] > search.floor]
        self.spacing = float(steps[1] - steps[0])
        self._views = search.views
        self._taken = search.taken
        self._ball = ball
        self._votes: dict[int, np.ndarray] = {}

    def add(self, index: int, mask: np.ndarray) -> None:
        view = self._views[index]
        columns, rows = view.project(self.nodes).round().astype(int).T
        framed = (columns >= 0) & (columns < view.lens.w) & (rows >= 0) & (rows < view.lens.h)
        held, hidden = (framed & each[rows * framed, columns * framed] for each in (mask, self._taken[index]))
        self._votes[index] = np.array([held, framed & ~held & ~hidden])

    def drop(self, index: int) -> None:
        self._votes.pop(index, None)

    def solid(self, without: int | None = None, doubt: float = 0.17) -> np.ndarray:
        """Returns the nodes that many views hold, and few are against. It takes many views to outvote one."""
        votes = [vote for index, vote in self._votes.items() if index != without]
        held, against = np.array(votes).sum(axis=0)
        inside = (against <= int(doubt * len(votes))) & (held > 0.4 * len(votes))
        if len(votes) < 4:  # so few views say little of its depth
            reach = (1 + 0.15 * len(votes)) * self._ball.radius
            inside &= np.linalg.norm(self.nodes - self._ball.centre, axis=1) < reach
        return self.nodes[inside]

    def overflows(self) -> bool:
        return bool(
            np.abs(self.solid() - self._ball.centre).max(initial=0) > _ROOM * self._ball.radius - self.spacing / 2
        )


def _palette(rgb: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Returns the share of a mask's pixels in each box of colours, and of hues, which an unlit side keeps."""
    pixels = rgb[::2, ::2][mask[::2, ::2]].astype(int)
    hues = (pixels[:, :2] + 2) * _HUES // (pixels.sum(axis=1, keepdims=True) + 7)
    by_colour = np.bincount(pixels * _SHADES // 256 @ _SHADES ** np.arange(3), minlength=_SHADES**3)
    by_hue = np.bincount(hues @ [1, _HUES], minlength=_HUES**2)
    return np.concatenate([0.3 * by_colour, 0.7 * by_hue]) / max(len(pixels), 1)


def _answer(
    sam: Sam, cut: CutOut, rgb: np.ndarray, expected: np.ndarray, shade: np.ndarray, palette: np.ndarray, sure: bool
) -> torch.Tensor:
    """Returns the answer that is most like what is expected. Unless `sure`, that is only the most that it could be."""
    box, points = bounding_box(expected)[None], inner_points(expected, 3)
    guesses = [sam.guess(cut, None, box), sam.guess(cut, points[None] if sure else points[:2, None])]
    guesses += [sam.guess(cut, points[None], box)] if sure else []
    logits, quality = (torch.cat([field.flatten(0, 1) for field in fields]) for fields in zip(*guesses, strict=True))

    def merit(index: int) -> float:
        mask = cut.mask(logits[index])
        spill = np.count_nonzero(mask & ~expected) / (np.count_nonzero(mask) or 1)
        shaded = np.count_nonzero(mask & shade) / (np.count_nonzero(mask) or 1)
        likeness, own = np.sqrt(_palette(rgb, mask) * palette).sum(), float(quality[index] + stability(logits[index]))
        return (1.3 if sure else 0.9) * overlap(mask, expected) + 0.4 * own + likeness - 0.5 * spill - 3 * shaded

    return logits[max(range(len(logits)), key=merit)]


def _nearest_first(views: Sequence[View], home: int, centre: np.ndarray) -> list[int]:
    """Orders the views so that each is near one before it, but far enough from all of them to add something."""
    directions = np.array([view.eye - centre for view in views])
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    angles, order = np.arccos(np.clip(directions @ directions.T, -1, 1)), [home]
    while len(order) < len(views):
        cost = np.abs(angles[order].min(axis=0) - (0.35 if len(order) < 3 else 0.55))
        cost[order] = np.inf
        order.append(int(cost.argmin()))
    return order


def follow(search: Search, home: int, mask: np.ndarray, ball: Ball) -> Track | None:
    """Starts from a mask in view `home`. Returns None if no solid that stands still explains what SAM finds."""
    sam, views = search.sam, search.views
    votes, masks = _Votes(search, ball), [np.zeros(view.rgb.shape[:2], bool) for view in views]
    cuts: dict[int, CutOut] = {}
    placers: dict[int, Placer] = {}
    shades: dict[int, np.ndarray] = {}
    doubts: dict[int, np.ndarray] = {}  # wide regions of which SAM is unsure, which must not carve the object
    votes.add(home, mask)
    masks[home], misses, palettes = mask, 0, {home: _palette(views[home].rgb, mask)}

    # A dark, plain object of the table's own hue cannot be told from a shadow.
    minds_shade = Placer(views, home, search.floor, search.taken).shade(mask)[mask].mean() < _SHADOWY

    def look(index: int, sure: bool) -> float:
        expected = (
            shadow(views[index], votes.solid(without=index), votes.spacing) if index != home or len(cuts) > 1 else mask
        )
        if index not in shades:
            placers[index] = Placer(views, index, search.floor, search.taken)
            shades[index] = placers[index].shade(expected) & minds_shade
        if (expected := expected & ~search.taken[index] & ~shades[index]).sum() < 30:
            return np.nan
        box = bounding_box(expected)
        span = _CONTEXT * max(np.ptp(box, axis=0).max(), 48)
        cut = cuts.get(index)
        if cut is None or np.any(box[0] < cut.corner) or np.any(box[1] > cut.corner + cut.step * cut.side):
            cut = cuts[index] = sam.cut(views[index].rgb, box.mean(axis=0), span, QUICK if span > _DETAILED else SMALL)
        known = np.mean([palettes[each] for each in palettes if each != index or each == home], axis=0)
        logits = _answer(sam, cut, views[index].rgb, expected, shades[index], known, sure)
        if sure and len(cuts) > 1 and span > _DETAILED and blur(logits) > _BLURRED:
            cut = sam.cut(views[index].rgb, box.mean(axis=0), 1.2 * span, CAREFUL)
            logits = _answer(sam, cut, views[index].rgb, expected, shades[index], known, sure)
            logits = sam.refined(cut, inner_points(expected, 3), logits)
        masks[index] = solid(cut.mask(logits))
        # SAM may draw one printed face of a box.
        if (whole := placers[index].convex_whole(masks[index])) is not None and overlap(whole, expected) > overlap(
            masks[index], expected
        ):
            logits = _answer(sam, cut, views[index].rgb, whole, shades[index], known, True)
            masks[index] = solid(cut.mask(logits))
            masks[index] = masks[index] if overlap(masks[index], whole) > _WHOLE else masks[index] | whole
        unsure = (cut.mask(logits + _DOUBT) & ~cut.mask(logits - _DOUBT)).view(np.uint8)
        doubts[index] = cv2.morphologyEx(unsure, cv2.MORPH_OPEN, np.ones((int(span / 60) + 4,) * 2, np.uint8)) > 0
        return overlap(masks[index], expected)

    order = _nearest_first(views, home, ball.centre)
    for count, index in enumerate(order, start=1):
        if (match := look(index, sure=index == home)) > (0.2 if count < 4 else 0.4):
            votes.add(index, masks[index])
            palettes[index] = _palette(views[index].rgb, masks[index])
        else:
            masks[index], misses = np.zeros_like(mask), misses + (not np.isnan(match))
        if count == _TRIAL_VIEWS:  # by now it is known better where the object is
            if misses > _TRIAL_VIEWS // 2 or len(nodes := votes.solid()) < 20:
                return None
            middle = (nodes.min(axis=0) + nodes.max(axis=0)) / 2
            votes = _Votes(search, Ball(middle, 0.5 * np.ptp(nodes, axis=0).max() + 3 * votes.spacing))
            for earlier in palettes:
                votes.add(earlier, masks[earlier])
        if misses > max(_TRIAL_VIEWS, 0.4 * count):
            return None
        search.tick()

    if search.floor is not None and views[home].depth is None and is_flat(views, masks, search.taken, search.floor):
        return None

    agreements = []
    for index in order:
        agreements.append(look(index, sure=True))
        allowed = shadow(views[index], votes.solid(without=index, doubt=0.25), 2 * votes.spacing)
        if (
            not agreements[-1] > _AGREES / 2
            or np.count_nonzero(masks[index] & ~allowed) > _MOST_SPILL * masks[index].sum()
        ):
            masks[index] = np.zeros_like(masks[index])
            votes.drop(index)
        else:
            votes.add(index, masks[index])
        if sum(each.any() for each in masks) < 4:
            return None
    agreement = float(np.nanmedian(agreements))
    if not agreement > _AGREES or votes.overflows():
        return None
    nodes, hidden = votes.solid(), [np.zeros_like(each) for each in masks]
    foot = np.append(nodes[:, :2].mean(axis=0), nodes[:, 2].min() if search.floor is None else search.floor)
    for index, cut in cuts.items():
        if masks[index].any():
            expected = shadow(views[index], nodes, votes.spacing) & ~search.taken[index] & ~shades[index]
            hidden[index] = occluders(sam, cut, views[index], masks[index], expected, foot, shades[index])
            hidden[index] |= doubts[index] & ~masks[index] & ~shades[index]
    return Track(masks, hidden, nodes, votes.spacing, agreement)


def look_again(search: Search, track: Track, others: Sequence[Track]) -> Track:
    """Mends the views in which an object was lost, or taken for another, behind one that was found after it."""
    masks, centre = list(track.masks), track.nodes.mean(axis=0)
    palette = np.mean([_palette(view.rgb, mask) for view, mask in zip(search.views, masks, strict=True)], axis=0)
    for index, view in enumerate(search.views):
        reach, nothing = np.linalg.norm(centre - view.eye), np.zeros_like(masks[index])
        nearer = (each.masks[index] for each in others if np.linalg.norm(each.nodes.mean(axis=0) - view.eye) < reach)
        in_front = np.any([nothing, *nearer], axis=0)
        if masks[index].any() and in_front[masks[index]].mean() < _MOST_SPILL:
            continue
        masks[index], expected = nothing, shadow(view, track.nodes, track.spacing) & ~in_front
        if expected.sum() > 60:
            box = bounding_box(expected)
            cut = search.sam.cut(view.rgb, box.mean(axis=0), _CONTEXT * max(np.ptp(box, axis=0).max(), 80))
            mask = solid(cut.mask(_answer(search.sam, cut, view.rgb, expected, nothing, palette, True))) & ~in_front
            masks[index] = mask if overlap(mask, expected) > _AGREES else nothing
    return track._replace(masks=masks)
