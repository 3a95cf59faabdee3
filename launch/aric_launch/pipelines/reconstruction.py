"""From a capture folder to asset folders: perception makes the meshes, and `import_mesh` makes assets of them."""

import dataclasses
import hashlib
import logging
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from tqdm import tqdm

from aric_jax.assets.importer import import_mesh
from aric_jax.formats.asset import load_asset
from aric_jax.formats.capture import Capture, read_capture
from aric_jax.formats.errors import InputError, suggestion
from aric_jax.formats.files import PathLike, absolute, atomic_file
from aric_jax.formats.pages import write_page
from aric_jax.formats.reconstruction import Built, Record, open_record, update_record
from aric_perception import models, pictures
from aric_perception.clouds import write_cloud
from aric_perception.completeness import DEFAULT, PRESETS, completeness
from aric_perception.geometry import shape
from aric_perception.geometry.surfels import SurfelSettings
from aric_perception.scene import Scene, check_scale, prepare
from aric_perception.segmentation import objects
from aric_perception.segmentation.given import given_labels
from aric_perception.segmentation.sam import Sam

_COLOURS = [0, 0, 0, *np.random.default_rng(1).integers(70, 256, 3 * 255).tolist()]

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Reconstruction:
    objects: list[dict[str, Any]]
    """Each one's `path`, `completeness`, `extents`, `cloud`, and the `seconds` that it took after segmentation."""
    skipped: list[str]
    report: Path


def reconstruct(
    capture: PathLike,
    out: PathLike,
    clicks: Sequence[tuple[float, float]] = (),
    ignore_masks: bool = False,
    height: float | None = None,
    scale: float | None = None,
    table: Sequence[float] | None = None,
    constants: str = DEFAULT,
    sam: str = models.SAM,
    steps: int = SurfelSettings().steps,
) -> Reconstruction:
    """Makes an asset folder of each object in a capture. Run again with the same arguments, it resumes.

    Args:
        capture: a nerfstudio or COLMAP folder.
        out: the folder to fill.
        clicks: a column and a row on each wanted object, in the first photograph. By default all are looked for.
        ignore_masks: segments anew, though the capture has masks.
        height: of the tallest object in metres, for a capture without a scale;
        scale: or the metres in one of its units.
        table: (a, b, c, d) with ax + by + cz + d = 0 on it, in the capture's units. By default it is looked for.
        constants: of the completeness score: "fitted", "paper" or "authors_code".
        sam: a SAM 2 model's name on Hugging Face, or its folder.
        steps: of the surfels' optimisation.
    """
    source, folder = read_capture(capture), absolute(out)
    check_scale(source, scale, height)
    if constants not in PRESETS or not 3 <= steps <= 100_000:
        raise InputError(f"--steps must be 3 or more, and --constants a preset. {suggestion(constants, PRESETS)}")
    lens = source.photos[0].intrinsics
    if any(not (0 <= x < lens.w and 0 <= y < lens.h) for x, y in clicks):
        raise InputError(f"--clicks must lie within the {lens.w}x{lens.h} pixels of {source.photos[0].image}.")
    settings = {
        "clicks": [list(click) for click in clicks],
        "ignore_masks": ignore_masks,
        "height": height,
        "scale": scale,
    }
    settings |= {"table": table and list(table), "constants": constants, "sam": sam, "steps": steps}
    record = open_record(folder, {"capture": _digest(source), **settings})

    _log.info("Reading %d views, and checking their poses", len(source.photos))
    scene = prepare(source, None if height else scale or 1.0, table)
    masks_given = not ignore_masks and not clicks and any(view.labels is not None for view in scene.views)
    paths = [folder / "masks" / f"{index:03}.png" for index in range(len(scene.views))]
    if not record.segmented:
        shrink = scene.views[0].lens.w / lens.w
        prompts = [objects.Click(0, shrink * np.array(click, float)) for click in clicks]
        labels = (
            given_labels(scene.views, scene.floor)
            if masks_given
            else objects.find_objects(Sam(sam), scene.views, scene.floor, prompts)
        )
        if not objects.numbers(labels):
            raise InputError(
                f"{source.path}: no object shows in enough views. Click on one in the first: --clicks=X,Y."
            )
        record = update_record(folder, record)
        for path, image in zip(paths, labels, strict=True):
            _write_labels(path, image)
        record = update_record(folder, record, segmented=True)
    labels = [np.asarray(Image.open(path)) for path in paths]

    builder = _Builder(folder, record, scene, labels, source.metric and scale is None and height is None)
    try:
        for number in builder.waiting():
            builder.build(number)
    finally:
        result = _report(folder, builder.record)
    if not result.objects:
        raise InputError(f"{source.path}: nothing could be reconstructed. {result.skipped[0]}")
    return result


def _digest(capture: Capture) -> str:
    digest = hashlib.sha256()
    for photo in capture.photos:
        files = [(path.name, path.stat().st_size) for path in (photo.image, photo.mask, photo.depth) if path]
        digest.update(
            repr((files, photo.intrinsics, photo.distortion, photo.world_from_camera.round(6).tolist())).encode()
        )
    return digest.hexdigest()[:16]


def _write_labels(path: Path, labels: np.ndarray) -> None:
    image = Image.fromarray(labels)
    image.putpalette(_COLOURS)
    with atomic_file(path) as scratch:
        image.save(scratch)


@dataclasses.dataclass
class _Builder:
    folder: Path
    record: Record
    scene: Scene
    labels: list[np.ndarray]
    keeps_frame: bool

    def _outline(self, number: int) -> shape.Outline:
        return shape.outline(self.scene.views, objects.silhouettes(self.labels, number), self.scene.floor)

    def waiting(self) -> list[int]:
        done = {each.number for each in self.record.objects} | set(self.record.skipped)
        numbers = [number for number in objects.numbers(self.labels) if number not in done]
        if self.record.inputs["height"] and self.record.asset_from_scene is None and len(numbers) > 1:
            numbers.sort(key=lambda number: -self._outline(number).height)  # the tallest sets the scale
        return numbers

    def _frame(self, height: float) -> np.ndarray:
        """Returns `asset_from_scene`, which is settled with the first object."""
        if self.record.asset_from_scene is None:
            stretch = self.record.inputs["height"] / height if self.record.inputs["height"] else 1
            frame = np.linalg.inv(self.scene.scene_from_capture) if self.keeps_frame else np.diag([stretch] * 3 + [1])
            whole = (frame @ self.scene.scene_from_capture).round(12)
            self.record = update_record(
                self.folder, self.record, asset_from_scene=frame.tolist(), asset_from_capture=whole.tolist()
            )
        return np.array(self.record.asset_from_scene)

    def build(self, number: int) -> None:
        name, began = f"object-{number}", time.perf_counter()
        try:
            built = self._build(number, name)
        except InputError as error:
            _log.warning("Skipped %s: %s", name, error)
            self.record = update_record(
                self.folder, self.record, skipped=self.record.skipped | {number: f"{name}: {error}"}
            )
            return
        done = Built(
            number=number, name=name, completeness=built[0], views=built[1], seconds=time.perf_counter() - began
        )
        self.record = update_record(self.folder, self.record, objects=[*self.record.objects, done])
        _log.info("%s is %.0f%% complete", name, 100 * done.completeness)

    def _build(self, number: int, name: str) -> tuple[float, int]:
        settings, details = SurfelSettings(steps=self.record.inputs["steps"]), self.folder / "details" / name
        with tqdm(desc=f"Reconstructing {name}", total=settings.steps, leave=False, disable=None) as progress:
            outline = self._outline(number)
            found = shape.reconstruct_shape(outline, settings, progress.update)
            mesh = shape.closed_mesh(found)
            vertices = shape.vertex_colours(mesh, outline.views, outline.silhouettes)
        eyes = np.array([view.eye for view in outline.views])
        coverage = completeness(found.seen, eyes, PRESETS[self.record.inputs["constants"]])
        frame = self._frame(float(np.ptp(mesh.vertices[:, 2])))
        write_cloud(details / "cloud.ply", found.seen.moved(frame))
        write_cloud(details / "mesh.ply", vertices.moved(frame), mesh.faces)
        pictures.write_turntable(details / "turntable.webp", mesh, vertices)
        pictures.write_coverage(details / "coverage.png", coverage)
        if not (self.folder / name).exists():  # a run may have ended between the import and its record
            import_mesh(details / "mesh.ply", self.folder / name)
        return coverage.score, len(outline.views)


def _report(folder: Path, record: Record) -> Reconstruction:
    rows = [
        each.model_dump(exclude={"number"})
        | {"path": folder / each.name, "cloud": folder / "details" / each.name / "cloud.ply"}
        | {"extents": load_asset(folder / each.name).properties.extents}
        for each in sorted(record.objects, key=lambda each: each.number)
        if (folder / each.name).exists()
    ]
    result = Reconstruction(rows, list(record.skipped.values()), folder / "report.html")
    write_page(Path(__file__).with_suffix(".html"), result.report, title=folder.name, result=result)
    return result
