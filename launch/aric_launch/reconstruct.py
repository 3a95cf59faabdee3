"""Make simulation-ready objects from posed photographs.

Example: aric reconstruct --capture=captures/desk --out=objects/desk
"""

from typing import Any

from absl import flags

from aric_launch import common_flags

_OPTIONAL = ("ignore_masks", "height", "scale", "constants", "sam", "steps")


def define(values: flags.FlagValues) -> None:
    common_flags.path(values, "capture", "A nerfstudio or COLMAP folder.")
    common_flags.path(values, "out", "A new folder, or that of a run to resume.")
    help_text = "X,Y on an object in the first photograph; repeat it for more. Default: find all."
    flags.DEFINE_multi_string("clicks", [], help_text, flag_values=values)
    flags.DEFINE_bool("ignore_masks", False, "Segment anew, though the capture has masks.", flag_values=values)
    flags.DEFINE_float("height", None, "Of the tallest object in metres, if there is no scale.", flag_values=values)
    flags.DEFINE_float("scale", None, "Or the metres in one of the capture's units.", flag_values=values)
    flags.DEFINE_string(
        "table", None, "a,b,c,d of the plane ax + by + cz + d = 0. Default: find it.", flag_values=values
    )
    flags.DEFINE_string("constants", None, "Of completeness: fitted, paper or authors_code.", flag_values=values)
    flags.DEFINE_string("sam", None, "Another SAM 2 model's name or folder.", flag_values=values)
    flags.DEFINE_integer("steps", None, "Of the surfels' optimisation.", flag_values=values)


def run(values: flags.FlagValues, _: list[str]) -> Any:
    from aric_perception.requirements import require_perception

    clicks = [common_flags.numbers("clicks", text, 2) for text in values.clicks]
    table = values.table and common_flags.numbers("table", values.table, 4)
    require_perception()
    from aric_launch.pipelines.reconstruction import reconstruct

    options = {name: values[name].value for name in _OPTIONAL if values[name].value is not None}
    return reconstruct(values.capture, values.out, [(x, y) for x, y in clicks], table=table, **options)
