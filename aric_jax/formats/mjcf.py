"""An asset's `model.xml`, for use in plain MuJoCo."""

from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np
import numpy.typing as npt


class Inertial(NamedTuple):
    mass: float
    centre: np.ndarray
    inertia: np.ndarray


def _numbers(values: npt.ArrayLike, digits: int = 12) -> str:
    return " ".join(f"{value:.{digits}g}" for value in np.ravel(values))


def object_model(
    inertial: Inertial,
    name: str,
    parts: list[np.ndarray],
    parts_origin: np.ndarray,
    friction: float,
    down: np.ndarray,
    height: float,
) -> str:
    """Returns MJCF for a free body that rests on z = 0, its centre of mass `height` above the origin.

    `parts` are convex vertex sets relative to `parts_origin`, because MuJoCo holds vertices in single precision.
    """
    add = ElementTree.SubElement
    root = ElementTree.Element("mujoco", model=name)
    assets = add(root, "asset")
    add(assets, "texture", name="texture", type="2d", file="texture.png")
    add(assets, "material", name="material", texture="texture")
    add(assets, "mesh", name="visual", file="visual.obj", inertia="shell")

    z = -down
    x = np.cross(np.eye(3)[np.argmin(np.abs(z))], z)
    x /= np.linalg.norm(x)
    world_from_asset = np.array([x, np.cross(z, x), z])
    position = np.array([0, 0, height]) - world_from_asset @ inertial.centre
    axes = _numbers(world_from_asset.T[:2])
    body = add(add(root, "worldbody"), "body", name="object", pos=_numbers(position), xyaxes=axes)
    add(body, "freejoint")
    moments = _numbers(inertial.inertia[[0, 1, 2, 0, 0, 1], [0, 1, 2, 1, 2, 2]])
    add(body, "inertial", pos=_numbers(inertial.centre), mass=_numbers(inertial.mass), fullinertia=moments)
    add(body, "geom", type="mesh", mesh="visual", material="material", contype="0", conaffinity="0", group="2")
    contact = {"pos": _numbers(parts_origin), "friction": _numbers(friction), "priority": "1", "group": "3"}
    for index, part in enumerate(parts):
        add(assets, "mesh", name=f"part{index}", vertex=_numbers(part, 6))
        add(body, "geom", contact, type="mesh", mesh=f"part{index}")
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="unicode") + "\n"
