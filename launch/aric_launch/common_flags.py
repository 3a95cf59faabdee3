"""Flags that several commands share."""

import contextlib
from typing import Any

from absl import flags

from aric_jax.formats.errors import InputError

SKILL_PRESETS = "lift_banana, lift_mustard, press_button, insert_pen, apple_in_bowl, stack_cans, or a .yaml file."


def path(values: flags.FlagValues, name: str, help_text: str) -> None:
    """Defines a path that must be given."""
    flags.DEFINE_string(name, None, f"{help_text} Required.", flag_values=values)
    flags.register_validator(name, bool, f"--{name} is required.", flag_values=values)


def physics(values: flags.FlagValues) -> None:
    help_text = "native, mjx or warp; auto is native on a CPU and mjx elsewhere."
    flags.DEFINE_string("physics", "auto", help_text, flag_values=values)


def objects(values: flags.FlagValues, default: str) -> None:
    help_text = f"Asset folders or built-in names, separated by commas. Default: {default}."
    flags.DEFINE_list("objects", None, help_text, flag_values=values)


def chosen_objects(values: flags.FlagValues) -> list[str] | None:
    return None if values.objects is None else [name for name in values.objects if name]


def overwrite(values: flags.FlagValues, what: str) -> None:
    flags.DEFINE_bool("overwrite", False, f"Replace {what} that is already at --out.", flag_values=values)


def pair(values: flags.FlagValues, name: str, help_text: str) -> None:
    flags.DEFINE_string(name, None, help_text, flag_values=values)


def numbers(name: str, text: str, count: int) -> list[float]:
    with contextlib.suppress(ValueError):
        if len(parsed := list(map(float, text.strip("()[] ").split(",")))) == count:
            return parsed
    raise InputError(f"--{name}={text} must be {count} numbers with commas between them.")


def chosen_pair(values: flags.FlagValues, name: str) -> list[float] | None:
    return None if values[name].value is None else numbers(name, values[name].value, 2)


def overrides(words: list[str]) -> dict[str, Any]:
    import yaml

    found, remaining = {}, iter(words)
    for word in remaining:
        if not word.startswith("--config."):
            raise InputError(f"unexpected argument '{word}'. Flags are written --name=value.")
        name, equals, text = word.removeprefix("--config.").partition("=")
        text = text if equals else next(remaining, "")
        try:
            found[name] = yaml.safe_load(f"[{text.strip('[]() ')}]" if "," in text else text)
        except yaml.YAMLError:
            raise InputError(f"--config.{name}: cannot read the value '{text}'.") from None
    return found
