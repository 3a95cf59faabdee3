"""Score a policy on fresh simulated episodes.

Example: aric eval --policy=runs/mug --video=mug.mp4
"""

from typing import Any

from absl import flags

from aric_launch import common_flags


def define(values: flags.FlagValues) -> None:
    common_flags.path(values, "policy", "A workdir or a bundle.")
    common_flags.objects(values, "those of its training")
    flags.DEFINE_string("cell", None, "A cell file. Default: that of its training.", flag_values=values)
    flags.DEFINE_string("config", None, "The Python file of your own task, if it is one.", flag_values=values)
    flags.DEFINE_integer("episodes", 1000, "How many.", flag_values=values)
    flags.DEFINE_integer("seed", 0, "Chooses the episodes.", flag_values=values)
    common_flags.physics(values)
    flags.DEFINE_string("video", None, "An .mp4, .gif or .webp file for the first four episodes.", flag_values=values)


def run(values: flags.FlagValues, _: list[str]) -> Any:
    from aric_jax.learn.policy import evaluate

    objects = common_flags.chosen_objects(values)
    return evaluate(
        values.policy, objects, values.episodes, values.seed, values.physics, values.video, values.cell, values.config
    )
