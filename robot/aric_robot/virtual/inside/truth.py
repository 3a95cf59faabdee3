"""Where things really are, which is not quite where the cell file says."""

import zlib
from pathlib import Path

import numpy as np

from aric_jax.formats import transforms
from aric_jax.formats.camera import Camera
from aric_jax.formats.cell import Cell, Table, read_cell
from aric_jax.formats.errors import InputError, suggestion

MASS_SCALE = (0.7, 1.4)
DELAY = (0.03, 0.08)
COMMAND_DELAY = 0.01
"""The part of the delay that lies between a command and the arm. The rest lies between the scene and its image."""

_CAMERA_ERRORS = {"fixed": (0.003, np.radians(0.5)), "wrist": (0.0007, np.radians(0.15))}


def true_cell(path: Path) -> Cell:
    cell = read_cell(path)
    source = cell.virtual.truth if cell.robot.address == "virtual" else None
    truth = cell if source is None else read_cell(source if source == "virtual" else path.parent / source)
    cameras = {}
    for name in cell.cameras:
        if name not in truth.cameras:
            raise InputError(f"its virtual.truth has no camera '{name}'. {suggestion(name, truth.cameras)}")
        if not truth.cameras[name].is_calibrated:
            raise InputError(f"it cannot tell where camera '{name}' is. Calibrate it, or set virtual.truth.")
        random = np.random.default_rng([cell.virtual.seed, zlib.crc32(name.encode())])
        cameras[name] = displaced(truth.cameras[name], *_CAMERA_ERRORS[truth.cameras[name].mount], random)
    return cell.model_copy(update={"cameras": cameras, "table": _table_under(cell, truth)})


def _table_under(cell: Cell, truth: Cell) -> Table:
    frame = truth.world_from_table
    rise = -frame[:2, 2] @ (np.array(cell.workspace.centre) - frame[:2, 3]) / frame[2, 2]
    return truth.table.model_copy(update={"height": truth.table.height + float(rise)})


def displaced(camera: Camera, distance: float, angle: float, random: np.random.Generator) -> Camera:
    shift, axis = (vector / np.linalg.norm(vector) for vector in random.normal(size=(2, 3)))
    pose = transforms.from_vector(transforms.to_vector(camera.mount_from_camera))
    pose = pose @ transforms.from_vector([*(distance * shift), *(angle * axis)])
    return camera.model_copy(update={camera.pose_key: tuple(map(tuple, pose.tolist()))})
