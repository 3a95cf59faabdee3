"""Multiplies a train command into the runs of a sweep, and checks each before it waits in a queue."""

import dataclasses
import hashlib
import itertools
import math
import re
from collections.abc import Sequence
from pathlib import Path

from absl import flags

from aric_jax.formats.errors import InputError, suggestion
from aric_jax.formats.files import absolute
from aric_launch import common_flags, parsing, train

MOST_RUNS = 1000
"""Slurm's default limit on a job array."""


@dataclasses.dataclass(frozen=True)
class Run:
    workdir: Path
    command: tuple[str, ...]
    """What follows `aric`."""


def plan(command: Sequence[str], sweeps: Sequence[str]) -> tuple[Path, list[Run]]:
    """Returns the command's workdir and its runs. Without a sweep, the one run is in that workdir itself."""
    if list(command[:1]) != ["train"]:
        raise InputError("end with `-- train` and its flags, as in: -- train --config=push_to_goal --workdir=runs/a")
    axes = _axes(sweeps)
    if (count := math.prod(map(len, axes.values()))) > MOST_RUNS:
        raise InputError(f"--sweep makes {count:,} runs; a job array takes {MOST_RUNS:,}.")
    runs = []
    for values in itertools.product(*axes.values()):
        point = dict(zip(axes, values, strict=True))
        # Of two equal flags, the later counts.
        arguments = [*command[1:], *(f"--{key}={value}" for key, value in point.items())]
        root = _checked_workdir(arguments)
        folder = root / _folder_name(point)
        others = [word for word in arguments if not word.startswith("--workdir=")]
        runs.append(Run(folder, ("train", *others, f"--workdir={folder}")))
    return root, runs


def _axes(sweeps: Sequence[str]) -> dict[str, list[str]]:
    axes, known = {}, set(parsing.defined(train)) - {"workdir", "json"}
    for sweep in sweeps:
        key, _, text = sweep.removeprefix("--").partition("=")
        key = "seed" if key.lower() == "config.seed" else key  # a --seed would override it in every run
        values = [value.strip() for value in re.split(r",(?![^\[\]]*\])", text)]
        if key == "objects":
            values = [
                ",".join(map(str.strip, value.removeprefix("[").removesuffix("]").split(","))) for value in values
            ]
        if not all(values):
            raise InputError(f"--sweep={sweep} needs a key and its values, as in --sweep=seed=0,1.")
        if key not in known and not key.startswith("config."):
            raise InputError(f"--sweep={sweep}: a key is a flag of train, or config.a.b. {suggestion(key, known)}")
        if key in axes or len(set(values)) < len(values):
            raise InputError(f"--sweep={sweep} repeats {'a key' if key in axes else 'a value'}.")
        axes[key] = values
    return axes


def _folder_name(point: dict[str, str]) -> str:
    """Depends on the point alone, so that a sweep which is widened resumes the runs that it had."""
    exact = "_".join(sorted(f"{key.removeprefix('config.')}-{value}" for key, value in point.items()))
    plain = re.sub(r"[^A-Za-z0-9_.+-]+", "+", exact)[:200]
    return exact if plain == exact else f"{plain}_{hashlib.sha256(ascii(exact).encode()).hexdigest()[:6]}"


def _checked_workdir(arguments: Sequence[str]) -> Path:
    try:
        values, rest = parsing.parse(train, arguments)
    except flags.Error as error:
        raise InputError(f"train: {error}") from None
    if "://" in values.workdir:
        raise InputError(f"--workdir={values.workdir} must be a folder that the nodes share: Slurm writes logs there.")
    if values.max_seconds is not None and not values.max_seconds > 0:
        raise InputError("--max_seconds must be positive.")
    _check_inputs(values, rest)
    return absolute(values.workdir)


def _check_inputs(values: flags.FlagValues, rest: list[str]) -> None:
    """Reads what training would, but builds nothing and takes no device: this runs on a login node."""
    # A job imports this module too, and should not keep a second copy of JAX in memory.
    from aric_jax.assets.library import BUILT_IN, load_objects
    from aric_jax.formats.cell import load_cell
    from aric_jax.formats.presets import is_skill_config
    from aric_jax.learn.config import load_config
    from aric_jax.sim.engines import resolved

    overrides = common_flags.overrides(rest) | ({} if values.seed is None else {"seed": values.seed})
    skills = is_skill_config(values.config)
    if skills != bool(values.scene) or (skills and values.objects is not None):
        needs = "a --scene and no --objects" if skills else "no --scene"
        raise InputError(f"--config={values.config} takes {needs}.")
    if skills:
        from aric_jax.demos.scene import load_scene
        from aric_jax.learn.skills.config import load_skill_config

        load_skill_config(values.config, overrides)
        load_scene(values.scene)
    else:
        load_config(values.config, overrides)
        load_objects([name for name in common_flags.chosen_objects(values) or () if name not in BUILT_IN])
    if values.cell:
        load_cell(values.cell, scene=skills)
    if values.physics != "auto":
        resolved(values.physics)
