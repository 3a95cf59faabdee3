"""Replay a push log in simulation, and plot the prediction against the measurement.

Example: aric predict --object=objects/box --pushes=pushes.csv --pusher_radius=0.0075 --out=predicted.csv
"""

from typing import Any

from absl import flags

from aric_launch import common_flags, identify


def define(values: flags.FlagValues) -> None:
    identify.define(values)
    common_flags.path(values, "out", "The CSV file for x1,y1,theta1. The plot goes beside it, as a PNG.")


def run(values: flags.FlagValues, _: list[str]) -> Any:
    from aric_jax.sysid.commands import predict

    return predict(values.object, values.pushes, values.pusher_radius, values.out, values.pusher_speed, values.physics)
