"""Plots predicted pushes against measured ones."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from aric_jax.formats.files import atomic_file
from aric_jax.formats.push_log import PushLog, wrapped
from aric_jax.sysid.replay import Replayer

_TITLES = ("Travel along the push (mm)", "Travel to its left (mm)", "Turn (degrees)")


def plot_prediction(path: Path, replayer: Replayer, log: PushLog, predicted: np.ndarray) -> None:
    """Without measurements, the predictions are plotted in the log's order."""
    heading = np.angle((log.tip[:, 1] - log.tip[:, 0]) @ [1, 1j])

    def motion(poses: np.ndarray) -> list[np.ndarray]:
        shift = (replayer.centres(poses) - replayer.centres(log.before)) @ [1000, 1000j] * np.exp(-1j * heading)
        return [shift.real, shift.imag, np.degrees(wrapped(poses[:, 2] - log.before[:, 2]))]

    figure = Figure(figsize=(11, 3.8), layout="constrained")
    measured = [np.arange(1, len(predicted) + 1)] * 3 if log.after is None else motion(log.after)
    for axes, title, x, y in zip(figure.subplots(1, 3), _TITLES, measured, motion(predicted), strict=True):
        axes.scatter(x, y, s=9, alpha=0.5, linewidths=0)
        axes.set(title=title, xlabel="push" if log.after is None else "measured", ylabel="predicted")
        if log.after is not None:
            axes.axline((x.mean(), x.mean()), slope=1, color="0.4", linewidth=0.8)
            axes.text(0.04, 0.92, f"mean error {np.abs(x - y).mean():.1f}", transform=axes.transAxes)
    with atomic_file(path) as scratch:
        figure.savefig(scratch, dpi=110)
