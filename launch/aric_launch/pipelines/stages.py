"""Runs a pipeline whose stages leave their results on disk, so that none is run again."""

import json
import logging
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from aric_jax.formats.errors import InputError
from aric_jax.formats.files import PathLike, absolute, new_folder, write_text

_FILE = "stages.json"

_log = logging.getLogger(__name__)


class Stages:
    def __init__(self, out: PathLike | None):
        self.folder = absolute(out) if out and Path(absolute(out), _FILE).is_file() else new_folder(out, "demo")
        self._path = self.folder / _FILE
        self.done: dict[str, Any] = json.loads(self._path.read_bytes()) if self._path.is_file() else {}

    def run(self, stages: Mapping[str, Callable[[], Any]]) -> None:
        if list(self.done) != list(stages)[: len(self.done)]:
            raise InputError(f"--out={self.folder} holds a run of another pipeline.")
        write_text(self._path, json.dumps(self.done))
        _log.info("If this is interrupted, go on with --out=%s", self.folder)
        for number, (name, stage) in enumerate(stages.items(), start=1):
            if name not in self.done:
                _log.info("%d/%d %s", number, len(stages), name.capitalize())
                self.done[name] = stage()
                write_text(self._path, json.dumps(self.done))
