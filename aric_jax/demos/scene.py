"""The scene folder of `aric scene`: the objects, and each demonstration both as recorded and as simulated."""

import dataclasses
import functools
import io
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from PIL import Image

from aric_jax.assets.casting import make_cast
from aric_jax.demos.keys import Track
from aric_jax.formats.arrays import read_arrays
from aric_jax.formats.asset import load_asset
from aric_jax.formats.cell import Cell
from aric_jax.formats.errors import InputError
from aric_jax.formats.files import PathLike, absolute
from aric_jax.formats.schema import Count, Section, Vector3, read_document
from aric_jax.formats.skills import SkillTask
from aric_jax.sim.cast import Cast
from aric_jax.sim.hand import Snapshot

MARKER = "scene.json"

_WIDEST = 400


class Match(Section):
    asset: str
    score: float | None
    """None if the config named it."""
    down: Vector3


class Outcome(Section):
    replayed: bool
    reason: str | None
    steps: int
    moved: float | None = None
    """The furthest that refinement moved an object, in metres."""
    turned: float | None = None


class Record(Section):
    format_version: Literal[1] = 1
    task: SkillTask
    cell: Cell
    labeller: str
    reduction: Count
    """The recorded frames are kept this many times smaller."""
    roles: dict[str, Match]
    others: tuple[str, ...]
    """What else stood on the table in the first frame. It is not simulated."""
    episodes: tuple[Outcome, ...]


class Demonstration(NamedTuple):
    """Row i belongs to the recording's frame i."""

    hands: np.ndarray  # (steps, 6) as recorded
    widths: np.ndarray
    targets: np.ndarray
    closed: np.ndarray
    estimated_poses: np.ndarray  # (roles, 7) before refinement; from here on, no rows if there was nothing to simulate
    simulated_hands: np.ndarray  # (steps + 1, 6)
    simulated_angles: np.ndarray
    simulated_poses: np.ndarray  # (steps + 1, bodies, 7)

    @property
    def track(self) -> Track:
        return Track(*self[:4])

    def moments(self, steps: Any) -> Snapshot:
        return Snapshot(self.simulated_hands[steps], self.simulated_angles[steps], self.simulated_poses[steps])


def reduction(cell: Cell) -> int:
    return -(-cell.cameras[cell.scene_name].lens.w // _WIDEST)


def write_frames(path: Path, frames: Iterable[tuple[np.ndarray, np.ndarray]], factor: int) -> Iterator[np.ndarray]:
    """Stores RGB and depth, reduced, and yields each reduced picture."""
    with zipfile.ZipFile(path, "w") as archive:
        for index, (rgb, depth) in enumerate(frames):
            height, width = (side // factor * factor for side in depth.shape)
            picture = Image.fromarray(rgb[:height, :width]).reduce(factor)
            millimetres = (1000 * depth[factor // 2 : height : factor, factor // 2 : width : factor] + 0.5).clip(
                0, 65535
            )
            with archive.open(f"{index:04}.jpg", "w") as file:
                picture.save(file, "JPEG", quality=93, subsampling=0)
            with archive.open(f"{index:04}.png", "w") as file:
                Image.fromarray(millimetres.astype(np.uint16)).save(file, "PNG", compress_level=1)
            yield np.asarray(picture)


@dataclasses.dataclass(frozen=True)
class Scene:
    path: Path
    record: Record

    @functools.cached_property
    def cast(self) -> Cast:
        task = self.record.task
        assets = [load_asset(self.path / "objects" / str(index)) for index in range(len(task.cast))]
        return make_cast(task, assets, np.array([self.record.roles[name].down for name in task.cast]))

    @property
    def replayed(self) -> list[int]:
        return [index for index, each in enumerate(self.record.episodes) if each.replayed]

    def demonstration(self, episode: int) -> Demonstration:
        return Demonstration(**read_arrays(self.path / "episodes" / f"{episode}.npz", Demonstration._fields))

    def frames(self, episode: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yields the reduced RGB and depth of each step."""
        path = self.path / "episodes" / f"{episode}.zip"
        try:
            with zipfile.ZipFile(path) as archive:
                for index in range(self.record.episodes[episode].steps):
                    rgb, depth = (
                        np.asarray(Image.open(io.BytesIO(archive.read(f"{index:04}.{kind}"))))
                        for kind in ("jpg", "png")
                    )
                    yield rgb, depth * np.float32(0.001)
        except (OSError, KeyError, zipfile.BadZipFile) as error:
            raise InputError(f"{path} is missing or damaged: {error}") from None


def load_scene(folder: PathLike) -> Scene:
    path = absolute(folder)
    if not (path / MARKER).is_file():
        raise InputError(f"{path} is not a scene: it has no {MARKER}. Make one with `aric scene`.")
    return Scene(path, read_document(Record, path / MARKER))
