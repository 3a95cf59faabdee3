"""What does the pushing: the closed fingertips, or a tool that they hold. Both are given in the stroke's frame."""

from typing import Any, NamedTuple

import numpy as np

from aric_jax.formats.asset import Asset
from aric_jax.formats.errors import InputError
from aric_jax.formats.schema import Positive, Section, Vector3


class Footprint(NamedTuple):
    """What comes down on the table: all within `radius` of the rectangle from x = -`behind` to 0."""

    behind: float
    half_width: float
    radius: float

    def squared_distance(self, ahead: Any, aside: Any, travel: Any = 0.0) -> Any:
        """From points to the rectangle, as it sweeps `travel` forwards (or, if negative, back)."""
        front, rear = travel * (travel > 0), travel * (travel < 0) - self.behind
        return (ahead - ahead.clip(rear, front)) ** 2 + (abs(aside) - self.half_width).clip(0) ** 2


class Rod(NamedTuple):
    """The fingertips' leading edge: an upright capsule."""

    radius: float
    bottom: float  # above the table
    length: float
    trail: float = 0.0  # how far the fingertips reach behind it

    @property
    def footprint(self) -> Footprint:
        return Footprint(self.trail, 0.0, self.radius)


class Grip(Section):
    """How a tool is held. The fingers grip it from above, over its centre of mass."""

    object: str
    """An asset folder, or the built-in `brush` or `stick`."""
    down: Vector3 = (0.0, 0.0, -1.0)
    """The direction of its mesh that points at the table."""
    forward: Vector3 | None = None
    """The direction of its mesh that leads. By default its longest side lies across the push."""
    max_force: Positive = 30.0
    """Against the push, in newtons. More than this, or than `max_torque`, and the tool is dropped."""
    max_torque: Positive = 0.8
    """About the upright through the grip, in newton metres."""


class Tool(NamedTuple):
    asset: Asset
    grip: Grip
    pose: np.ndarray  # (7,) of its body frame, when its leading face is at x = 0
    bottom: float
    footprint: Footprint


Pusher = Rod | Tool


def hold(asset: Asset, grip: Grip, height: float) -> Tool:
    """Returns a tool whose lowest point is `height` above the table."""
    from scipy.spatial.transform import Rotation  # slow to load

    axes, vertices = asset.collision.asset_from_body[:3, :3], asset.collision.part_vertices
    if not np.any(grip.down) or (grip.forward and np.linalg.norm(np.cross(grip.down, grip.forward)) < 1e-6):
        raise InputError("task.tool: `down` and `forward` must be two different directions.")
    up = -np.array(grip.down) @ axes / np.linalg.norm(grip.down)
    if grip.forward:
        forward = np.array(grip.forward) @ axes
    else:
        angles = np.radians(np.arange(180))
        choices = np.column_stack([np.cos(angles), np.sin(angles)]) @ np.linalg.svd(up[None])[2][1:]
        forward = choices[np.argmin(np.ptp(vertices @ choices.T, axis=0))]
    left = np.cross(up, forward) / np.linalg.norm(np.cross(up, forward))
    rotation = np.array([np.cross(left, up), left, up])
    low, high = (vertices @ rotation.T).min(axis=0), (vertices @ rotation.T).max(axis=0)
    position = [-high[0], -(low[1] + high[1]) / 2, height - low[2]]
    pose = np.array([*position, *Rotation.from_matrix(rotation).as_quat(scalar_first=True)])
    return Tool(asset, grip, pose, height, Footprint(float(high[0] - low[0]), float(high[1] - low[1]) / 2, 0.0))
