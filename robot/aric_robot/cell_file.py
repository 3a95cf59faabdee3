"""Writes a new cell file (`aric cell`), and changes one without losing its comments."""

import contextlib
import io
import json
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2
import ruamel.yaml
import yaml

from aric_jax.formats.cell import Cell, cell_path, read_cell
from aric_jax.formats.errors import InputError
from aric_jax.formats.files import PathLike, absolute, atomic_file, write_text
from aric_jax.formats.schema import validate
from aric_robot.drivers import opencv
from aric_robot.drivers.camera import vendor_driver
from aric_robot.safety.envelope import default_box

_log = logging.getLogger(__name__)


def _plugged_in() -> list[dict[str, Any]]:
    found: list[dict[str, Any]] = []
    for driver in ("realsense", "kinect"):
        try:
            serials = vendor_driver(driver).plugged_in()
        except (InputError, RuntimeError) as error:
            _log.info("No %s cameras were looked for: %s", driver, error)
            continue
        extra = {"housing": [0.14, 0.045, 0.13]} if driver == "kinect" else {}
        found += [{"driver": driver, "device": serial, "depth": True, **extra} for serial in serials]
    # Depth cameras show up as plain ones too.
    plain = [path for path in opencv.plugged_in() if not (found and ("RealSense" in path or "Kinect" in path))]
    return found + [{"driver": "opencv", "device": path, "depth": False} for path in plain]


def _as_yaml(value: Any) -> str:
    return yaml.safe_dump([value], default_flow_style=True, width=2**20, allow_unicode=True).strip()[1:-1]


def write_cell(
    out: PathLike,
    address: str | None = None,
    centre: Sequence[float] | None = None,
    size: Sequence[float] | None = None,
    truth: PathLike | None = None,
) -> Path:
    """Writes a commented cell file with the cameras that are plugged in, ready for `calibrate`.

    Args:
        out: the new file.
        address: the controller's, or "virtual".
        centre: of the workspace, in the robot's base frame.
        size: of the workspace.
        truth: for a virtual cell, a cell file that says where its cameras and table are.
    """
    path = absolute(out)
    if path.exists() or path.suffix.lower() not in (".yaml", ".yml"):
        raise InputError(f"--out={path} must be a new file that ends in .yaml.")
    if truth is not None and address != "virtual":
        raise InputError("--truth describes a virtual cell, so it needs --address=virtual.")
    if address == "virtual":
        truth = truth or "virtual"
        model = read_cell(truth)
        kept = {"mount", "depth", "housing"}
        cameras = {name: each.model_dump(include=kept) | {"driver": "virtual"} for name, each in model.cameras.items()}
    else:
        model, found = read_cell("virtual"), _plugged_in()
        cameras = {f"camera{n + 1}" if n else "top": {"mount": "fixed"} | each for n, each in enumerate(found)}
    values = {
        "robot": {"address": address},
        "cameras": cameras or {"top": {"mount": "fixed", "driver": None}},
        "workspace": {"centre": centre or model.workspace.centre, "size": size or model.workspace.size},
        "virtual": {"truth": truth if truth in (None, "virtual") else str(cell_path(str(truth)))},
    }
    cell = validate(Cell, values, "the flags")
    environment = jinja2.Environment(trim_blocks=True, lstrip_blocks=True, keep_trailing_newline=True)
    environment.filters["value"] = _as_yaml
    template = environment.from_string(Path(__file__).with_name("cell.yaml.jinja").read_text(encoding="utf-8"))
    write_text(path, template.render(cell=cell, cameras=values["cameras"], found=bool(cameras), box=default_box(cell)))
    _log.info("Found %d cameras. Edit the file, and then run `aric calibrate` for each.", len(cameras))
    return path


class CellFile:
    """A cell file that calibration updates. The first change leaves the old text in NAME.previous.yaml."""

    def __init__(self, cell: PathLike, out: PathLike | None):
        self.cell, self._source = read_cell(cell), cell_path(cell)
        self.path = absolute(out) if out else None if cell == "virtual" else self._source
        if (
            self.path
            and self.path != self._source
            and (self.path.exists() or self.path.suffix not in (".yaml", ".yml"))
        ):
            raise InputError(f"--out={self.path} must be a new file that ends in .yaml.")
        self._editor, self._original = ruamel.yaml.YAML(), self._source.read_bytes()
        self._editor.preserve_quotes, self._editor.width = True, 120
        self._editor.indent(mapping=2, sequence=4, offset=2)
        self._document, self._changed = self._editor.load(self._original), False

    def update(self, section: Sequence[str], values: dict[str, Any]) -> None:
        """A value of None removes its key."""
        if self.path and not self._changed:
            self._changed = True
            self._keep_original(self.path)
        self._set(section, values)
        text = io.StringIO()
        self._editor.dump(self._document, text)
        plain = yaml.safe_load(text.getvalue())
        self.cell = validate(Cell, plain, self.path or self._source)
        if self.path:
            is_json = self.path.suffix.lower() == ".json"
            write_text(self.path, json.dumps(plain, indent=2) if is_json else text.getvalue())

    def _keep_original(self, path: Path) -> None:
        # A virtual cell takes its truth from its file, which must not move with what is believed of it.
        is_truth = self.cell.robot.address == "virtual" and self.cell.virtual.truth is None
        if is_truth or path == self._source:
            copy = path.with_name(f"{path.stem}.{'truth' if is_truth else 'previous'}{self._source.suffix}")
            with atomic_file(copy) as scratch:
                scratch.write_bytes(self._original)
            if is_truth:
                self._set(["virtual"], {"truth": copy.name})
        if path.parent != self._source.parent:
            for name, camera in self.cell.cameras.items():
                if camera.table_picture:
                    self._set(["cameras", name], {"table_picture": str(self._source.parent / camera.table_picture)})
            if self.cell.virtual.truth not in (None, "virtual"):
                self._set(["virtual"], {"truth": str(self._source.parent / str(self.cell.virtual.truth))})

    def _set(self, section: Sequence[str], values: dict[str, Any]) -> None:
        def spelled(mapping: Any, key: str) -> Any:
            return key if key in mapping else next((own for own in mapping if str(own).lower() == key.lower()), key)

        mapping = self._document
        for key in section:
            mapping = mapping.setdefault(spelled(mapping, key), ruamel.yaml.CommentedMap())
        is_new = not mapping
        for key, value in values.items():
            if value is None:
                with contextlib.suppress(KeyError):
                    del mapping[spelled(mapping, key)]
            elif is_new or spelled(mapping, key) in mapping:
                mapping[spelled(mapping, key)] = _on_lines(value)
            else:
                # The comment that heads the next section hangs on this one's last key.
                mapping.insert(max(len(mapping) - 1, 0), key, _on_lines(value))


def _on_lines(value: Any) -> Any:
    """Writes a matrix a row to a line, and anything else on one."""
    if isinstance(value, list) and value and isinstance(value[0], list):
        return list(map(_on_lines, value))
    if isinstance(value, list | dict):
        value = ruamel.yaml.CommentedSeq(value) if isinstance(value, list) else ruamel.yaml.CommentedMap(value)
        value.fa.set_flow_style()
    return value
