"""Finds the file that `--config` means, and applies `--config.a.b=V` to its values."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from aric_jax.formats.cell import CONFIGS
from aric_jax.formats.errors import InputError, suggestion
from aric_jax.formats.files import PathLike, absolute
from aric_jax.formats.schema import read_values


def presets() -> list[str]:
    return sorted(path.stem for path in (CONFIGS / "tasks").glob("*.yaml"))


def config_path(config: PathLike) -> Path:
    path = CONFIGS / "tasks" / f"{config}.yaml" if config in presets() else absolute(config)
    if not path.suffix and not path.is_file():
        raise InputError(f"--config={config} is neither a file nor a preset. {suggestion(str(config), presets())}")
    return path


def is_skill_config(config: PathLike) -> bool:
    """Whether it is learned from demonstrations. The others are pushing tasks."""
    if (path := config_path(config)).suffix.lower() == ".py":
        return False
    task = next((value for key, value in read_values(path).items() if str(key).lower() == "task"), None)
    return isinstance(task, dict) and any(str(key).lower() in ("skills", "sentence", "roles") for key in task)


def overridden(values: dict[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    for dotted, value in overrides.items():
        *sections, name = str(dotted).split(".")
        section = values
        for key in sections:
            section = section.setdefault(key, {})
            if not isinstance(section, dict):
                raise InputError(f"--config.{dotted}: '{key}' is a single value, not a section.")
        section[name] = value
    return values
