"""Fit an object's friction and support to a log of real pushes.

Example: aric identify --object=objects/box --pushes=pushes.csv --pusher_radius=0.0075
"""

from typing import Any

from absl import flags

from aric_launch import common_flags


def define(values: flags.FlagValues) -> None:
    common_flags.path(values, "object", "The asset folder.")
    common_flags.path(values, "pushes", "The push log, a CSV file.")
    flags.DEFINE_float("pusher_radius", None, "In metres. Required.", flag_values=values)
    flags.register_validator("pusher_radius", lambda value: value is not None, "it is required.", flag_values=values)
    flags.DEFINE_float("pusher_speed", None, "In metres a second. Default: the log's, or 0.02.", flag_values=values)
    common_flags.physics(values)


def run(values: flags.FlagValues, _: list[str]) -> Any:
    from aric_jax.sysid.commands import identify

    return identify(values.object, values.pushes, values.pusher_radius, values.pusher_speed, values.physics)
