"""`aric calibrate`: finds one camera's lens and place, and the table, and writes them into the cell file."""

import dataclasses
import logging
import re
from pathlib import Path
from typing import Any

import numpy as np

from aric_jax.formats import transforms
from aric_jax.formats.camera import Intrinsics
from aric_jax.formats.cell import Cell, cell_path, read_cell
from aric_jax.formats.errors import InputError, suggestion
from aric_jax.formats.files import PathLike, absolute
from aric_jax.formats.pose_log import read_pose_log
from aric_robot.calibration import board, bundle_adjustment, hand_eye
from aric_robot.calibration.bump import TablePicture
from aric_robot.calibration.recorded import solve_recorded
from aric_robot.calibration.table import fit_table, touch_places
from aric_robot.cell_file import CellFile
from aric_robot.drivers.camera import Eye, undistorted
from aric_robot.faults import RobotFault
from aric_robot.lab import Lab, open_lab
from aric_robot.operators import Operator
from aric_robot.safety.robot import Robot
from aric_robot.sight import robot_mask

_WORST_WITH_BOARD, _WORST_RECORDED = 0.005, 0.03
_STILL = 3e-4  # metres, or radians
_NEW_POSE = 0.02
_MOUNTING = {
    "fixed": "clamp or tape it firmly to the hand, so that it can be turned to face the camera",
    "wrist": "lay it in the middle of the workspace, and tape it down",
}

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Calibration:
    residual: float | None = None
    """Metres between where the target was seen and where a fit to the other poses puts it. None in a dry run."""
    residual_angle: float | None = None
    pixel_error: float | None = None
    poses: int = 0
    mount_from_camera: list[list[float]] | None = None
    time_offset: float | None = None
    table_residual: float | None = None
    true_error: tuple[float, float] | None = None
    """Metres and radians, which only a virtual cell can tell."""
    path: Path | None = None
    """The cell file that was updated."""
    board: Path | None = None


def calibrate(
    cell: PathLike,
    camera: str,
    poses: int = 24,
    table: bool = False,
    out: PathLike | None = None,
    dry_run: bool = False,
    hand_poses: PathLike | None = None,
    camera_poses: PathLike | None = None,
    operator: Operator | None = None,
) -> Calibration:
    """Calibrates one camera. The arm moves only by hand.

    Args:
        cell: a cell file, or "virtual".
        camera: its name there.
        poses: how many views of the board to take.
        table: measures the table again. One that is unknown is always measured.
        out: where to write the updated cell file; by default over `cell`. The "virtual" one is never overwritten.
        dry_run: only writes the board, and checks that the camera sees it.
        hand_poses: a log of `world_from_flange`, to use instead of the robot;
        camera_poses: and one of `target_from_camera`.
        operator: who is asked; by default the console, or a virtual cell's script.
    """
    settings = read_cell(cell)
    if camera not in settings.cameras:
        raise InputError(f"{cell_path(cell)} has no camera '{camera}'. {suggestion(camera, settings.cameras)}")
    if (hand_poses is None) != (camera_poses is None) or not 12 <= poses <= 200:
        raise InputError("--hand_poses and --camera_poses go together, and --poses must be from 12 to 200.")
    file = CellFile(cell, out)
    if hand_poses is not None and camera_poses is not None:
        return _from_logs(file, camera, absolute(hand_poses), absolute(camera_poses), dry_run)
    if printed := file.path and file.path.with_name("charuco-board.pdf"):
        board.write_pdf(printed)
    mounting = f"Print {printed or 'the board'}, glue it to something stiff and flat, and "
    mounting += f"{_MOUNTING[settings.cameras[camera].mount]}."
    with open_lab(cell, operator=operator) as lab, lab.camera(camera) as eye:
        if dry_run:
            lab.operator.request(mounting, "mount_board", camera=camera)
            sighting = board.find(eye.raw().rgb)
            _log.info("Camera '%s' sees %d of the board's corners", camera, len(sighting.points) if sighting else 0)
            return Calibration(board=printed)
        with lab.robot() as robot:
            table_residual = _measure_table(lab, robot, file) if table or not settings.knows_table else None
            result = _with_board(lab, robot, eye, file, mounting, poses)
    return dataclasses.replace(result, table_residual=table_residual, board=printed)


def _flange(robot: Robot) -> np.ndarray:
    return robot.state().world_from_tip @ transforms.rigid(position=(0, 0, -robot.cell.robot.hand_length))


def _measure_table(lab: Lab, robot: Robot, file: CellFile) -> float:
    if robot.grip(0).holding:
        raise RobotFault("the fingers cannot close: something is between them.")
    touches = []
    with robot.hand_guided():
        for name, place in touch_places(lab.cell).items():
            where = f"{name} of the workspace, near ({place[0]:.2f}, {place[1]:.2f})"
            lab.operator.request(f"Rest the fingertips on the table at {where}.", "touch_table", place=place.tolist())
            touches.append(_flange(robot))
        lab.operator.request("Lift the hand clear of the table.", "move_away")
    table, worst = fit_table(lab.cell, np.array(touches))
    file.update(["table"], table.model_dump(mode="json"))
    _log.info("The table is at z = %.4f m, and flat to %.1f mm", table.height, 1000 * worst)
    return worst


def _collect(lab: Lab, robot: Robot, eye: Eye, wanted: int) -> tuple[np.ndarray, list[board.Sighting]]:
    flanges: list[np.ndarray] = []
    sightings: list[board.Sighting] = []
    advice = "Vary its distance, its place in the image and its tilt, by up to 40 degrees"
    for _ in range(3 * wanted):
        instruction = f"View {len(flanges) + 1} of {wanted}: guide the arm so that the camera sees the board. {advice}."
        lab.operator.request(instruction, "show_board", camera=eye.name)
        before, sighting, flange = _flange(robot), board.find(eye.raw().rgb), _flange(robot)
        if sighting is None:
            advice = "Too little of it was seen last time"
        elif max(transforms.separation(before, flange)) > _STILL:
            advice = "The arm was still moving last time"
        elif any(max(transforms.separation(flange, other)) < _NEW_POSE for other in flanges):
            advice = "The last view was one that had been taken already"
        else:
            flanges.append(flange)
            sightings.append(sighting)
            trouble = hand_eye.degeneracy(np.array(flanges)) if len(flanges) >= wanted // 2 + 2 else None
            if len(flanges) >= wanted and not trouble:
                return np.array(flanges), sightings
            advice = f"So far {trouble}" if trouble else "Make it another than the last"
    raise InputError(f"only {len(flanges)} useful views were taken in {3 * wanted} tries. {advice}.")


def _refuse(residual: hand_eye.Residual) -> InputError:
    return InputError(
        f"the poses disagree by {1000 * residual.distance:.0f} mm, so nothing was stored. Has the target or the camera "
        "slipped, or is a pose the inverse of what it should be?"
    )


def _wrong_mount(mount: str) -> InputError:
    return InputError(f"the poses fit a camera whose `mount` is not {mount}. Correct that in the cell file.")


def _misfit(chain: np.ndarray, seen: np.ndarray) -> float:
    return float(np.median(transforms.separation(hand_eye.solve(chain, seen).predict(chain), seen)[0]))


def _with_board(lab: Lab, robot: Robot, eye: Eye, file: CellFile, mounting: str, poses: int) -> Calibration:
    camera = eye.camera
    lab.operator.request(mounting, "mount_board", camera=eye.name)
    with robot.hand_guided():
        flanges, sightings = _collect(lab, robot, eye, poses)
        away = "the arm is out of the camera's way" if camera.mount == "fixed" else "the camera looks at the table"
        lab.operator.request(f"Guide the arm, fingers down and high up, to where {away}.", "move_away")
    lab.operator.request("Take the board away.", "remove_board")
    shot, state = eye.raw(), robot.state()

    chain, size, factory = hand_eye.mount_from_carrier(camera.mount, flanges), shot.rgb.shape[1::-1], eye.factory_lens
    seen = bundle_adjustment.board_poses(sightings, factory or bundle_adjustment.first_lens(sightings, size))
    if _misfit(transforms.inverse(chain), seen) < _misfit(chain, seen) / 3:
        raise _wrong_mount(camera.mount)
    residual = bundle_adjustment.held_out(chain, sightings, size, factory)
    if not residual.distance <= _WORST_WITH_BOARD:
        raise _refuse(residual)
    solution = bundle_adjustment.adjust(chain, sightings, size, factory)
    pose, lens = solution.placement.mount_from_camera, solution.lens
    values = {"intrinsics": _rounded(lens.intrinsics), "distortion": np.round(lens.distortion, 6).tolist()}
    if file.path:
        world_from_camera = pose if camera.mount == "fixed" else _flange(robot) @ pose
        hidden = robot_mask(robot.body, state.joints, transforms.inverse(world_from_camera), lens.intrinsics)
        picture = TablePicture.of(undistorted(shot, lens).rgb, hidden, lens.intrinsics, world_from_camera, file.cell)
        values["table_picture"] = name = re.sub(r"[^\w.-]+", "_", f"{file.path.stem}.{eye.name}.png")
        picture.write(file.path.with_name(name))
    _store(file, eye.name, pose, values)
    return Calibration(
        *residual,
        pixel_error=solution.pixel_error,
        poses=len(chain),
        mount_from_camera=pose.tolist(),
        true_error=lab.virtual.calibration_error(eye.name, pose) if lab.virtual else None,
        path=file.path,
    )


def _rounded(lens: Intrinsics) -> dict[str, float]:
    return {key: round(value, 3) for key, value in lens.model_dump().items()}


def _store(file: CellFile, name: str, pose: np.ndarray, values: dict[str, Any]) -> None:
    file.update(["cameras", name], {file.cell.cameras[name].pose_key: pose.round(6).tolist(), **values})
    if file.cell.cameras[name].mount == "fixed" and file.cell.top_name == name:
        _warn_of_view(file.cell)


def _warn_of_view(cell: Cell) -> None:
    try:
        cell.check_view()
    except InputError as error:
        _log.warning("Before training: %s", error)


def _from_logs(file: CellFile, name: str, hand_poses: Path, camera_poses: Path, dry_run: bool) -> Calibration:
    mount, hand, camera = file.cell.cameras[name].mount, read_pose_log(hand_poses), read_pose_log(camera_poses)
    fit = solve_recorded(mount, hand, camera)
    if not fit.residual.distance <= _WORST_RECORDED:
        other = solve_recorded("wrist" if mount == "fixed" else "fixed", hand, camera)
        raise _wrong_mount(mount) if other.residual.distance <= _WORST_RECORDED else _refuse(fit.residual)
    pose = fit.placement.mount_from_camera
    if not dry_run:
        _store(file, name, pose, {"table_picture": None})
    return Calibration(
        *fit.residual,
        poses=fit.poses,
        mount_from_camera=pose.tolist(),
        time_offset=fit.time_offset,
        path=None if dry_run else file.path,
    )
