"""Where the objects of a skill task, and the hand, start."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np

from aric_jax.formats import transforms
from aric_jax.formats.errors import InputError
from aric_jax.formats.skills import SkillTask
from aric_jax.sim import rotations
from aric_jax.sim.cast import Cast
from aric_jax.sim.catalogue import make_rest

_TRIES = 64
_ROUND = 1.12
_OPEN_HAND, _GAP = 0.1, 0.02  # the open gripper's half-width, and the least room between other objects


def narrowest(points: np.ndarray) -> tuple[float, bool]:
    """Returns the direction in which (n, 2) points are narrowest, and whether they are about as wide in all."""
    angles = np.arange(-90, 90) * np.pi / 180
    widths = np.ptp(points @ [np.cos(angles), np.sin(angles)], axis=0)
    # Of directions that are about equal, the nearest to x is taken.
    return float(angles[np.argmin(widths + 2e-4 * np.abs(angles))]), bool(widths.max() < _ROUND * widths.min())


class SkillLayout:
    def __init__(self, task: SkillTask, cast: Cast, seen: np.ndarray | None = None):
        """`seen` are the (demonstrations, roles, 7) poses that objects were shown in. They settle what is left open."""
        self._control, roles = task.control, [task.role(name) for name in cast.names]
        rests, radii, self.is_round = [], [], []
        for index, (asset, down) in enumerate(zip(cast.bodies, cast.downs, strict=False)):
            rest = transforms.from_pose(make_rest(asset, down, on_pads=False).pose)
            outline = (asset.collision.points @ rest[:3, :3].T)[:, :2]
            angle, is_round = narrowest(outline)
            rest = transforms.turned("z", -angle) @ rest
            if seen is not None and not is_round:
                turns = transforms.from_pose(seen[:, index])[:, :3, :3] @ rest[:3, :3].T
                mean = np.angle(np.sum((turns[:, 0, 0] + 1j * turns[:, 1, 0]) ** 2)) / 2
                mean += np.pi * (np.sum(turns[:, 0, 0] * np.cos(mean) + turns[:, 1, 0] * np.sin(mean)) < 0)
                rest = transforms.turned("z", np.pi / 2 * np.round(mean / (np.pi / 2))) @ rest
            rests.append(transforms.to_pose(rest))
            radii.append(np.linalg.norm(outline, axis=1).max())
            self.is_round.append(is_round)
        self.rests = np.array(rests, np.float32)
        """(roles, 7) over the origin, at the middle of their turns."""
        usual = np.outer(np.arange(len(roles)) - (len(roles) - 1) / 2, [0.4 / len(roles), 0])
        usual = usual if seen is None else seen[..., :2].mean(axis=0)
        self.centres = np.array([role.centre or usual[index] for index, role in enumerate(roles)], np.float32)
        self.spreads = np.array([role.spread for role in roles], np.float32)
        # How a round object was turned cannot be told from a demonstration.
        free = np.logical_and(self.is_round, seen is not None)
        self._turns = np.where(free, np.pi, [role.turn for role in roles])
        picked = {cast.names.index(step.object) for step in task.skills if step.skill == "pick"}
        self._least = np.zeros((len(roles),) * 2)
        for one, other in itertools.permutations(range(len(roles)), 2):
            self._least[one, other] = radii[other] + max(radii[one] + _GAP, _OPEN_HAND * (one in picked))
        places = np.random.default_rng(0).uniform(-1, 1, (2000, len(roles), 2)) * self.spreads + self.centres
        if np.mean(self._room(places) >= 0) < 0.1:
            raise InputError("the roles' regions leave no room between the objects for the gripper. Move them apart.")

    def _room(self, places: jax.Array | np.ndarray) -> jax.Array | np.ndarray:
        distances = ((places[:, :, None] - places[:, None]) ** 2).sum(axis=-1) ** 0.5
        return (distances - self._least).min(axis=(1, 2))

    def yaws(self, poses: jax.Array) -> jax.Array:
        """Returns how far each role is turned from the middle of its turns."""
        rests = self.rests[:, 3:] * np.array([1, -1, -1, -1], np.float32)
        turns = rotations.matrix(rotations.multiply(poses[: len(rests), 3:], jnp.asarray(rests)))
        return jnp.arctan2(turns[:, 1, 0] - turns[:, 0, 1], turns[:, 0, 0] + turns[:, 1, 1])

    def poses(self, key: jax.Array) -> jax.Array:
        """Returns (roles, 7)."""
        draws = jax.random.uniform(key, (_TRIES, len(self.rests), 3), minval=-1)
        places = draws[..., :2] * self.spreads + self.centres
        chosen = jnp.argmax(self._room(places))  # all that have room tie at zero, so this is the first
        return rotations.move(jnp.asarray(self.rests), places[chosen], draws[chosen, :, 2] * self._turns)


def start_of_hand(task: SkillTask, uniform: np.ndarray | jax.Array) -> np.ndarray | jax.Array:
    """Takes six numbers from -1 to 1."""
    return uniform * np.repeat([task.control.start_spread, 0], 3) + np.eye(6)[2] * task.control.start_height
