"""LeRobot v3.0 data sets: Parquet tables, and MP4 files that may hold several episodes each."""

import io
import json
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from aric_jax.formats.errors import InputError, suggestion
from aric_jax.formats.files import atomic_file, write_text
from aric_jax.formats.schema import read_values
from aric_jax.formats.video import video_writer

INFO = "meta/info.json"
MOST_EPISODES, MOST_FRAMES = 1000, 100_000

_FILE = "chunk-{chunk_index:03d}/file-{file_index:03d}"
_DEPTH_CODES = 4095
_DEPTH_DEFAULTS = {"depth_min": 0.01, "depth_max": 10.0, "shift": 3.5, "use_log": True}
_DAMAGE = (OSError, KeyError, IndexError, TypeError, ValueError, pa.ArrowException, av.FFmpegError)


class Vectors(NamedTuple):
    names: Sequence[str]
    values: np.ndarray  # (frames, names)


def _write_table(path: Path, table: pa.Table, **options: Any) -> None:
    with atomic_file(path) as scratch:
        pq.write_table(table, scratch, **options)


def _png(depth: np.ndarray) -> dict[str, Any]:
    Image.fromarray(depth).save(file := io.BytesIO(), "PNG", compress_level=1)
    return {"bytes": file.getvalue(), "path": None}


def _statistics(values: np.ndarray, frames: int, shape: tuple[int, ...]) -> dict[str, Any]:
    """Takes (samples, channels)."""
    found = {name: getattr(values, name)(axis=0).reshape(shape).tolist() for name in ("min", "max", "mean", "std")}
    return found | {"count": [frames]}


def _pooled(each: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    low, high, mean, std, count = (
        np.array([one[name] for one in each]) for name in ("min", "max", "mean", "std", "count")
    )
    middle = np.average(mean, 0, count[:, 0])
    spread = np.sqrt(np.average(std**2 + (mean - middle) ** 2, 0, count[:, 0]))
    pooled = {
        "min": low.min(axis=0),
        "max": high.max(axis=0),
        "mean": middle,
        "std": spread,
        "count": count.sum(axis=0),
    }
    return {name: value.tolist() for name, value in pooled.items()}


def append_episode(
    root: Path,
    fps: int,
    task: str,
    vectors: Mapping[str, Vectors],
    rgb: tuple[str, np.ndarray],
    depth: tuple[str, np.ndarray],
) -> None:
    """Each episode gets files of its own, and counts once `info.json` says so. Depth is uint16 millimetres."""
    old = read_values(root / INFO) if (root / INFO).is_file() else {"total_episodes": 0, "total_frames": 0}
    (rgb_key, pictures), (depth_key, depths) = rgb, depth
    number, first, (count, height, width) = old["total_episodes"], old["total_frames"], depths.shape
    file = _FILE.format(chunk_index=0, file_index=number)
    path = root / f"videos/{rgb_key}/{file}.mp4"
    with atomic_file(path) as scratch, video_writer(scratch, (width, height), fps, quality=15) as add:
        for picture in pictures:
            add(picture)
    frames = np.arange(count)
    counters: dict[str, np.ndarray] = {
        "timestamp": (frames / fps).astype(np.float32),
        "frame_index": frames,
        "episode_index": np.full(count, number),
        "index": first + frames,
        "task_index": np.zeros(count, int),
    }
    with ThreadPoolExecutor() as pool:
        images = pa.array(pool.map(_png, depths), pa.struct({"bytes": pa.binary(), "path": pa.string()}))
    lists = {
        key: pa.FixedSizeListArray.from_arrays(np.float32(v.values).ravel(), len(v.names)) for key, v in vectors.items()
    }
    _write_table(root / f"data/{file}.parquet", pa.table(lists | {depth_key: images} | counters), row_group_size=16)

    stats = {key: _statistics(each.values, count, (-1,)) for key, each in vectors.items()}
    stats |= {key: _statistics(values[:, None], count, (1,)) for key, values in counters.items()}
    stats[rgb_key] = _statistics(pictures[:, ::16, ::16].reshape(-1, 3) / 255, count, (3, 1, 1))
    stats[depth_key] = _statistics(depths[:, ::16, ::16].reshape(-1, 1) / 1, count, (1, 1, 1))
    row = {"episode_index": number, "tasks": [task], "length": count}
    row |= {"dataset_from_index": first, "dataset_to_index": first + count}
    for part in ("data", f"videos/{rgb_key}", "meta/episodes"):
        row |= {f"{part}/chunk_index": 0, f"{part}/file_index": number}
    row |= {f"videos/{rgb_key}/from_timestamp": 0.0, f"videos/{rgb_key}/to_timestamp": count / fps}
    row |= {f"stats/{key}/{name}": value for key, own in stats.items() for name, value in own.items()}
    _write_table(root / f"meta/episodes/{file}.parquet", pa.Table.from_pylist([row]))
    rows = _episode_rows(root)[: number + 1]
    pooled = {
        key: _pooled([{name: r[f"stats/{key}/{name}"] for name in own} for r in rows]) for key, own in stats.items()
    }
    write_text(root / "meta/stats.json", json.dumps(pooled, indent=1))

    # LeRobot reads the task's text as the index of a pandas frame.
    index = {"name": "task", "field_name": "task", "pandas_type": "unicode", "numpy_type": "object", "metadata": None}
    pandas = {"index_columns": ["task"], "column_indexes": [], "columns": [index]}
    tasks = pa.table({"task_index": [0], "task": [task]}).replace_schema_metadata({"pandas": json.dumps(pandas)})
    _write_table(root / "meta/tasks.parquet", tasks)
    axes = ["height", "width", "channels"]
    video = {"height": height, "width": width, "codec": "h264", "pix_fmt": "yuv420p", "fps": fps, "channels": 3}
    features = {
        **{key: {"dtype": "float32", "shape": [len(v.names)], "names": list(v.names)} for key, v in vectors.items()},
        rgb_key: {"dtype": "video", "shape": [height, width, 3], "names": axes}
        | {"info": {f"video.{name}": value for name, value in video.items()} | {"has_audio": False}},
        depth_key: {"dtype": "image", "shape": [height, width, 1], "names": axes}
        | {"info": {"is_depth_map": True, "depth_unit": "mm"}},
        **{key: {"dtype": values.dtype.name, "shape": [1], "names": None} for key, values in counters.items()},
    }
    info = {"codebase_version": "v3.0", "robot_type": "ur5e", "fps": fps, "chunks_size": MOST_EPISODES}
    info |= {"total_episodes": number + 1, "total_frames": first + count, "total_tasks": 1}
    info |= {"splits": {"train": f"0:{number + 1}"}, "data_path": f"data/{_FILE}.parquet"}
    info |= {"video_path": f"videos/{{video_key}}/{_FILE}.mp4", "features": features}
    write_text(root / INFO, json.dumps(info, indent=1))


def _episode_rows(root: Path) -> list[dict[str, Any]]:
    files = sorted(root.glob("meta/episodes/*/[!.]*.parquet"))
    return sorted((row for path in files for row in pq.read_table(path).to_pylist()), key=lambda r: r["episode_index"])


class Dataset:
    def __init__(self, root: Path):
        if not (root / INFO).is_file():
            raise InputError(f"{root} holds no demonstrations: it has no {INFO}. Make some with `aric record`.")
        self.root, self._info = root, read_values(root / INFO)
        if (version := self._info.get("codebase_version")) != "v3.0":
            raise InputError(
                f"{root} is LeRobot {version}, and aric reads v3.0. LeRobot has a script that converts it."
            )
        if self._info.get("storage_format") not in (None, "lerobot", "parquet"):
            raise InputError(f"{root} is stored as {self._info['storage_format']}; aric reads Parquet and MP4.")
        try:
            self.fps, self._features = float(self._info["fps"]), dict(self._info["features"])
            count = int(self._info["total_episodes"])
            if not 0 < count <= MOST_EPISODES:
                raise InputError(f"it has {count:,} episodes; it must have 1 to {MOST_EPISODES:,}")
            self._episodes = _episode_rows(root)[:count]
            if len(self._episodes) < count or not self.fps > 0:
                raise ValueError(f"meta/episodes describes {len(self._episodes)} of {count} episodes at {self.fps} fps")
            if max(each["length"] for each in self._episodes) > MOST_FRAMES:
                raise InputError(f"an episode has over {MOST_FRAMES:,} frames")
        except _DAMAGE as error:
            raise InputError(f"{root}/meta cannot be used: {error}") from None

    def __len__(self) -> int:
        return len(self._episodes)

    def feature(self, key: str) -> dict[str, Any]:
        if key not in self._features:
            raise InputError(f"{self.root} has no column '{key}'. {suggestion(key, self._features)}")
        return self._features[key]

    def _path(self, kind: str, part: str, episode: int, **more: str) -> Path:
        row = self._episodes[episode]
        name = self._info[kind].format(
            chunk_index=row[f"{part}/chunk_index"], file_index=row[f"{part}/file_index"], **more
        )
        if ".." in Path(name).parts or Path(name).is_absolute():
            raise ValueError(f"its {kind} leads out of its folder")
        return self.root / name

    def _cells(self, key: str, episode: int) -> Iterator[Any]:
        number = self._episodes[episode]["episode_index"]
        with pq.ParquetFile(self._path("data_path", "data", episode)) as file:
            for rows in file.iter_batches(16, columns=[key, "episode_index"]):
                yield from rows[key].filter(rows["episode_index"].to_numpy() == number).to_pylist()

    def numbers(self, key: str, episode: int) -> np.ndarray:
        """Returns (frames, values)."""
        self.feature(key)
        try:
            values = np.array(list(self._cells(key, episode)), float).reshape(self._episodes[episode]["length"], -1)
            if not values.size or not np.isfinite(values).all():
                raise ValueError("it is empty, or not finite")
        except _DAMAGE as error:
            raise InputError(f"{self.root}: '{key}' of episode {episode} cannot be read: {error}") from None
        return values

    def images(
        self, key: str, episode: int, depth_unit: float | None = None, depth: bool = False
    ) -> Iterator[np.ndarray]:
        """Yields RGB bytes or, for `depth`, metres with 0 for unknown."""
        feature, count = self.feature(key), 0
        notes = feature.get("info") or {}
        try:
            for count, image in enumerate(self._decoded(key, episode, depth), start=1):  # noqa: B007
                if depth and feature["dtype"] == "video":
                    yield _dequantised(image, {k: notes.get(f"video.{k}", v) for k, v in _DEPTH_DEFAULTS.items()})
                elif depth:
                    unit = notes.get("depth_unit") or ("m" if image.dtype.kind == "f" else "mm")
                    yield np.nan_to_num(
                        image.astype(np.float32) * (depth_unit or {"m": 1, "mm": 0.001}[unit]), posinf=0
                    )
                else:
                    yield image
            if count < self._episodes[episode]["length"]:
                raise ValueError(f"it ends after {count} frames")
        except _DAMAGE as error:
            raise InputError(f"{self.root}: '{key}' of episode {episode} cannot be read: {error}") from None

    def _decoded(self, key: str, episode: int, depth: bool) -> Iterator[np.ndarray]:
        kind, row = self._features[key]["dtype"], self._episodes[episode]
        if kind != "video":
            for cell in self._cells(key, episode):
                if kind != "image":
                    yield np.squeeze(np.array(cell))
                    continue
                image = Image.open(io.BytesIO(cell["bytes"]))
                yield np.asarray(image if depth else image.convert("RGB"))
            return
        start, left = row[f"videos/{key}/from_timestamp"], row["length"]
        path = self._path("video_path", f"videos/{key}", episode, video_key=key)
        with path.open("rb") as file, av.open(file, "r", format="mp4") as container:
            container.seek(int(start * av.time_base))
            for frame in container.decode(video=0):
                if frame.time > start - 0.5 / self.fps:
                    yield frame.to_ndarray(format="gray12le" if depth else "rgb24")
                    if not (left := left - 1):
                        return


def _dequantised(codes: np.ndarray, settings: Mapping[str, Any]) -> np.ndarray:
    low, high, shift, share = settings["depth_min"], settings["depth_max"], settings["shift"], codes / _DEPTH_CODES
    metres = (
        (low + shift) * ((high + shift) / (low + shift)) ** share - shift
        if settings["use_log"]
        else low + share * (high - low)
    )
    return np.where(codes > 0, metres, 0).astype(np.float32)
