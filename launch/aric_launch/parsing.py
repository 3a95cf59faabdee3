"""Reads a command's flags."""

from collections.abc import Sequence
from types import ModuleType

from absl import flags

from aric_jax.formats.errors import InputError, suggestion


def defined(command: ModuleType) -> flags.FlagValues:
    values = flags.FlagValues()
    command.define(values)
    flags.DEFINE_bool("json", False, "Print the result as one JSON object.", flag_values=values)
    return values


def parse(command: ModuleType, arguments: Sequence[str]) -> tuple[flags.FlagValues, list[str]]:
    """Returns the flags and the other words. Those of a command that wraps another are what follows `--`."""
    values, wraps, wrapped = defined(command), getattr(command, "WRAPS_COMMAND", False), []
    if wraps and "--" in arguments:
        cut = arguments.index("--")
        wrapped = [word for word in arguments[cut + 1 :] if word != "--json"]
        arguments = [*arguments[:cut], *["--json"] * ("--json" in arguments[cut:])]
    rest = values(["aric", *arguments], known_only=True)[1:]
    if rest and wraps and not rest[0].startswith("--"):
        raise InputError(f"unexpected argument '{rest[0]}'. Flags are written --name=value, and a command follows --.")
    for word in rest:
        if word.startswith("--") and not (word.startswith("--config.") and "config" in values):
            raise InputError(f"unknown flag {word}. {suggestion(word.split('=')[0], (f'--{name}' for name in values))}")
    if rest and not getattr(command, "TAKES_ARGUMENTS", False):
        raise InputError(f"unexpected argument '{rest[0]}'. Flags are written --name=value.")
    return values, rest + wrapped
