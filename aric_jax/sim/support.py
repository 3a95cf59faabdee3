"""Where a flat base bears on the table.

Rigid contacts carry an object at its corners, where friction resists turning most. A real base spreads its weight.
Four pads, which stand just proud of the base, carry it with the same second moments as an even pressure would.
"""

from typing import Any

import numpy as np

PAD_RADIUS = 0.001
PAD_LIFT = 0.0015
"""How far the pads hold an object up, so that its corners touch only when it tips."""

_SIGNS = np.array([[1, 1], [1, -1], [-1, 1], [-1, -1]], np.float32)
_FLATNESS = 0.0003
_LEAST_POINTS = 60  # of an asset's 2048
_STEEPEST = 0.45


def base_axes(points: np.ndarray, down: np.ndarray) -> tuple[np.ndarray, bool]:
    """Returns a base, and whether it is flat and wide enough to stand on pads unless a fit says so.

    A base is (3, 3): the middle of its pads, and its two principal axes, each one standard deviation long.

    Args:
        points: (n, 3) spread over the surface, around the centre of mass.
        down: the direction in which the object rests.
    """
    depth = points @ down
    count = np.count_nonzero(depth > depth.max() - _FLATNESS)
    across = np.linalg.svd(down[None])[2][1:]
    patch = points[np.argsort(-depth)[: max(count, _LEAST_POINTS)]] @ across.T
    variances, axes = np.linalg.eigh(patch.T @ patch / len(patch))
    base = np.vstack([down * (depth.max() + PAD_LIFT - PAD_RADIUS), (axes * np.sqrt(variances)).T @ across])
    # A tall object would rock between its pads and its corners.
    return base, bool(count >= _LEAST_POINTS and depth.max() ** 2 < variances[0])


def pads(base: Any, support: Any, friction_centre: Any) -> tuple[Any, Any]:
    """Returns the pads' (..., 4, 3) centres, and (..., 4) factors on their friction. Takes NumPy or JAX arrays.

    Args:
        base: (..., 3, 3), or zeros for no pads.
        support: (...) scales their spread; 1 is an even pressure.
        friction_centre: (..., 3) from the centre of mass. The pads on that side grip more.
    """
    axes = base[..., 1:, :] * support[..., None, None]
    slopes = (axes * friction_centre[..., None, :]).sum(axis=-1) / ((axes**2).sum(axis=-1) + 1e-12)
    centres = base[..., None, 0, :] + (_SIGNS[..., None] * axes[..., None, :, :]).sum(axis=-2)
    return centres, 1 + (_SIGNS * slopes.clip(-_STEEPEST, _STEEPEST)[..., None, :]).sum(axis=-1)
