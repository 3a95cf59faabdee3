"""Write a commented cell file, with the cameras that are plugged in.

Example: aric cell --out=lab.yaml --address=192.168.1.20 --centre=0,-0.5
"""

from typing import Any

from absl import flags

from aric_launch import common_flags


def define(values: flags.FlagValues) -> None:
    common_flags.path(values, "out", "The new YAML file.")
    flags.DEFINE_string("address", None, "The controller's, or `virtual`. There is no default.", flag_values=values)
    common_flags.pair(values, "centre", "X,Y of the workspace in the robot's base frame. Default: 0,-0.5.")
    common_flags.pair(values, "size", "Of the workspace, in metres. Default: 0.4,0.4.")
    help_text = "For a virtual cell: a cell file that says where its cameras and table are."
    flags.DEFINE_string("truth", None, help_text, flag_values=values)


def run(values: flags.FlagValues, _: list[str]) -> dict[str, Any]:
    from aric_robot import write_cell

    centre, size = (common_flags.chosen_pair(values, name) for name in ("centre", "size"))
    return {"path": write_cell(values.out, values.address, centre, size, values.truth)}
