"""Write a run's best policy as a self-contained bundle.

Example: aric export --workdir=runs/mug --out=policies/mug
"""

from typing import Any

from absl import flags

from aric_launch import common_flags


def define(values: flags.FlagValues) -> None:
    common_flags.path(values, "workdir", "A workdir of `aric train`.")
    common_flags.path(values, "out", "The bundle folder to create.")
    common_flags.overwrite(values, "a bundle")


def run(values: flags.FlagValues, _: list[str]) -> dict[str, Any]:
    from aric_jax.learn.policy import export

    return {"path": export(values.workdir, values.out, values.overwrite)}
