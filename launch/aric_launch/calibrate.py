"""Find one camera's lens and place, and the table, and store them in the cell file.

Example: aric calibrate --cell=lab.yaml --camera=top
"""

from typing import Any

from absl import flags

from aric_launch import common_flags


def define(values: flags.FlagValues) -> None:
    common_flags.path(values, "cell", "A cell file, or `virtual`.")
    common_flags.path(values, "camera", "Its name in the cell file.")
    flags.DEFINE_integer("poses", 24, "How many views of the board.", flag_values=values)
    flags.DEFINE_bool("table", False, "Measure the table again.", flag_values=values)
    flags.DEFINE_string("out", None, "A new cell file to write. Default: update --cell.", flag_values=values)
    flags.DEFINE_bool("dry_run", False, "Only write the board, and look for it.", flag_values=values)
    flags.DEFINE_string("hand_poses", None, "A recorded log of the flange in the base's frame.", flag_values=values)
    flags.DEFINE_string("camera_poses", None, "And one of the camera in the target's frame.", flag_values=values)


def run(values: flags.FlagValues, _: list[str]) -> Any:
    from aric_robot import calibrate

    names = ("cell", "camera", "poses", "table", "out", "dry_run", "hand_poses", "camera_poses")
    return calibrate(**{name: values[name].value for name in names})
