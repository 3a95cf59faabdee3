"""The one error that users are meant to read."""

import difflib
import importlib.util
from collections.abc import Iterable


class InputError(ValueError):
    """Bad input. The message names the file or setting, and the cause."""


def suggestion(word: str, choices: Iterable[str]) -> str:
    """Returns a sentence that offers the closest choice, or else all of them."""
    known = sorted(choices)
    close = difflib.get_close_matches(word.lower(), known, n=1)
    return f"Did you mean '{close[0]}'?" if close else f"Choose from: {', '.join(known)}."


def require_extra(extra: str, *modules: str) -> None:
    """Raises an `InputError` that says how to install an extra, unless its modules are there."""
    if missing := [name for name in modules if importlib.util.find_spec(name) is None]:
        raise InputError(
            f"this needs the '{extra}' extra, and {missing[0]} is not installed. "
            f"In aric's folder, run: pip install '.[{extra}]'"
        )
