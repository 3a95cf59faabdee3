"""A deployment's folder. Everything is on disk as soon as it has happened."""

import json
import re
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from aric_jax.formats.files import atomic_file
from aric_jax.formats.push_log import write_push_log
from aric_jax.formats.video import video_writer

FORMAT_VERSION = 1

_FRAMES_PER_SECOND = 5


class Log:
    def __init__(self, folder: Path):
        self.folder = folder
        self.events: list[dict[str, Any]] = []
        self.push_logs: dict[str, Path] = {}
        self._rows: dict[str, list[np.ndarray]] = {}

    def event(self, event: str, **values: Any) -> None:
        line = json.dumps(
            {"event": event, "time": round(time.time(), 3), **values}, default=lambda array: array.tolist()
        )
        self.events.append(json.loads(line))
        self.folder.mkdir(parents=True, exist_ok=True)
        with (self.folder / "log.jsonl").open("a", encoding="utf-8") as file:
            file.write(line + "\n")

    def picture(self, name: str, image: np.ndarray) -> str:
        with atomic_file(self.folder / name) as scratch:
            Image.fromarray(image).save(scratch, quality=88)
        return name

    def push(self, name: str, row: np.ndarray, speed: float) -> None:
        """Adds a row to an object's push log."""
        if name not in self.push_logs:
            stem = re.sub(r"[^\w-]+", "_", name)[:80]
            taken = any(path.stem.lower() == stem.lower() for path in self.push_logs.values())
            self.push_logs[name] = self.folder / "pushes" / f"{stem}{f'.{len(self.push_logs)}' * taken}.csv"
        self._rows.setdefault(name, []).append(row)
        write_push_log(self.push_logs[name], np.array(self._rows[name]), speed)

    @property
    def logged_pushes(self) -> int:
        return sum(map(len, self._rows.values()))

    def video(self, name: str, size: tuple[int, int]) -> AbstractContextManager[Callable[[np.ndarray], None]]:
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        return video_writer(self.folder / name, size, _FRAMES_PER_SECOND)
