"""What all benchmarks share: the objects, and rows that survive an interruption."""

import contextlib
import csv
import dataclasses
import importlib.metadata
import json
import logging
import os
import platform
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from aric_jax.assets.importer import import_mesh
from aric_jax.assets.library import load_objects
from aric_jax.formats.asset import Asset
from aric_jax.formats.errors import InputError
from aric_jax.formats.files import PathLike, absolute, write_text
from aric_jax.sim.mapping import usable_cores

YCB_FOUR = ("banana", "mustard_bottle", "mug", "sugar_box")
BUILT_IN_FOUR = ("banana", "bottle", "mug", "cereal_box")

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Bench:
    data: Path | None
    out: Path

    def ycb_masses(self) -> dict[str, float]:
        if self.data is None or not (self.data / "ycb" / "masses.csv").is_file():
            raise InputError("--data must name a folder that holds ycb/masses.csv and ycb/NAME/textured.obj.")
        with (self.data / "ycb" / "masses.csv").open(encoding="utf-8-sig") as file:
            return {row["name"]: float(row["mass_kg"]) for row in csv.DictReader(file)}

    def ycb(self, name: str) -> Path:
        """Returns a YCB object's asset folder, importing it the first time."""
        mass, folder = self.ycb_masses()[name], self.out / "objects" / name
        if not folder.exists():
            import_mesh(Path(str(self.data), "ycb", name, "textured.obj"), folder, mass)
        return folder

    def assets(self, ycb: Sequence[str] = YCB_FOUR, built_in: Sequence[str] = BUILT_IN_FOUR) -> list[Asset]:
        return load_objects([self.ycb(name) for name in ycb] if self.data else built_in)

    def objects_flag(self, ycb: Sequence[str] = YCB_FOUR, built_in: Sequence[str] = BUILT_IN_FOUR) -> str:
        return "--objects=" + ",".join(str(asset.path) for asset in self.assets(ycb, built_in))

    def row_path(self, name: str) -> Path:
        return self.out / "rows" / ("ycb" if self.data else "built_in") / f"{name}.json"

    def row(self, name: str, measure: Callable[[], Any]) -> Any:
        """Measures one row, unless an earlier run in this folder did."""
        if not (path := self.row_path(name)).exists():
            _log.info("Measuring %s", name)
            write_text(path, json.dumps(measure()))
        return json.loads(path.read_text())

    def machine(self) -> dict[str, Any]:
        versions = {name: importlib.metadata.version(name) for name in ("jax", "mujoco-core")}
        return {
            "data": self.data,
            "cores": usable_cores(),
            "python": platform.python_version(),
            **versions,
        }


@contextlib.contextmanager
def open_bench(data: PathLike | None, out: PathLike | None) -> Iterator[Bench]:
    with tempfile.TemporaryDirectory() as scratch:
        yield Bench(absolute(data) if data else None, absolute(out or scratch))


def megabytes(usage: Any) -> int:
    """Returns the peak memory in a process's resource usage."""
    return round(usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10))


def run_aric(*arguments: object, cache: Path | None = None) -> dict[str, Any]:
    """Runs a command as a user would, by default with nothing compiled. Adds its memory and processor time."""
    with tempfile.TemporaryDirectory() as empty, tempfile.TemporaryFile("w+") as output:
        command = [sys.executable, "-m", "aric_launch", *map(str, arguments), "--json"]
        variables = {
            "JAX_COMPILATION_CACHE_DIR": str(cache or empty),
            "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0.1",
        }
        process = subprocess.Popen(command, stdout=output, env=os.environ | variables)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            raise InputError(f"`aric {arguments[0]}` failed; its message is above.")
        output.seek(0)
        return json.load(output) | {
            "peak_megabytes": megabytes(usage),
            "processor_seconds": round(usage.ru_utime + usage.ru_stime),
        }
