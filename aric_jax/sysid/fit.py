"""Fits pusher friction, support, the centre of friction and, where it shows, table friction to a push log.

Each round simulates every push under a cloud of candidates, regresses the errors on the candidates, and takes a robust
Gauss-Newton step. Regression over a cloud smooths out contact noise, which would ruin small finite differences.
"""

import numpy as np
from tqdm import tqdm

from aric_jax.formats.asset import Estimate, Fit
from aric_jax.formats.push_log import PushLog, wrapped
from aric_jax.sim.scene import GRAVITY
from aric_jax.sysid.replay import DEFAULT_PUSHER_FRICTION, Replayer, Values, stored_values

MOST_PUSHES = 300

_NAMES = ("pusher_friction", "support", "friction_centre", "friction_centre")
_PRIOR = np.array([0.7, 0.3, 0.1, 0.1])  # standard deviations of two logarithms, and of shares of the base's axes
_LIMITS = np.array([2.0, 0.8, 0.4, 0.4])
_CLOUDS = (0.8, 0.6, 0.45, 0.35, 0.35)  # the candidates' spread in each round, over the prior's
_CANDIDATES = 16
_UNDETERMINED = 0.7  # of the prior's spread left
_SLIPPERY = np.geomspace(0.004, 0.3, 32)
_LEAST_GLIDE = 0.004  # how far an object must slide on, for its friction to be told from that
_CLEARLY_BETTER = 0.8


def fit_pushes(replayer: Replayer, log: PushLog, after: np.ndarray) -> Fit:
    """Takes a replayer whose object stands on pads, and the measured poses after the pushes."""
    random = np.random.default_rng(0)
    rows = np.sort(random.permutation(len(after))[:MOST_PUSHES])
    log, after = log.select(rows), after[rows]
    axes = replayer.rest.base[1:] @ replayer.asset.collision.asset_from_body[:3, :3].T
    lever = np.linalg.norm(axes)  # weighs angles against positions

    first = stored_values(replayer.asset)._replace(table_friction=np.array([replayer.asset.properties.friction]))
    table_friction = _fit_glide(replayer, log, after, first)

    def values(parameters: np.ndarray) -> Values:
        friction, spread = np.exp(parameters[:, :2].T)
        table = np.full(len(spread), table_friction.value if table_friction else first.table_friction[0])
        return Values(DEFAULT_PUSHER_FRICTION * friction, spread, spread[:, None] * parameters[:, 2:] @ axes, table)

    mean = np.zeros(4)
    for width in tqdm(_CLOUDS, "Fitting", unit="round", leave=False, disable=None):
        half = np.linalg.qr(random.normal(size=(_CANDIDATES // 2, 4)))[0] * np.sqrt(_CANDIDATES / 2)
        cloud = np.clip(mean + width * _PRIOR * np.vstack([half, -half]), -_LIMITS, _LIMITS)
        predicted = replayer(log, values(cloud))
        shift = replayer.centres(predicted) - replayer.centres(after)
        residuals = np.dstack([shift, lever * wrapped(predicted[..., 2] - after[:, 2])])
        mean, covariance = _step(cloud, residuals[:, np.isfinite(residuals).all(axis=(0, 2))], mean)

    spread, best = np.sqrt(np.diag(covariance)), values(mean[None])
    table_friction = table_friction and _fit_glide(
        replayer, log, after, best._replace(table_friction=first.table_friction)
    )
    vague = dict.fromkeys(name for name, left in zip(_NAMES, spread / _PRIOR, strict=True) if left > _UNDETERMINED)
    return Fit(
        down=replayer.down,
        pushes=len(after),
        pusher_friction=Estimate(value=best.pusher_friction[0], spread=spread[0]),
        support=Estimate(value=best.support[0], spread=spread[1]),
        friction_centre=best.friction_centre[0].tolist(),
        friction_centre_spread=float(np.max(best.support[0] * spread[2:] * np.linalg.norm(axes, axis=1))),
        table_friction=table_friction,
        undetermined=("mass", *([] if table_friction else ["table_friction"]), *vague),
    )


def _fit_glide(replayer: Replayer, log: PushLog, after: np.ndarray, known: Values) -> Estimate | None:
    """A slow push goes the same way whatever the table's friction. After a quick one, a slippery object glides on."""
    frictions = _SLIPPERY[replayer.speed**2 / (2 * GRAVITY * _SLIPPERY) > _LEAST_GLIDE / 2]
    if len(frictions) < 4:
        return None
    candidates = Values(*(np.repeat(field, len(frictions) + 1, axis=0) for field in known))
    predicted = replayer(log, candidates._replace(table_friction=np.append(frictions, known.table_friction)))
    misses = np.nan_to_num(np.linalg.norm(replayer.centres(predicted) - replayer.centres(after), axis=-1), nan=1)
    resamples = np.random.default_rng(0).integers(len(after), size=(200, len(after)))
    best = np.log(frictions[misses[:-1, resamples].mean(axis=-1).argmin(axis=0)])
    value = float(np.exp(best.mean()))
    glides = replayer.speed**2 / (2 * GRAVITY * value) > _LEAST_GLIDE
    if not glides or misses[:-1].mean(axis=1).min() > _CLEARLY_BETTER * misses[-1].mean():
        return None
    return Estimate(value=value, spread=float(np.hypot(best.std(), np.log(_SLIPPERY[1] / _SLIPPERY[0]) / 2)))


def _step(cloud: np.ndarray, residuals: np.ndarray, mean: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the posterior's mean and covariance, given (candidates, pushes, 3) residuals."""
    design = np.column_stack([np.ones(len(cloud)), cloud - mean])
    flat = residuals.reshape(len(cloud), -1)
    offset, *slopes = np.linalg.lstsq(design, flat)[0].reshape(5, -1, 3)
    jacobian, step = np.stack(slopes, axis=-1), np.zeros(4)
    roughness = np.sqrt(
        np.mean((flat - design @ np.linalg.lstsq(design, flat)[0]).reshape(residuals.shape) ** 2, axis=(0, 2))
    )
    for _ in range(10):
        # A push's three errors come mostly from one cause, so it counts as one observation of their joint size.
        size = np.linalg.norm(offset + jacobian @ step, axis=1)
        typical = max(float(np.mean(size)) if len(size) else 0, 0.001)
        weights = 1 / (typical * np.maximum(size, typical / 3) + 3 * roughness**2)
        precision = np.einsum("p,pia,pib->ab", weights, jacobian, jacobian) + np.diag(_PRIOR**-2.0)
        step = -np.linalg.solve(precision, np.einsum("p,pia,pi->a", weights, jacobian, offset) + mean / _PRIOR**2)
    return np.clip(mean + np.clip(step, -_PRIOR, _PRIOR), -_LIMITS, _LIMITS), np.linalg.inv(precision)
