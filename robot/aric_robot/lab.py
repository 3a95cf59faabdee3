"""A cell that is ready for use, real or virtual."""

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path

from aric_jax.assets.library import load_objects
from aric_jax.formats.cell import Cell, cell_path, read_cell
from aric_jax.formats.errors import InputError, suggestion
from aric_jax.formats.files import PathLike
from aric_jax.formats.skills import SkillTask
from aric_jax.learn.interrupts import signals_kept
from aric_robot.calibration.bump import BumpCheck
from aric_robot.drivers.camera import Eye
from aric_robot.operators import Console, Operator, Scripted
from aric_robot.safety.robot import Robot
from aric_robot.virtual.client import Staging, VirtualCell


@dataclasses.dataclass(frozen=True)
class Lab:
    cell: Cell
    path: Path
    operator: Operator
    virtual: VirtualCell | None

    @property
    def address(self) -> str:
        if self.virtual:
            return self.virtual.address
        if self.cell.robot.address is None:
            raise InputError(f"{self.path} has no robot.address. Set it to the controller's, or to `virtual`.")
        return self.cell.robot.address

    def robot(self) -> Robot:
        """Use it in a `with` block, which stops the arm however it is left."""
        return Robot.connect(self.cell, self.address, self.operator)

    def bump_check(self, name: str) -> BumpCheck:
        picture = self.cell.cameras[name].table_picture
        is_rehearsal = self.virtual is not None and self.cell.robot.address != "virtual"
        return BumpCheck(name, self.path.parent / picture if picture and not is_rehearsal else None)

    def camera(self, name: str) -> contextlib.closing[Eye]:
        if name not in self.cell.cameras:
            raise InputError(f"{self.path} has no camera '{name}'. {suggestion(name, self.cell.cameras)}")
        camera = self.cell.cameras[name]
        if self.virtual:
            return contextlib.closing(Eye(name, camera.model_copy(update={"driver": "virtual"}), self.address))
        return contextlib.closing(Eye(name, camera, self.cell.robot.address))


def skill_staging(task: SkillTask, objects: Sequence[PathLike] | None, seed: int) -> Staging:
    """By default each role is played by its own `object`."""
    names = [task.role(name).object for name in task.cast] if objects is None else objects
    if not task.skills or len(names) != len(task.cast) or None in names:
        raise InputError(f"a virtual cell needs task.skills, and --objects or an `object` for each of {task.cast}.")
    return Staging(skills=task, objects=tuple(each.path for each in load_objects([*map(str, names)])), seed=seed)


@contextlib.contextmanager
def open_lab(
    cell: PathLike, staging: Staging | None = None, rehearse: bool = False, operator: Operator | None = None
) -> Iterator[Lab]:
    """Starts a virtual cell if the cell file's address asks for one, or to `rehearse` in place of the real one."""
    settings = read_cell(cell)
    with signals_kept():
        if rehearse or settings.robot.address == "virtual":
            with VirtualCell(cell, staging) as virtual:
                yield Lab(settings, cell_path(cell), operator or Scripted(virtual), virtual)
        else:
            yield Lab(settings, cell_path(cell), operator or Console(), None)
