"""The one error that users are meant to read."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """Bad input. The message names the file or setting, and the cause."""


def suggestion(word: str, choices: Iterable[str]) -> str:
    """Returns a sentence that offers the closest choice, or else all of them."""
    known = sorted(choices)
    close = difflib.get_close_matches(word.lower(), known, n=1)
    return f"Did you mean '{close[0]}'?" if close else f"Choose from: {', '.join(known)}."
