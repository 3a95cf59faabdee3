"""The pose log: a CSV file with a row for each pose, as hand-eye tools record them."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from aric_jax.formats import transforms
from aric_jax.formats.errors import InputError

MAX_BYTES = 100_000_000

_COLUMNS = ("t", "x", "y", "z", "qx", "qy", "qz", "qw")
_FURTHEST = 10.0


class PoseLog(NamedTuple):
    times: np.ndarray | None
    poses: np.ndarray  # (rows, 4, 4)


def read_pose_log(path: Path) -> PoseLog:
    """Reads `t, x, y, z, qx, qy, qz, qw`, perhaps without `t`. A header may put the columns in another order."""
    if not path.is_file():
        raise InputError(f"{path}: no such file.")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_BYTES // 1_000_000} MB.")
    header: list[str] = []
    rows: list[list[float]] = []
    for number, line in enumerate(path.read_text(encoding="utf-8-sig", errors="replace").splitlines(), start=1):
        line = line.replace('"', "").replace("\u2212", "-").strip(" \t,;")
        separator = ";" if ";" in line else "\t" if "\t" in line else "," if "," in line else None
        cells = [cell.strip().replace(",", ".") for cell in line.split(separator)]
        try:
            values = list(map(float, cells))
        except ValueError:
            if rows and not line.startswith("#"):
                raise InputError(f"{path}, line {number} is not a row of numbers.") from None
            names = [re.sub(r"[(\[](m|s)[)\]]|[#\s_]", "", cell.lower()) for cell in cells]
            header = [re.sub("^time.*", "t", name) for name in names] if "qw" in names else header
            continue
        if len(values) > 1 or (values and rows):
            if len(values) not in ([len(header)] if header else [len(rows[0])] if rows else [7, 8]):
                raise InputError(
                    f"{path}, line {number} has {len(values)} cells; a row is {', '.join(header or _COLUMNS)}."
                )
            rows.append(values)
    if not rows:
        raise InputError(f"{path} holds no poses. It must be UTF-8 text with rows of {', '.join(_COLUMNS)}.")
    columns = dict(zip(header or _COLUMNS[-len(rows[0]) :], np.array(rows).T, strict=True))
    if missing := [name for name in _COLUMNS[1:] if name not in columns]:
        raise InputError(f"{path} has no column named {missing[0]}.")
    poses = np.column_stack([columns[name] for name in ("x", "y", "z", "qw", "qx", "qy", "qz")])
    if not np.all(np.abs(np.linalg.norm(poses[:, 3:], axis=1) - 1) < 0.01):
        raise InputError(f"{path}: its qx, qy, qz and qw are not always a unit quaternion.")
    if not np.all(np.abs(poses[:, :3]) < _FURTHEST):
        raise InputError(f"{path}: its positions are not finite, or too large for metres.")
    if "t" in columns and not np.all(np.diff(columns["t"]) >= 0):
        raise InputError(f"{path}: its times do not always increase.")
    return PoseLog(columns.get("t"), transforms.from_pose(poses))
