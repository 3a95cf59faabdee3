"""Run a policy on a robot, or in the virtual cell.

Example: aric deploy --policy=policies/mug --cell=virtual --episodes=5
"""

from typing import Any

from absl import flags

from aric_launch import common_flags


def define(values: flags.FlagValues) -> None:
    common_flags.path(values, "policy", "A bundle or a workdir.")
    common_flags.path(values, "cell", "A cell file, or `virtual`.")
    flags.DEFINE_integer("episodes", 10, "How many.", flag_values=values)
    flags.DEFINE_string("object", None, "The name of the object to push. Default: click it.", flag_values=values)
    common_flags.pair(values, "goal", "X,Y in the robot's base frame, in metres. Default: click it.")
    flags.DEFINE_string("out", None, "A new folder for the log. Default: one under runs/.", flag_values=values)
    flags.DEFINE_bool("dry_run", False, "Move nothing, and draw the first push.", flag_values=values)
    flags.DEFINE_bool("rehearse", False, "Run in a virtual copy of the cell.", flag_values=values)
    flags.DEFINE_integer("seed", 0, "Chooses a virtual cell's episodes.", flag_values=values)
    common_flags.objects(values, "for a virtual cell's table, the policy's own")
    flags.DEFINE_list("others", [], "More objects for a virtual cell's table, in the way.", flag_values=values)
    flags.DEFINE_string("tool", None, "A virtual cell's true tool. Default: the policy's own.", flag_values=values)
    flags.DEFINE_string("config", None, "The Python file of your own task, if it is one.", flag_values=values)
    flags.DEFINE_bool("predictor", True, "--nopredictor leaves out a skill policy's.", flag_values=values)


def run(values: flags.FlagValues, _: list[str]) -> Any:
    from aric_robot import deploy

    return deploy(
        values.policy,
        values.cell,
        values.episodes,
        values.seed,
        values.object,
        common_flags.chosen_pair(values, "goal"),
        values.out,
        values.dry_run,
        values.rehearse,
        common_flags.chosen_objects(values),
        values.others,
        values.config,
        tool=values.tool,
        predictor=values.predictor,
    )
