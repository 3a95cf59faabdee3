"""`aric identify` and `aric predict`."""

import dataclasses
from pathlib import Path

import numpy as np

from aric_jax.formats.asset import load_asset, store_fit
from aric_jax.formats.errors import InputError
from aric_jax.formats.files import PathLike, absolute
from aric_jax.formats.push_log import PushLog, read_push_log, write_poses
from aric_jax.sysid.fit import fit_pushes
from aric_jax.sysid.plot import plot_prediction
from aric_jax.sysid.replay import DEFAULT_PUSHER_SPEED, Replayer, errors, stored_values

_FEWEST_PUSHES = 5
_WORST_FIT = 0.7  # of the distance that the object moves


@dataclasses.dataclass(frozen=True)
class Identified:
    path: Path
    pushes: int
    position_error: float
    """The mean over the log with the fitted values, in metres. New pushes will do a little worse."""
    rotation_error: float
    position_error_before: float
    """With the values that the asset had."""
    rotation_error_before: float
    pusher_friction: dict[str, float]
    support: dict[str, float]
    friction_centre: tuple[float, float, float]
    friction_centre_spread: float
    table_friction: dict[str, float] | None
    undetermined: tuple[str, ...]


@dataclasses.dataclass(frozen=True)
class Predicted:
    pushes: int
    path: Path
    plot: Path
    position_error: float | None
    """The mean, if the log has the poses after its pushes."""
    rotation_error: float | None


def identify(
    object: PathLike,
    pushes: PathLike,
    pusher_radius: float,
    pusher_speed: float | None = None,
    physics: str = "auto",
    fewest: int = _FEWEST_PUSHES,
) -> Identified:
    """Fits an asset to a push log, and stores the fit in it. Training then randomises around the fit.

    Args:
        object: the asset folder.
        pushes: the log.
        pusher_radius: of the upright rod that pushed, in metres.
        pusher_speed: in metres a second; by default the log's own, or else 0.02.
        physics: "auto", "native", "mjx" or "warp".
        fewest: a log with fewer pushes is refused. The fewer there are, the wider the fit's spreads stay.
    """
    asset, log = load_asset(object), read_push_log(absolute(pushes))
    if log.after is None or len(log.after) < fewest:
        raise InputError(f"{absolute(pushes)} has too few pushes: a fit needs {fewest}, and 50 are better.")
    pusher_speed = _speed(pusher_speed, log)
    unfitted = Replayer(asset, pusher_radius, pusher_speed, physics, on_pads=None)
    before = _mean_errors(_predict(unfitted, log), log.after)
    replayer = Replayer(asset, pusher_radius, pusher_speed, physics, on_pads=True)
    fit = fit_pushes(replayer, log, log.after)
    replayer.asset = dataclasses.replace(asset, properties=asset.properties.model_copy(update={"fit": fit}))
    position, rotation = _mean_errors(_predict(replayer, log), log.after)
    if position > _WORST_FIT * (moved := _mean_errors(log.before, log.after)[0]) + 0.002:
        raise InputError(
            f"{absolute(pushes)} does not fit this object: it moves {moved * 1000:.0f} mm in a push, and the best fit "
            f"is {position * 1000:.0f} mm off. Check the frames and --pusher_radius. The asset is unchanged."
        )
    store_fit(asset, fit)
    values = fit.model_dump(exclude={"down", "pushes"})
    return Identified(asset.path, len(log.before), position, rotation, *before, **values)


def predict(
    object: PathLike,
    pushes: PathLike,
    pusher_radius: float,
    out: PathLike,
    pusher_speed: float | None = None,
    physics: str = "auto",
) -> Predicted:
    """Writes the pose after each push of a log to the CSV file `out`, and a plot beside it. Others as `identify`."""
    source, table = absolute(pushes), absolute(out)
    if table == source or table.is_dir():
        raise InputError(f"--out={table} must be a CSV file other than the log.")
    log = read_push_log(source, need_after=False)
    replayer = Replayer(load_asset(object), pusher_radius, _speed(pusher_speed, log), physics, None)
    poses, picture = _predict(replayer, log), table.with_name(f"{table.stem}-plot.png")
    plot_prediction(picture, replayer, log, poses)
    write_poses(table, poses)
    return Predicted(
        len(poses), table, picture, *((None, None) if log.after is None else _mean_errors(poses, log.after))
    )


def _speed(given: float | None, log: PushLog) -> float:
    return next(speed for speed in (given, log.speed, DEFAULT_PUSHER_SPEED) if speed is not None)


def _predict(replayer: Replayer, log: PushLog) -> np.ndarray:
    replayer.check_reach(log)
    poses = replayer(log, stored_values(replayer.asset))[0]
    if np.isnan(poses).any():
        raise InputError(
            f"the simulation of push {np.isnan(poses[:, 0]).argmax() + 1} diverged. Does it start inside the object?"
        )
    return poses


def _mean_errors(predicted: np.ndarray, measured: np.ndarray) -> tuple[float, float]:
    position, rotation = errors(predicted, measured)
    return float(position.mean()), float(rotation.mean())
