"""Record demonstrations of a task, as a LeRobot data set. The same command goes on where it stopped.

Example: aric record --cell=virtual --config=stack_cans --episodes=5 --out=demos/cans
"""

from typing import Any

from absl import flags

from aric_launch import common_flags


def define(values: flags.FlagValues) -> None:
    common_flags.path(values, "cell", "A cell file, or `virtual`.")
    common_flags.path(values, "config", common_flags.SKILL_PRESETS)
    flags.DEFINE_integer("episodes", 5, "How many the data set is to hold.", flag_values=values)
    common_flags.path(values, "out", "The data set's folder.")
    help_text = "teleop, freedrive or scripted. Default: scripted in a virtual cell, else teleop."
    flags.DEFINE_string("operator", None, help_text, flag_values=values)
    common_flags.objects(values, "for a virtual cell's table, the roles' own")
    flags.DEFINE_integer("seed", 0, "Chooses the hand's starts and a virtual cell's layouts.", flag_values=values)
    flags.DEFINE_bool("dry_run", False, "Move nothing, and draw where things start.", flag_values=values)
    flags.DEFINE_bool("rehearse", False, "Run in a virtual copy of the cell.", flag_values=values)


def run(values: flags.FlagValues, _: list[str]) -> Any:
    from aric_robot import record

    objects = common_flags.chosen_objects(values)
    return record(
        values.cell,
        values.config,
        values.episodes,
        values.out,
        values.operator,
        objects,
        values.seed,
        values.dry_run,
        values.rehearse,
    )
