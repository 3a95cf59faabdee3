"""Fits a run's environments and batches to its devices. The defaults and the presets are written for a small CPU."""

import math
from collections.abc import Collection
from typing import Any, TypeVar

import jax

from aric_jax.formats.errors import InputError
from aric_jax.formats.files import PathLike
from aric_jax.formats.presets import presets
from aric_jax.formats.schema import Section

S = TypeVar("S", bound=Section)

PUSHING = {
    "training.environments": 8,
    "training.updates_per_step": 3,
    "training.steps": 2,
    "training.replay_size": 2,
    "training.validate_every": 2,
    "tac.batch_size": 4,
    "tac.actor_batch_size": 4,
}
"""The factors for an accelerator, on which a wide step costs little more than a narrow one: a quarter as many steps."""
SKILLS = {"training.environments": 4, "training.eye_batch_size": 4, "tac.batch_size": 2, "tac.actor_batch_size": 2}

_SPLIT = ("environments", "batch_size", "actor_batch_size", "eye_batch_size")


def sized(
    settings: S, factors: dict[str, int], config: PathLike, overridden: Collection[str], devices: int, earlier: S | None
) -> S:
    """Leaves alone what a flag or the user's own file sets. A run that resumes keeps its `earlier` sizes."""
    flags = {key.lower() for key in overridden}
    for key, factor in factors.items():
        part, name = key.split(".")
        section: Any = getattr(settings, part)
        value, step = getattr(section, name), devices if name in _SPLIT else 1
        if not (key in flags or (name in section.model_fields_set and (part in flags or config not in presets()))):
            value = step * math.ceil(value * (1 if jax.default_backend() == "cpu" else factor) / step)
            stored = getattr(getattr(earlier, part), name) if earlier else value
            value = max(stored, value) if name == "steps" else stored
        if value % step:
            raise InputError(f"{key} is {value}, which cannot be split evenly over {devices} devices.")
        settings = settings.model_copy(update={part: section.model_copy(update={name: value})})
    return settings
