"""Train a policy. The same command resumes it.

Example: aric train --config=push_to_goal --objects=objects/mug --workdir=runs/mug --max_seconds=120

Any config value can be set by its dotted name, as in --config.tac.entropic_index=1.
"""

from typing import Any

from absl import flags

from aric_launch import common_flags

TAKES_ARGUMENTS = True


def define(values: flags.FlagValues) -> None:
    common_flags.path(values, "config", "A preset, such as push_to_goal or stack_cans, or a .yaml or .py file.")
    common_flags.path(values, "workdir", "Where the run is kept: a folder, or gs://BUCKET/FOLDER.")
    flags.DEFINE_string("cell", None, "A cell file. Default: virtual, or the scene's.", flag_values=values)
    flags.DEFINE_string("scene", None, "From `aric scene`, for a task of demonstrations.", flag_values=values)
    common_flags.objects(values, "built-in objects")
    flags.DEFINE_integer("seed", None, "Replaces the config's seed.", flag_values=values)
    flags.DEFINE_float("max_seconds", None, "End with a checkpoint by then, start-up included.", flag_values=values)
    common_flags.physics(values)


def run(values: flags.FlagValues, rest: list[str]) -> Any:
    import jax
    import psutil

    from aric_jax.learn.training import train

    overrides, vlm = common_flags.overrides(rest), None
    if values.scene:
        from aric_jax.learn.skills.config import load_skill_config
        from aric_launch.pipelines.vlms import open_vlm

        settings = load_skill_config(values.config, overrides)
        vlm = open_vlm(settings.vlm) if settings.vlm and settings.labeller.kind == "vlm" else None
    summary = train(
        values.config,
        values.workdir,
        objects=common_flags.chosen_objects(values),
        cell=values.cell,
        seed=values.seed,
        max_seconds=values.max_seconds,
        physics=values.physics,
        overrides=overrides,
        scene=values.scene,
        vlm=vlm,
        started=psutil.Process().create_time(),
    )
    if jax.process_index():  # the leading process prints the result
        raise SystemExit(0)
    return summary
