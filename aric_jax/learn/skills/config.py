"""Everything that defines a run on a skill task."""

from collections.abc import Mapping
from typing import Any, Literal

from aric_jax.formats.errors import InputError
from aric_jax.formats.files import PathLike
from aric_jax.formats.presets import config_path, is_skill_config, overridden
from aric_jax.formats.schema import Section, read_values, validate
from aric_jax.formats.skills import SkillTask, VlmSettings


class SkillConfig(Section):
    format_version: Literal[1] = 1
    task: SkillTask
    vlm: VlmSettings | None = None


def load_skill_config(config: PathLike, overrides: Mapping[str, Any] | None = None) -> SkillConfig:
    """Reads a preset or a YAML file. A role's `object` that is a folder may be relative to that file."""
    path = config_path(config)
    if not is_skill_config(config):
        raise InputError(f"--config={config} is no task of skills: its `task` has no `skills` and no `sentence`.")
    settings = validate(SkillConfig, overridden(read_values(path), overrides or {}), f"--config={config}")
    roles = {
        name: role.model_copy(update={"object": str((path.parent / role.object).resolve())})
        for name, role in settings.task.roles.items()
        if role.object and (path.parent / role.object / "asset.json").is_file()
    }
    return settings.model_copy(update={"task": settings.task.model_copy(update={"roles": settings.task.roles | roles})})
