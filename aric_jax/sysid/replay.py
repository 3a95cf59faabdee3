"""Replays a push log in the simulator that training uses, under many sets of values at once."""

from typing import Any, NamedTuple

import jax
import numpy as np
from scipy.spatial.transform import Rotation

from aric_jax.formats.asset import Asset
from aric_jax.formats.errors import InputError
from aric_jax.formats.push_log import PushLog, wrapped
from aric_jax.sim import support
from aric_jax.sim.catalogue import level, make_rest
from aric_jax.sim.engine import Objects, Physics, Stroke
from aric_jax.sim.engines import make_engine
from aric_jax.sim.pusher import Rod

DEFAULT_PUSHER_SPEED = 0.02
DEFAULT_PUSHER_FRICTION = 0.25

UPRIGHT = np.cos(np.radians(25))
_HIGHEST_CONTACT = 0.0175  # that of the default fingertips
_BATCH = 2048


class Values(NamedTuple):
    """Candidates for what pushing can reveal."""

    pusher_friction: np.ndarray  # (candidates,)
    support: np.ndarray  # (candidates,)
    friction_centre: np.ndarray  # (candidates, 3) from the centre of mass, in the mesh's frame
    table_friction: np.ndarray  # (candidates,)


def stored_values(asset: Asset) -> Values:
    fit = asset.properties.fit
    values = (
        (fit.pusher_friction.value, fit.support.value, fit.friction_centre)
        if fit
        else (DEFAULT_PUSHER_FRICTION, 1, (0, 0, 0))
    )
    table_friction = fit.table_friction.value if fit and fit.table_friction else asset.properties.friction
    return Values(*(np.array([value], float) for value in (*values, table_friction)))


class Replayer:
    """The object lies with its mesh's z axis up, or as near to that as it can rest."""

    def __init__(self, asset: Asset, pusher_radius: float, pusher_speed: float, physics: str, on_pads: bool | None):
        if not 0.0005 <= pusher_radius <= 0.05:
            raise InputError(f"--pusher_radius={pusher_radius:g} must be from 0.0005 to 0.05; it is in metres.")
        if not 0.005 <= pusher_speed <= 0.5:
            raise InputError(f"--pusher_speed={pusher_speed:g} must be from 0.005 to 0.5; it is in metres a second.")
        self.asset, self.down = asset, min((pose.down for pose in asset.properties.resting_poses), key=lambda d: d[2])
        if -self.down[2] < UPRIGHT:
            raise InputError(f"{asset.path} cannot rest with its mesh's z axis up, as a push log's poses assume.")
        self.rest = make_rest(asset, self.down, on_pads)
        self._axes = asset.collision.asset_from_body[:3, :3]
        levelled = level(np.array(self.down))[1]
        self._flat = Rotation.from_matrix(levelled @ self._axes)
        self._centre = (levelled @ asset.collision.asset_from_body[:3, 3])[:2]
        contact = min(self.rest.pose[2], _HIGHEST_CONTACT)
        self._rod = Rod(pusher_radius, contact - pusher_radius, float(self.rest.height))
        self.speed, self._physics = pusher_speed, Physics(pusher_speed=pusher_speed)
        engine = make_engine(physics, [asset], self._physics, self._rod, slots=1, frames=0)
        self._push = jax.jit(engine.push) if engine.traceable else engine.push

    def centres(self, poses: np.ndarray) -> np.ndarray:
        """Returns where the centre of mass is at (..., 3) poses of the mesh's frame."""
        return poses[..., :2] + _turn(self._centre, poses[..., 2])

    def check_reach(self, log: PushLog) -> None:
        """Catches a log of another object, or in another frame."""
        size = np.linalg.norm(self.rest.outline, axis=1).max()
        nearest = np.linalg.norm(log.tip - self.centres(log.before)[:, None], axis=2).min(axis=1)
        if np.median(nearest) > 1.5 * size + self._rod.radius + 0.05:
            raise InputError(
                f"the pusher stays {np.median(nearest):.3g} m from the object's centre in a typical push. The poses "
                f"must be those of the mesh's own frame in {self.asset.path}, in the same frame and units as the tip's."
            )

    def __call__(self, log: PushLog, values: Values) -> np.ndarray:
        """Returns the (candidates, pushes, 3) poses after the pushes. Those that diverge are NaN."""
        candidates, pushes = len(values.support), len(log.before)
        which, push = np.divmod(np.arange(candidates * pushes), pushes)
        batches = np.array_split(np.arange(len(push)), -(-len(push) // _BATCH))
        poses = [self._simulate(log.select(push[rows]), Values(*(v[which[rows]] for v in values))) for rows in batches]
        return np.concatenate(poses).reshape(candidates, pushes, 3)

    def _simulate(self, log: PushLog, values: Values) -> np.ndarray:
        start, travel = log.tip[:, 0], log.tip[:, 1] - log.tip[:, 0]
        length, heading = np.linalg.norm(travel, axis=1), np.arctan2(travel[:, 1], travel[:, 0])
        turned = Rotation.from_rotvec(np.outer(log.before[:, 2] - heading, [0, 0, 1])) * self._flat
        xy = _turn(self.centres(log.before) - start, -heading)
        pose = np.column_stack([xy, np.full(len(xy), self.rest.pose[2]), turned.as_quat(scalar_first=True)])
        properties, ones = self.asset.properties, np.ones(len(xy))
        pads = support.pads(self.rest.base, values.support, values.friction_centre @ self._axes)
        fields = pose, properties.mass * ones, values.table_friction, values.pusher_friction, *pads
        objects: Any = np.zeros((len(xy), 1), np.int32), *(field.astype(np.float32)[:, None] for field in fields)
        legs = np.array([self._physics.legs(distance) for distance in length], np.int32)
        motion: Any = np.float32(length), np.float32(length / (legs * self._physics.leg_seconds)), legs
        outcome = jax.device_get(self._push(Stroke(Objects(*objects), *motion)))

        end = np.where(outcome.diverged[:, None], pose, outcome.pose[:, 0]).astype(float)
        change = (Rotation.from_quat(end[:, 3:], scalar_first=True) * turned.inv()).as_matrix()
        theta = log.before[:, 2] + np.arctan2(change[:, 1, 0] - change[:, 0, 1], change[:, 0, 0] + change[:, 1, 1])
        origin = start + _turn(end[:, :2], heading) - _turn(self._centre, theta)
        return np.where(outcome.diverged[:, None], np.nan, np.column_stack([origin, theta]))


def errors(predicted: np.ndarray, measured: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns distances between the mesh frame's origins, and absolute angles."""
    difference = predicted - measured
    return np.linalg.norm(difference[..., :2], axis=-1), np.abs(wrapped(difference[..., 2]))


def _turn(xy: np.ndarray, angle: np.ndarray) -> np.ndarray:
    turned = (xy[..., 0] + 1j * xy[..., 1]) * np.exp(1j * angle)
    return np.stack([turned.real, turned.imag], axis=-1)
