"""The built-in objects' shapes: everyday things, each a union of convex pieces. Lengths are in millimetres."""

import itertools
from collections.abc import Callable, Sequence

import numpy as np
import numpy.typing as npt

from aric_jax.assets.feet import sphere_directions

Pieces = list[np.ndarray]
"""Point sets, each standing for its convex hull."""


def box(size: npt.ArrayLike, centre: npt.ArrayLike = 0, bevel: float = 1.5) -> Pieces:
    corners = np.array(list(itertools.product((-1, 1), repeat=3)))
    return [np.concatenate([corners * (np.divide(size, 2) - bevel * (1 - axis)) for axis in np.eye(3)]) + centre]


def _circle(sides: int) -> np.ndarray:
    angles = 2 * np.pi * np.arange(sides) / sides
    return np.column_stack([np.cos(angles), np.sin(angles), np.zeros(sides)])


def lathe(profile: Sequence[tuple[float, float]], sides: int = 24, squash: float = 1.0) -> Pieces:
    """Turns a convex (radius, height) profile about z."""
    return [np.concatenate([_circle(sides) * [radius, radius * squash, 0] + [0, 0, z] for radius, z in profile])]


def wall(bottom: tuple[float, float], top: tuple[float, float], thickness: float, staves: int = 12) -> Pieces:
    """A tube between two (outer radius, height) rims, open at both ends."""
    circle = _circle(2 * staves)
    rims = [(radius - inset, z) for radius, z in (bottom, top) for inset in (0, thickness)]
    arcs = [circle[np.arange(2 * stave, 2 * stave + 3) % len(circle)] for stave in range(staves)]
    return [np.concatenate([arc * radius + [0, 0, z] for radius, z in rims]) for arc in arcs]


def ellipsoid(radii: npt.ArrayLike, centre: npt.ArrayLike = 0) -> Pieces:
    return [sphere_directions(500) * radii + centre]


def tube(*knots: tuple[float, float, float, float]) -> Pieces:
    """Rounded segments through (x, y, z, radius) knots."""
    balls = [sphere_directions(60) * knot[3] + knot[:3] for knot in knots]
    return [np.concatenate(pair) for pair in itertools.pairwise(balls)]


def prism(outline: npt.ArrayLike, height: float) -> Pieces:
    return [np.concatenate([np.insert(np.asarray(outline, float), 2, z, axis=1) for z in (0, height)])]


def _banana() -> Pieces:
    arc = zip(np.linspace(-0.85, 0.85, 6), (8, 16, 18, 18, 16, 9), strict=True)
    return tube(*((105 * np.sin(angle), 105 * np.cos(angle) - 90, 0, radius) for angle, radius in arc))


def _mug() -> Pieces:
    handle = tube((38, 0, 68, 5), (62, 0, 62, 5), (62, 0, 30, 5), (37, 0, 20, 5))
    return lathe([(38, 0), (38, 6)]) + wall((38, 6), (41, 82), 5) + handle


def _carton() -> Pieces:
    gable = np.vstack([*box([64, 64, 4], [0, 0, 120]), [32, 0, 150], [-32, 0, 150]])
    return [*box([64, 64, 120], [0, 0, 60]), gable]


def _dumbbell() -> Pieces:
    return tube((0, 0, 20, 11), (0, 0, 120, 11)) + lathe([(28, 0), (28, 30)], 6) + lathe([(28, 110), (28, 140)], 6)


def _shoe() -> Pieces:
    sole = box([160, 58, 20], [0, 0, 10], 6)
    return sole + ellipsoid([58, 27, 22], [20, 0, 24]) + box([56, 50, 48], [-50, 0, 40], 10)


SHAPES: dict[str, tuple[float, Callable[[], Pieces]]] = {
    "apple": (0.16, lambda: lathe([(14, 0), (29, 9), (37, 26), (38, 42), (31, 59), (15, 67)], 20)),
    "ball": (0.06, lambda: ellipsoid([32, 32, 32])),
    "banana": (0.12, _banana),
    "bottle": (0.35, lambda: lathe([(42, 0), (46, 20), (44, 115), (16, 150)], 24, 0.6) + lathe([(13, 148), (12, 180)])),
    "bowl": (0.15, lambda: lathe([(38, 0), (43, 5)]) + wall((43, 5), (66, 28), 7) + wall((66, 28), (75, 54), 6)),
    "brick": (0.03, lambda: box([76, 52, 50])),
    "can": (0.35, lambda: lathe([(33, 0), (33, 102)], 32)),
    "carton": (0.45, _carton),
    "cereal_box": (0.4, lambda: box([130, 52, 190])),
    "cone": (0.07, lambda: box([80, 80, 14], [0, 0, 7]) + lathe([(32, 13), (8, 110)])),
    "cross": (0.11, lambda: box([120, 32, 28]) + box([32, 120, 28])),
    "cube": (0.09, lambda: box([57, 57, 57])),
    "cup": (0.03, lambda: lathe([(26, 0), (26.5, 5)]) + wall((26.5, 5), (38, 88), 4)),
    "dumbbell": (0.5, _dumbbell),
    "hammer": (0.45, lambda: tube((-90, 0, 0, 12), (80, 0, 0, 10)) + box([28, 96, 26], [84, 0, 0], 4)),
    "hex_nut": (0.2, lambda: lathe([(36, 0), (40, 4), (40, 26), (36, 30)], 6)),
    "l_block": (0.13, lambda: box([120, 36, 34], [0, 0, 0]) + box([36, 60, 34], [42, 46, 0])),
    "lemon": (0.08, lambda: ellipsoid([38, 28, 27]) + tube((-38, 0, 0, 6), (38, 0, 0, 6))),
    "mug": (0.25, _mug),
    "pan": (0.3, lambda: lathe([(48, 0), (49, 5)]) + wall((49, 5), (56, 34), 4) + box([80, 18, 12], [92, 0, 27], 3)),
    "pear": (0.15, lambda: ellipsoid([33, 32, 31]) + tube((0, 0, 15, 25), (3, 0, 52, 14))),
    "shoe": (0.2, _shoe),
    "sponge": (0.012, lambda: box([110, 70, 24], bevel=4)),
    "t_block": (0.14, lambda: box([120, 32, 30]) + box([32, 90, 30], [0, -59, 0])),
    "tape": (0.1, lambda: wall((48, 0), (48, 40), 14)),
    "tin": (0.18, lambda: lathe([(42, 0), (42, 34)], 32)),
    "wedge": (0.1, lambda: prism([(-55, -32), (55, -32), (-25, 48)], 40)),
}  # fmt: skip
"""Each object's mass in kilograms, and its pieces."""

PROPS: dict[str, tuple[float, Callable[[], Pieces]]] = {
    "block": (0.01, lambda: box([25, 25, 25], bevel=0)),
    "brush": (0.08, lambda: box([34, 110, 34], bevel=3) + box([22, 70, 26], [0, 0, 28], 6)),
    "button": (0.4, lambda: box([80, 80, 36], [0, 0, 18], 3) + lathe([(20, 36), (20, 52), (18, 54)])),
    "coaster": (0.04, lambda: lathe([(50, 0), (50, 4)], 32)),
    "holder": (0.15, lambda: lathe([(34, 0), (34, 8)]) + wall((20, 8), (20, 64), 6)),
    "pen": (0.016, lambda: lathe([(9, 0), (9, 105), (7, 121)], 20)),
    "stick": (0.045, lambda: box([18, 200, 18])),
}
"""What particular tasks use, beside the library."""
