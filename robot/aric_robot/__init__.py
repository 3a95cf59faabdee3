"""Robots, real and virtual. These names are the documented Python API; each loads its libraries on first use."""

import importlib
from typing import TYPE_CHECKING, Any

from aric_jax.formats.errors import require_extra
from aric_perception.requirements import require_perception
from aric_robot.faults import RobotFault

if TYPE_CHECKING:
    from aric_robot.calibration.calibrate import calibrate
    from aric_robot.cell_file import write_cell
    from aric_robot.checkup import doctor
    from aric_robot.deployment.deploy import deploy
    from aric_robot.lab import open_lab
    from aric_robot.scanning.scan import reprocess, scan
    from aric_robot.teaching.record import record
    from aric_robot.virtual.client import VirtualCell

_HOMES = {
    "calibrate": "calibration.calibrate",
    "write_cell": "cell_file",
    "doctor": "checkup",
    "deploy": "deployment.deploy",
    "scan": "scanning.scan",
    "reprocess": "scanning.scan",
    "record": "teaching.record",
    "open_lab": "lab",
    "VirtualCell": "virtual.client",
}
EXTRA_MODULES = ("cv2", "embreex", "rtde_control", "ruamel")

__all__ = [
    "RobotFault",
    "VirtualCell",
    "calibrate",
    "deploy",
    "doctor",
    "open_lab",
    "record",
    "reprocess",
    "scan",
    "write_cell",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if name != "doctor":
        require_extra("robot", *EXTRA_MODULES)
    if name == "record":
        require_extra("robot", "av", "pyarrow")
    if name in ("scan", "reprocess"):
        require_perception()
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
