"""Reports: HTML pages with one look and no script. Users' text stays text."""

import base64
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from aric_jax.formats.files import write_text

_SHARES = ("success_rate", "nudged_success", "accuracy", "share", "hard_states")


def _round_up(value: float) -> float:
    """Returns the next of 1, 2 and 5 times a power of ten, or 0."""
    power = 10.0 ** np.floor(np.log10(value)) if value > 0 else 0
    return next(step * power for step in (1, 2, 5, 10) if step * power >= value)


def chart(name: str, xs: Sequence[float], ys: Sequence[float], right: float) -> dict[str, Any]:
    """Scales a curve into a box 100 wide and 50 high."""
    is_share = name.endswith(_SHARES)
    low, high = (0, 1) if is_share else (0 - _round_up(-min(0, *ys)), _round_up(max(0, *ys)))
    scaled = zip(np.divide(xs, right) * 100, 50 - 50 * np.subtract(ys, low) / (high - low or 1), strict=True)

    def text(value: float) -> str:
        return f"{100 * value:.3g}%" if is_share else f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"

    return {
        "title": name.replace("/", ": ").replace("_", " "),
        "points": [(round(x, 2), round(y, 2)) for x, y in scaled],
        "ticks": [text(each) for each in (high, (high + low) / 2, low)],
        "last": text(ys[-1]),
        "right": right,
    }


def embedded(film: Path) -> str | None:
    """Returns a WebP file, if it is there, as an address with which a page can be sent on its own."""
    return f"data:image/webp;base64,{base64.b64encode(film.read_bytes()).decode()}" if film.exists() else None


def write_page(template: Path, path: Path, **values: Any) -> Path:
    """A template may include `head.html`, and `charts.html` if it is given `charts`."""
    loader = jinja2.FileSystemLoader([template.parent, Path(__file__).parent])
    write_text(path, jinja2.Environment(loader=loader, autoescape=True).get_template(template.name).render(values))
    return path
