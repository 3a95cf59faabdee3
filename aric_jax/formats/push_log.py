"""The push log: a CSV file with a row for each straight push of one object."""

import csv
import io
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from aric_jax.formats.errors import InputError
from aric_jax.formats.files import write_text

BEFORE, AFTER, TIP = ("x0", "y0", "theta0"), ("x1", "y1", "theta1"), ("tip_x0", "tip_y0", "tip_x1", "tip_y1")
SPEED = "pusher_speed"
MAX_PUSHES = 200_000
MAX_BYTES = 100_000_000

_LONGEST_PUSH, _FURTHEST = 0.5, 10.0  # metres
_LARGEST_ANGLE, _LARGEST_TURN = 4 * np.pi, 2.5


class PushLog(NamedTuple):
    before: np.ndarray  # (pushes, 3) x, y and theta of the mesh's frame
    after: np.ndarray | None
    tip: np.ndarray  # (pushes, 2, 2) the pusher's centre at the start and at the end
    speed: float | None = None

    def select(self, rows: np.ndarray) -> "PushLog":
        return PushLog(self.before[rows], None if self.after is None else self.after[rows], self.tip[rows], self.speed)


def wrapped(angle: np.ndarray) -> np.ndarray:
    return (angle + np.pi) % (2 * np.pi) - np.pi


def read_push_log(path: Path, need_after: bool = True) -> PushLog:
    """Reads a log as spreadsheets save it. The poses after the pushes may be optional."""
    if not path.is_file():
        raise InputError(f"{path}: no such file.")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_BYTES // 1_000_000} MB.")
    header, rows = _table(path)
    if not 0 < len(rows) <= MAX_PUSHES:
        raise InputError(f"{path} holds {len(rows)} pushes; it must hold 1 to {MAX_PUSHES:,}.")

    def columns(names: tuple[str, ...]) -> np.ndarray:
        for name in names:
            if header.count(name) != 1:
                raise InputError(f"{path} has {'more than one' if name in header else 'no'} column named {name}.")
        return np.array([[_number(path, line, name, row[header.index(name)]) for name in names] for line, row in rows])

    has_after = all(name in header and all(row[header.index(name)].strip() for _, row in rows) for name in AFTER)
    log = PushLog(columns(BEFORE), columns(AFTER) if need_after or has_after else None, columns(TIP).reshape(-1, 2, 2))
    _check_units(path, log, [line for line, _ in rows])
    return log._replace(speed=float(np.median(columns((SPEED,))))) if SPEED in header else log


def _table(path: Path) -> tuple[list[str], list[tuple[int, list[str]]]]:
    """Returns the column names, and each row with its line number. The header is the first line that names x0."""
    lines = path.read_text(encoding="utf-8-sig", errors="replace").split("\n")
    for start, line in enumerate(lines):
        for delimiter in ",;\t|" if "x0" in line.lower() else "":
            header = [_name(cell) for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]
            if "x0" in header and len(header) > 1:
                return header, _rows(path, header, lines, start, delimiter)
    raise InputError(f"{path} has no header. It must be UTF-8 text with the columns {','.join(BEFORE + AFTER + TIP)}.")


def _name(cell: str) -> str:
    """Reads 'Tip X0 (m)' as tip_x0. Any other unit stays in the name, so that the column is not mistaken."""
    return re.sub(r"[\s-]+", "_", re.sub(r"[(\[](m|rad|m/s)[)\]]", "", cell.lower()).strip(" #\t\u00a0"))


def _rows(path: Path, header: list[str], lines: list[str], start: int, delimiter: str) -> list[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO("\n".join(lines[start + 1 :])), delimiter=delimiter, skipinitialspace=True)
    rows = []
    try:
        for row in reader:
            line = start + 1 + reader.line_num
            if not "".join(row).strip() or row[0].startswith("#") or list(map(_name, row)) == header:
                continue
            if "".join(row[len(header) :]).strip():
                raise InputError(f"{path}, line {line} has more cells than the header. Decimal commas need semicolons.")
            rows.append((line, row + [""] * (len(header) - len(row))))
    except csv.Error as error:
        raise InputError(f"{path}, line {start + 1 + reader.line_num}: {error}") from None
    return rows


def _number(path: Path, line: int, column: str, cell: str) -> float:
    """No value in metres or radians reaches a thousand, so a comma is always a decimal one."""
    try:
        if np.isfinite(value := float(cell.replace(",", ".").replace("\u2212", "-"))):
            return value
    except ValueError:
        pass
    raise InputError(f"{path}, line {line}: {column} is {cell.strip()!r}, which is not a number.")


def _check_units(path: Path, log: PushLog, lines: list[int]) -> None:
    lengths = np.linalg.norm(log.tip[:, 1] - log.tip[:, 0], axis=1)
    poses = log.before if log.after is None else np.vstack([log.before, log.after])
    if np.median(lengths) > _LONGEST_PUSH or np.median(np.abs(poses[:, :2]).max(axis=1)) > _FURTHEST:
        raise InputError(f"{path}: its lengths are too large for metres. Convert millimetres or centimetres to metres.")
    if lengths.max() > _LONGEST_PUSH:
        raise InputError(
            f"{path}, line {lines[lengths.argmax()]}: a push of {lengths.max():.3g} m is over {_LONGEST_PUSH} m."
        )
    # Angles need not be wrapped, so a long log may reach large ones. But then they come in small steps.
    steps = np.diff(poses[:, 2]) if log.after is None else log.after[:, 2] - log.before[:, 2]
    if np.abs(poses[:, 2]).max() > _LARGEST_ANGLE and (not len(steps) or np.median(np.abs(steps)) > _LARGEST_TURN):
        raise InputError(f"{path}: its angles are too large for radians. Convert degrees to radians.")


def write_push_log(path: Path, rows: np.ndarray, pusher_speed: float) -> None:
    """Takes (pushes, 10): the pose before, the pose after, and the tip's start and end."""
    lines = [
        ",".join([*BEFORE, *AFTER, *TIP, SPEED]),
        *(",".join(f"{x:.6f}" for x in (*row, pusher_speed)) for row in rows),
    ]
    write_text(path, "\n".join(lines) + "\n")


def write_poses(path: Path, poses: np.ndarray) -> None:
    write_text(path, "".join([",".join(AFTER) + "\n", *(f"{x:.6f},{y:.6f},{theta:.6f}\n" for x, y, theta in poses)]))
