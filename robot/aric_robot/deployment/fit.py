"""Whether a policy was trained for a cell."""

import numpy as np

from aric_jax.formats.cell import Cell
from aric_jax.formats.errors import InputError
from aric_jax.learn.bundle import Bundle
from aric_jax.sim.catalogue import starting_rests
from aric_jax.sim.pusher import Tool
from aric_robot.deployment.tool import plan_grasp

_CAMERA_SHIFT = 0.05
_FINGERTIP_ERROR = 0.002


def tallest_object(bundle: Bundle) -> float:
    return max(float(rest.height) for asset in bundle.setup.assets for rest in starting_rests(asset))


def _misfits(bundle: Bundle, cell: Cell) -> list[str]:
    trained, found = bundle.setup.cell, []
    if not np.allclose(trained.workspace.size, cell.workspace.size, atol=1e-3):
        found.append(f"its workspace is {trained.workspace.size} m, and the cell's is {cell.workspace.size}")
    shift = np.linalg.norm(trained.table_from_camera[:3, 3] - cell.table_from_camera[:3, 3])
    if shift > _CAMERA_SHIFT:
        found.append(f"its camera looked at the workspace from {shift:.2f} m away from where the cell's does")
    if trained.top_camera.depth != cell.top_camera.depth:
        found.append(f"its camera had {'depth' if trained.top_camera.depth else 'no depth'}, unlike the cell's")
    if (tallest := tallest_object(bundle)) > cell.tallest_object:
        found.append(f"its objects stand up to {tallest:.3f} m, above the cell's tallest_object")
    if isinstance(tool := bundle.pushing.pusher, Tool):
        if cell.tool not in (None, tool.asset.properties.name):
            found.append(f"its tool is '{tool.asset.properties.name}', and the cell's is '{cell.tool}'")
    else:
        ours, theirs = ((each.fingertips.thickness, each.fingertips.width) for each in (trained, cell))
        if not np.allclose(ours, theirs, atol=_FINGERTIP_ERROR):
            found.append(f"its fingertips are {ours} m, and the cell's are {theirs}")
    return found


def check_fit(bundle: Bundle, cell: Cell) -> None:
    if found := _misfits(bundle, cell):
        raise InputError(f"the policy does not fit this cell: {'; '.join(found)}. Train it with this cell as --cell.")
    if isinstance(bundle.pushing.pusher, Tool):
        plan_grasp(bundle.pushing.pusher, cell.fingertips.width)
    push, limits = bundle.config.push, cell.limits
    if push.height < limits.table_clearance + 0.001 or push.length > limits.pushing.step:
        raise InputError(
            f"the policy's pushes, {push.length:g} m long and {push.height:g} m above the table, break the cell's "
            "limits.pushing.step or limits.table_clearance."
        )
    if bundle.config.physics.pusher_speed > limits.pushing.speed:
        raise InputError(f"the policy pushes at {bundle.config.physics.pusher_speed:g} m/s, over limits.pushing.speed.")
