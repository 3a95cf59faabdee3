"""Spheres that stand in for an object's convex hull against the table.

A plane touches only the hull. MuJoCo's plane-mesh collider returns one hull triangle at a time, on which a scanned
base rocks for ever; spheres give steady contacts at every corner, and let round objects roll.
"""

import numpy as np

MOST_FEET = 40

_SHORTFALL = 0.0015  # how far inside the hull the spheres may end
_BULGE, _RESTING_BULGE = 0.0006, 0.0001  # and how far outside
_COPLANAR = 2e-5
_MOST_POSES = 6
_DIRECTIONS = 4000
_SMALLEST = 0.001


def sphere_directions(count: int) -> np.ndarray:
    """Returns unit vectors on a Fibonacci lattice."""
    z = 1 - (2 * np.arange(count) + 1) / count
    longitude = np.arange(count) * np.pi * (3 - np.sqrt(5))
    return np.column_stack([np.sqrt(1 - z**2) * np.cos(longitude), np.sqrt(1 - z**2) * np.sin(longitude), z])


def fit_feet(hull: np.ndarray, downs: np.ndarray) -> np.ndarray:
    """Returns (feet, 4) centres and radii, whose lowest point matches the hull's whichever way is down.

    Args:
        hull: (vertices, 3) of the convex hull.
        downs: (poses, 3) the directions in which the object rests. Its true points of support there become feet.
    """
    downs = downs[:_MOST_POSES]
    nearby = (downs[:, None] + 0.06 * sphere_directions(40)).reshape(-1, 3)
    directions = np.concatenate(
        [nearby / np.linalg.norm(nearby, axis=1, keepdims=True), sphere_directions(_DIRECTIONS)]
    )
    allowed = np.where(np.arange(len(directions)) < len(nearby), _RESTING_BULGE, _BULGE)
    reach = directions @ hull.T
    wanted, touching = reach.max(axis=1), hull[reach.argmax(axis=1)]
    reached = np.full(len(directions), -1.0)
    feet: list[list[float]] = []

    def add(corner: np.ndarray, outward: np.ndarray) -> None:
        """Adds the sphere that is tangent at a corner and helps most."""
        largest = np.min((wanted + allowed - directions @ corner) / (1 + 1e-9 - directions @ outward))
        radii = np.geomspace(_SMALLEST, np.clip(largest, _SMALLEST, 1), 10)
        centres = corner - radii[:, None] * outward
        reaches = centres @ directions.T + radii[:, None]
        best = np.argmin((np.maximum(wanted - np.maximum(reached, reaches), 0) ** 2).sum(axis=1))
        feet.append([*centres[best], radii[best]])
        np.maximum(reached, reaches[best], out=reached)

    for down in downs:
        for corner in _support(hull, down):
            add(corner, down)
    while len(feet) < MOST_FEET and (wanted - reached).max() > _SHORTFALL:
        worst = np.argmax(wanted - reached)
        add(touching[worst], directions[worst])
    return np.array(feet)


def _support(hull: np.ndarray, down: np.ndarray) -> np.ndarray:
    """Returns the corners that an object stands on; of a flat base, four that are far apart."""
    base = hull[hull @ down > (hull @ down).max() - _COPLANAR]
    if len(base) <= 4:
        return base
    chosen = [np.argmax(np.linalg.norm(base - base.mean(axis=0), axis=1))]
    while len(chosen) < 4:
        chosen.append(np.argmax(np.linalg.norm(base[:, None] - base[chosen], axis=2).min(axis=1)))
    return base[chosen]
