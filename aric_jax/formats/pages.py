"""Reports: HTML pages with one look and no script. Users' text stays text."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from aric_jax.formats.files import write_text


def chart(name: str, xs: Sequence[float], ys: Sequence[float], right: float) -> dict[str, Any]:
    """Scales a curve into a box 100 wide and 50 high."""
    low, high = min(0, *ys), 1.0 if name.endswith("success_rate") else max(0, *ys)
    scaled = zip(np.divide(xs, right) * 100, 50 - 50 * np.subtract(ys, low) / (high - low or 1), strict=True)
    points, title = [(round(x, 2), round(y, 2)) for x, y in scaled], name.replace("/", ": ").replace("_", " ")
    return {"title": title, "points": points, "low": low, "high": high, "last": ys[-1], "right": right}


def write_page(template: Path, path: Path, **values: Any) -> Path:
    """A template may include `head.html`, and `charts.html` if it is given `charts`."""
    loader = jinja2.FileSystemLoader([template.parent, Path(__file__).parent])
    write_text(path, jinja2.Environment(loader=loader, autoescape=True).get_template(template.name).render(values))
    return path
