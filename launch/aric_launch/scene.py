"""Turn demonstrations into a simulated scene that replays them.

Example: aric scene --demos=demos/cans --config=stack_cans --out=scenes/cans
"""

from typing import Any

from absl import flags

from aric_launch import common_flags

TAKES_ARGUMENTS = True


def define(values: flags.FlagValues) -> None:
    common_flags.path(values, "demos", "A LeRobot v3 data set.")
    common_flags.path(values, "config", common_flags.SKILL_PRESETS)
    common_flags.path(values, "out", "The scene folder to create.")
    flags.DEFINE_string("library", None, "A folder of asset folders. Default: built-in objects.", flag_values=values)
    flags.DEFINE_string("cell", None, "A cell file. Default: that of the recording.", flag_values=values)
    flags.DEFINE_string("columns", None, "A file that names another data set's columns.", flag_values=values)
    flags.DEFINE_string("poses", None, "FoundationPose's or SAM-6D's files, as EPISODE/ROLE.*", flag_values=values)
    common_flags.overwrite(values, "a scene")


def run(values: flags.FlagValues, rest: list[str]) -> Any:
    import psutil

    from aric_perception.requirements import require_perception

    overrides = common_flags.overrides(rest)
    require_perception()
    from aric_launch.pipelines.scene import build_scene

    return build_scene(
        values.demos,
        values.config,
        values.out,
        values.library,
        values.cell,
        values.columns,
        values.poses,
        overrides,
        values.overwrite,
        started=psutil.Process().create_time(),
    )
