"""Hand-eye calibration from two recorded logs of poses, whose clocks need not agree."""

from typing import NamedTuple

import numpy as np
from scipy import optimize, signal
from scipy.spatial.transform import Rotation, Slerp

from aric_jax.formats import transforms
from aric_jax.formats.errors import InputError
from aric_jax.formats.pose_log import PoseLog
from aric_robot.calibration import hand_eye

_RATE = 20.0  # of the signals that are correlated
_MOST_POSES = 300
_LONGEST = 3600.0


class Recorded(NamedTuple):
    placement: hand_eye.Placement
    residual: hand_eye.Residual
    poses: int
    time_offset: float | None
    """Added to the camera's times to give the robot's."""


class _Stream:
    def __init__(self, times: np.ndarray, poses: np.ndarray):
        self.times, rows = np.unique(times, return_index=True)
        if len(rows) < hand_eye.FEWEST_POSES or not 1 <= np.ptp(times) <= _LONGEST:
            raise InputError(
                f"a log with times must hold {hand_eye.FEWEST_POSES} poses over 1 to {_LONGEST:g} seconds."
            )
        self.poses = poses[rows]
        self._turns = Slerp(self.times, Rotation.from_matrix(self.poses[:, :3, :3]))

    def at(self, times: np.ndarray) -> np.ndarray:
        times = times.clip(self.times[0], self.times[-1])
        positions = [np.interp(times, self.times, column) for column in self.poses[:, :3, 3].T]
        return transforms.rigid(self._turns(times).as_matrix(), np.column_stack(positions))

    def turning(self) -> np.ndarray:
        """How fast it turns, which is the same in any frame."""
        poses = self.at(np.arange(self.times[0], self.times[-1], 1 / _RATE))
        speeds = transforms.separation(poses[4:], poses[:-4])[1]
        return speeds - speeds.mean()


def _paired(chain: np.ndarray, seen: np.ndarray, offset: float | None) -> Recorded:
    residual = hand_eye.held_out(
        len(chain),
        lambda rows: hand_eye.solve(chain[rows], seen[rows]),
        lambda placement, rows: (placement.predict(chain[rows]), seen[rows]),
    )
    return Recorded(hand_eye.solve(chain, seen), residual, len(chain), offset)


def solve_recorded(mount: str, hand: PoseLog, camera: PoseLog) -> Recorded:
    """Takes `world_from_flange` and `target_from_camera`. Logs without times, or with equal ones, pair by row."""
    if trouble := hand_eye.degeneracy(hand.poses):
        raise InputError(f"the motion does not determine the camera's pose: {trouble}.")
    chain, seen = hand_eye.mount_from_carrier(mount, hand.poses), transforms.inverse(camera.poses)
    if hand.times is None or camera.times is None or np.array_equal(hand.times, camera.times):
        if len(chain) != len(seen):
            raise InputError(
                f"the logs hold {len(chain)} and {len(seen)} poses. Without times, they must pair by rows."
            )
        some = np.s_[:: len(chain) // _MOST_POSES + 1]
        return _paired(chain[some], seen[some], None)

    robot, eye = _Stream(hand.times - hand.times[0], chain), _Stream(camera.times - camera.times[0], seen)
    first, second = robot.turning(), eye.turning()
    lag = signal.correlation_lags(len(first), len(second))[signal.correlate(first, second).argmax()] / _RATE
    rows = np.flatnonzero((eye.times + lag > 0.2) & (eye.times + lag < robot.times[-1] - 0.2))
    rows = rows[:: len(rows) // _MOST_POSES + 1]
    times, seen = eye.times[rows], eye.poses[rows]
    placement = hand_eye.solve(robot.at(times + lag), seen)
    lag = optimize.minimize_scalar(
        lambda shift: transforms.separation(placement.predict(robot.at(times + shift)), seen)[1].mean(),
        bounds=(lag - 0.2, lag + 0.2),
    ).x
    return _paired(robot.at(times + lag), seen, float(lag + hand.times[0] - camera.times[0]))
