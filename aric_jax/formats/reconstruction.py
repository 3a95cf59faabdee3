"""The folder that `aric reconstruct` fills. Its record grows as each step finishes, so that a run can be resumed."""

from pathlib import Path
from typing import Any, Literal

from aric_jax.formats.errors import InputError
from aric_jax.formats.files import write_text
from aric_jax.formats.schema import Section, read_document, to_json

MARKER = "reconstruction.json"


class Built(Section):
    number: int
    """Its label in the masks."""
    name: str
    """Of its asset folder."""
    completeness: float
    views: int
    seconds: float


class Record(Section):
    format_version: Literal[1] = 1
    inputs: dict[str, Any]
    """A digest of the capture, and the settings."""
    segmented: bool = False
    asset_from_scene: tuple[tuple[float, ...], ...] | None = None
    asset_from_capture: tuple[tuple[float, ...], ...] | None = None
    """The identity, for a capture in metres."""
    objects: tuple[Built, ...] = ()
    skipped: dict[int, str] = {}  # noqa: RUF012


def open_record(folder: Path, inputs: dict[str, Any]) -> Record:
    """Returns the record of an earlier run on the same inputs, or else a new one. Nothing is written yet."""
    if not (folder / MARKER).is_file():
        if folder.is_file() or any(folder.glob("*")):
            raise InputError(f"--out={folder} holds other files. Choose a new or empty folder.")
        return Record(inputs=inputs)
    record = read_document(Record, folder / MARKER)
    if changed := [key for key, value in inputs.items() if record.inputs.get(key) != value]:
        raise InputError(f"--out={folder} holds a reconstruction with another {changed[0]}. Choose a new folder.")
    return record


def update_record(folder: Path, record: Record, **changes: Any) -> Record:
    record = Record.model_validate(record.model_dump() | changes)
    write_text(folder / MARKER, to_json(record))
    return record
