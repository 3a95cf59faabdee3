"""The folder that `aric scan` fills. Its record holds what the robot did; all else can be worked out from that."""

from pathlib import Path
from typing import Any, Literal

from aric_jax.formats.cell import Cell
from aric_jax.formats.errors import InputError
from aric_jax.formats.files import write_text
from aric_jax.formats.schema import Section, Vector2, Vector3, read_document, to_json

MARKER = "scan.json"


class Push(Section):
    push: Vector3
    """(x, y, theta) in the table frame."""
    length: float
    speed: float
    refused: bool = False
    tipping: bool = False


class Round(Section):
    """Some pushes at one object, and the capture after them. The first round has no pushes."""

    start: Vector2 | None = None
    """Where that object stood, in the table frame,"""
    end: Vector2 | None = None
    """and where it was last seen."""
    pushes: tuple[Push, ...] = ()
    views: int | None = None
    """None until the capture is whole."""
    probing: bool = False
    """Whether the pushes were only to tell the object's friction. No capture follows those."""


class Record(Section):
    format_version: Literal[1] = 1
    cell: Cell
    virtual: bool = False
    rounds: tuple[Round, ...] = ()


class ScanFolder:
    def __init__(self, path: Path, cell: Cell | None = None, virtual: bool = False):
        """Opens a scan or, given a cell, starts one. Nothing is written yet."""
        self.path = path
        if (path / MARKER).is_file():
            self.record = read_document(Record, path / MARKER)
        elif cell is None:
            raise InputError(f"{path} is not a scan: it has no {MARKER}.")
        elif path.is_file() or any(path.glob("*")):
            raise InputError(f"--out={path} holds other files. Choose a new or empty folder.")
        else:
            self.record = Record(cell=cell, virtual=virtual)
        if cell is not None and (self.record.cell.as_trained(), self.record.virtual) != (cell.as_trained(), virtual):
            raise InputError(
                f"--out={path} holds a scan made in another cell, or before a calibration. Choose a new folder."
            )

    def save(self) -> None:
        write_text(self.path / MARKER, to_json(self.record))

    def _store(self, rounds: list[Round]) -> None:
        self.record = self.record.model_copy(update={"rounds": tuple(rounds)})
        self.save()

    def begin_round(self, **values: Any) -> None:
        self._store([*self.record.rounds, Round(**values)])

    def update_round(self, **changes: Any) -> None:
        *earlier, last = self.record.rounds
        self._store([*earlier, Round(**(dict(last) | changes))])

    @property
    def pushes(self) -> int:
        return sum(len(each.pushes) for each in self.record.rounds)

    def capture(self, round: int) -> Path:
        return self.path / "captures" / f"{round:02}"

    def look(self, round: int, pushes: int) -> Path:
        """The fixed camera's frame after some of a round's pushes."""
        return self.path / "looks" / f"{round:02}-{pushes:02}.npz"

    def things(self, round: int) -> Path:
        return self.path / "rounds" / f"{round:02}.npz"
