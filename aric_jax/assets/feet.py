"""Spheres that stand in for an object's convex hull against the table.

A plane touches only the hull. MuJoCo's plane-mesh collider returns one hull triangle at a time, on which a scanned
base rocks for ever; spheres give steady contacts at every corner, and let round objects roll.
"""

import numpy as np

MOST_FEET = 48

_TOLERANCE = 0.0004
_DIRECTIONS = 4000
_RADII = 0.001 * 1.35 ** np.arange(20)


def sphere_directions(count: int) -> np.ndarray:
    """Returns unit vectors on a Fibonacci lattice."""
    z = 1 - (2 * np.arange(count) + 1) / count
    longitude = np.arange(count) * np.pi * (3 - np.sqrt(5))
    return np.column_stack([np.sqrt(1 - z**2) * np.cos(longitude), np.sqrt(1 - z**2) * np.sin(longitude), z])


def fit_feet(hull: np.ndarray, downs: np.ndarray) -> np.ndarray:
    """Returns (feet, 4) centres and radii, whose lowest point matches the hull's whichever way is down.

    Args:
        hull: (vertices, 3) of the convex hull.
        downs: (poses, 3) the directions in which the object rests. The fit is closest around them.
    """
    nearby = (downs[:, None] + 0.06 * sphere_directions(40)).reshape(-1, 3)
    directions = np.concatenate([nearby / np.linalg.norm(nearby, axis=1, keepdims=True), sphere_directions(_DIRECTIONS)])
    weight = np.where(np.arange(len(directions)) < len(nearby), 6.0, 1.0)
    reach = directions @ hull.T
    wanted, touching = reach.max(axis=1), hull[reach.argmax(axis=1)]
    reached = np.full(len(directions), -1.0)
    feet: list[list[float]] = []
    while len(feet) < MOST_FEET and (weight * (wanted - reached)).max() > 3 * _TOLERANCE:
        worst = np.argmax(weight * (wanted - reached))
        centres = touching[worst] - _RADII[:, None] * directions[worst]
        reaches = centres @ directions.T + _RADII[:, None]
        shortfall = (weight * np.maximum(wanted - np.maximum(reached, reaches), 0) ** 2).sum(axis=1)
        bulges = (weight * (reaches - wanted)).max(axis=1) > 1.5 * _TOLERANCE
        best = np.argmin(np.where(bulges, np.inf, shortfall))
        feet.append([*centres[best], _RADII[best]])
        reached = np.maximum(reached, reaches[best])
    return np.array(feet)
