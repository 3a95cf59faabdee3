"""Train a policy. The same command resumes it.

Example: aric train --config=push_to_goal --objects=objects/mug --workdir=runs/mug --max_seconds=120

Any config value can be set by its dotted name, as in --config.tac.entropic_index=1.
"""

from typing import Any

from absl import flags

from aric_launch import common_flags

TAKES_ARGUMENTS = True


def define(values: flags.FlagValues) -> None:
    common_flags.path(values, "config", "push_to_goal, push_with_stick, scrubbing, repose, or a .yaml or .py file.")
    common_flags.path(values, "workdir", "Where the run is kept.")
    flags.DEFINE_string("cell", "virtual", "The cell file to build the scene around.", flag_values=values)
    common_flags.objects(values, "built-in objects")
    flags.DEFINE_integer("seed", None, "Replaces the config's seed.", flag_values=values)
    flags.DEFINE_float("max_seconds", None, "End with a checkpoint by then, start-up included.", flag_values=values)
    common_flags.physics(values)


def run(values: flags.FlagValues, rest: list[str]) -> Any:
    import psutil

    from aric_jax.learn.training import train

    return train(
        values.config,
        values.workdir,
        objects=common_flags.chosen_objects(values),
        cell=values.cell,
        seed=values.seed,
        max_seconds=values.max_seconds,
        physics=values.physics,
        overrides=common_flags.overrides(rest),
        started=psutil.Process().create_time(),
    )
