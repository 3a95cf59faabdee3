"""Takes the wrist camera around the objects, and writes a capture."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image
from tqdm import tqdm

from aric_jax.formats import transforms
from aric_jax.formats.capture import FEWEST_VIEWS, Photo, write_capture
from aric_jax.formats.cell import Cell
from aric_jax.formats.errors import InputError
from aric_robot.drivers.camera import Eye
from aric_robot.faults import Unsafe
from aric_robot.safety.body import Body
from aric_robot.safety.envelope import Envelope
from aric_robot.safety.robot import Robot
from aric_robot.scanning import viewpoints
from aric_robot.scanning.viewpoints import Missing, Viewpoint
from aric_robot.sight import Sight


def wrist_camera(cell: Cell) -> str:
    for name, camera in cell.cameras.items():
        if camera.mount == "wrist" and camera.is_calibrated:
            return name
    raise InputError("a scan needs a calibrated camera with `mount: wrist`, and the cell has none.")


def plan(
    envelope: Envelope,
    body: Body,
    hub: np.ndarray,
    sight: Sight,
    points: np.ndarray,
    count: int,
    missing: Missing | None,
) -> list[Viewpoint]:
    """Returns views of what stands under (n, 3) points, in the order in which to take them."""
    cell = envelope.cell
    tops = points if sight.has_depth else points + np.array([0, 0, cell.tallest_object])
    room = np.vstack([tops, points * [1, 1, 0]])
    candidates = viewpoints.reachable(
        envelope.viewing(sight.clearing()), body, cell.cameras[wrist_camera(cell)], hub, room
    )
    if len(candidates) < FEWEST_VIEWS:
        raise InputError(
            f"the arm can reach only {len(candidates)} views of the objects. Move them towards the workspace's centre, "
            "or check keep_out, limits.box and tallest_object."
        )
    return viewpoints.tour(viewpoints.choose(candidates, count, missing))


def photograph(robot: Robot, eye: Eye, sight: Sight, views: Sequence[Viewpoint], folder: Path) -> None:
    """Starts and ends where the arm stands."""
    hub, cell, photos = robot.state().joints, robot.cell, list[Photo]()
    with robot.viewing(sight.clearing()):
        for view in tqdm(views, "Photographing", unit=" views", leave=False, disable=None):
            try:
                robot.envelope.swing(robot.body, robot.profile, robot.state().joints, view.joints)
            except Unsafe:
                robot.move_joints(hub)
            robot.move_joints(view.joints)
            photos.append(_take(robot, eye, folder, f"{len(photos):02}"))
        robot.move_joints(hub)
    table = transforms.inverse(cell.world_from_table)[2].tolist()
    write_capture(folder, photos, table=table, cell=cell.model_dump(mode="json", exclude_unset=True))


def _take(robot: Robot, eye: Eye, folder: Path, name: str) -> Photo:
    """Stores a frame the right way up, without the fingers."""
    shot, window = eye.read(), viewpoints.clear_window(robot.envelope, robot.body, eye.camera)
    # The controller knows its own arm's calibration.
    flange = robot.state().world_from_tip @ transforms.inverse(robot.envelope.flange_from_tip)
    lens, pose, turns = viewpoints.cropped(eye.camera.lens, window), eye.camera.pose(flange), 0
    if pose[2, 1] > 0:
        lens = lens.model_copy(update={"cx": lens.w - lens.cx, "cy": lens.h - lens.cy})
        pose, turns = pose @ transforms.turned("z", np.pi), 2
    image, depth = folder / f"{name}.png", None if shot.depth is None else folder / f"{name}-depth.png"
    Image.fromarray(np.rot90(shot.rgb[window], turns)).save(image, compress_level=1)
    if depth and shot.depth is not None:
        millimetres = (1000 * shot.depth[window] + 0.5).clip(0, 65535).astype(np.uint16)
        Image.fromarray(np.rot90(millimetres, turns)).save(depth, compress_level=1)
    return Photo(image, lens, pose, depth=depth)
