"""Align two partial point clouds of one object, or say that it cannot be done surely.

Example: aric register --source=second.ply --target=first.ply
"""

from typing import Any

from absl import flags

from aric_launch import common_flags


def define(values: flags.FlagValues) -> None:
    common_flags.path(values, "source", "The PLY file to move.")
    common_flags.path(values, "target", "The PLY file that stays.")
    flags.DEFINE_bool("same_scale", False, "The two are known to be of one size.", flag_values=values)
    flags.DEFINE_float("max_shift", None, "The object has moved at most this far between them.", flag_values=values)
    flags.DEFINE_bool("upright", False, "It has turned only about z.", flag_values=values)


def run(values: flags.FlagValues, _: list[str]) -> Any:
    from aric_jax.formats.errors import require_extra

    require_extra("perception", "torch")
    from aric_perception.registration.register import register_files

    return register_files(values.source, values.target, values.same_scale, values.max_shift, values.upright)
