"""Have the robot photograph and re-pose unknown objects, and make assets of them.

Example: aric scan --cell=virtual --out=scans/first
"""

from typing import Any

from absl import flags

from aric_jax.formats.errors import InputError
from aric_launch import common_flags

_OPTIONAL = (
    "seed",
    "policy",
    "threshold",
    "pushes",
    "reposings",
    "probes",
    "views",
    "tip",
    "dry_run",
    "rehearse",
    "sam",
)


def define(values: flags.FlagValues) -> None:
    flags.DEFINE_string("cell", None, "A cell file, or `virtual`.", flag_values=values)
    common_flags.path(values, "out", "A new folder, or that of a scan to resume.")
    flags.DEFINE_string("policy", None, "A repose policy. Default: train one for this cell, once.", flag_values=values)
    flags.DEFINE_float("threshold", 0.92, "The completeness at which an object is left alone.", flag_values=values)
    flags.DEFINE_integer("pushes", 60, "The most in all.", flag_values=values)
    flags.DEFINE_integer("reposings", 8, "The most rounds after the first.", flag_values=values)
    flags.DEFINE_integer("probes", 3, "Last pushes at each object, to fit its friction.", flag_values=values)
    flags.DEFINE_integer("views", 20, "In each round.", flag_values=values)
    flags.DEFINE_bool("tip", True, "Tip slender, closed objects over; --notip does not.", flag_values=values)
    flags.DEFINE_bool("dry_run", False, "Move nothing, and draw the first round's views.", flag_values=values)
    flags.DEFINE_bool("rehearse", False, "Run in a virtual copy of the cell.", flag_values=values)
    flags.DEFINE_string("reprocess", None, "An earlier scan to work through again, with no robot.", flag_values=values)
    flags.DEFINE_string("sam", None, "Another SAM 2 model's name or folder.", flag_values=values)
    flags.DEFINE_integer("seed", 0, "Chooses how a virtual cell's objects lie.", flag_values=values)
    common_flags.objects(values, "for a virtual cell's table, a box and a banana")


def run(values: flags.FlagValues, _: list[str]) -> Any:
    if bool(values.cell) == bool(values.reprocess):
        raise InputError("give --cell, or --reprocess, but not both.")
    from aric_robot import reprocess, scan

    if values.reprocess:
        return reprocess(values.reprocess, values.out, *filter(None, [values.sam]))
    options = {name: values[name].value for name in _OPTIONAL if values[name].value is not None}
    return scan(values.cell, values.out, objects=common_flags.chosen_objects(values), **options)
