"""`aric record`: demonstrations by teleoperation, by freedrive or by a virtual cell's script, as a LeRobot data set."""

import contextlib
import dataclasses
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from aric_jax.demos.recorded import MOST_STEPS
from aric_jax.formats import demonstrations, lerobot, transforms
from aric_jax.formats.cell import load_cell
from aric_jax.formats.demonstrations import POSE_NAMES, Notes
from aric_jax.formats.errors import InputError, require_extra, suggestion
from aric_jax.formats.files import PathLike, absolute, atomic_file, new_folder, write_text
from aric_jax.formats.skills import RATE, SkillTask
from aric_jax.learn.compile_cache import enable_compile_cache
from aric_jax.learn.skills.config import load_skill_config
from aric_robot.faults import Mishap
from aric_robot.lab import Lab, open_lab, skill_staging
from aric_robot.operators import Operator
from aric_robot.safety.envelope import Envelope
from aric_robot.servoing import Sample, Servo, draw_plan
from aric_robot.teaching.devices import HELP, Device, Script, Verdict, Window

OPERATORS = ("teleop", "freedrive", "scripted")

_MOST_FAILURES = 5
_ARRIVED = 0.001

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Recorded:
    episodes: int
    """In the folder, with those of earlier runs."""
    path: Path
    discarded: int
    missed_deadlines: int
    steps: int
    planned: Path | None = None
    """The picture of a dry run."""


class _Row(NamedTuple):
    sample: Sample
    target: np.ndarray
    closed: bool


def record(
    cell: PathLike,
    config: PathLike,
    episodes: int,
    out: PathLike,
    operator: str | None = None,
    objects: Sequence[PathLike] | None = None,
    seed: int = 0,
    dry_run: bool = False,
    rehearse: bool = False,
    person: Operator | None = None,
) -> Recorded:
    """Records until `out` holds this many episodes. Each is stored as it ends, so a rerun goes on where one stopped.

    Args:
        cell: a cell file, or "virtual".
        config: a preset's name, or a task file.
        episodes: how many.
        out: the data set's folder.
        operator: "teleop", "freedrive" or "scripted". By default the last in a virtual cell, and else the first.
        objects: what a virtual cell lays out, in the order in which the skills name the roles.
        seed: chooses where the hand starts, and a virtual cell's layouts.
        dry_run: moves nothing, and draws where the hand and the objects start.
        rehearse: runs in a virtual copy of the cell, and leaves the real one alone.
        person: who is asked; by default the console, or a virtual cell's script.
    """
    if not 0 < episodes <= lerobot.MOST_EPISODES or seed < 0:
        raise InputError(f"--episodes must be from 1 to {lerobot.MOST_EPISODES:,}, and --seed must not be negative.")
    enable_compile_cache()
    settings, task, folder = load_cell(cell, scene=True), load_skill_config(config).task, absolute(out)
    Envelope(settings).check_hand_is_known()
    is_virtual = rehearse or settings.robot.address == "virtual"
    operator = (operator or ("scripted" if is_virtual else "teleop")).lower()
    if operator not in OPERATORS:
        raise InputError(f"unknown --operator={operator}. {suggestion(operator, OPERATORS)}")
    if not is_virtual and (operator == "scripted" or objects is not None):
        raise InputError("--operator=scripted and --objects are for a virtual cell, and this cell is real.")
    notes = _notes(folder, Notes(cell=settings, task=task, operator=operator, virtual=is_virtual))
    session = _Session(folder, notes, task, episodes, seed, operator == "freedrive")
    if session.count >= episodes and not dry_run:
        return session.result()
    staging = skill_staging(task, objects, seed) if is_virtual else None
    with contextlib.ExitStack() as stack:
        device: Device | None = None
        if not dry_run and (operator == "teleop" or not is_virtual):
            require_extra("robot", "pygame")
            device = stack.enter_context(contextlib.closing(Window()))
            _log.info(HELP)
        lab = stack.enter_context(open_lab(cell, staging, rehearse, person))
        return session.run(lab, device or (Script(lab.virtual) if lab.virtual else None), dry_run)


def _notes(folder: Path, new: Notes) -> Notes:
    if (old := demonstrations.read_notes(folder)) is None:
        new_folder(folder, "demos")
        return new
    for what in ("cell", "task", "virtual"):
        if getattr(old, what) != getattr(new, what) and (folder / lerobot.INFO).is_file():
            raise InputError(f"--out={folder} holds demonstrations of another {what.replace('virtual', 'cell')}.")
    return new.model_copy(update={"attempts": old.attempts})


@dataclasses.dataclass
class _Session:
    folder: Path
    notes: Notes
    task: SkillTask
    episodes: int
    seed: int
    guided: bool
    discarded: int = 0
    servos: list[Servo] = dataclasses.field(default_factory=list)

    @property
    def count(self) -> int:
        return len(lerobot.Dataset(self.folder)) if (self.folder / lerobot.INFO).is_file() else 0

    def result(self, planned: Path | None = None) -> Recorded:
        missed, steps = (sum(getattr(servo, name) for servo in self.servos) for name in ("missed", "steps"))
        return Recorded(self.count, self.folder, self.discarded, missed, steps, planned)

    def _note(self, attempts: int) -> None:
        self.notes = self.notes.model_copy(update={"attempts": attempts})
        write_text(self.folder / demonstrations.NOTES, self.notes.model_dump_json(indent=2, exclude_unset=True))

    def run(self, lab: Lab, device: Device | None, dry_run: bool) -> Recorded:
        name, verdict = lab.cell.scene_name, None
        with lab.camera(name) as eye:
            bump_check = lab.bump_check(name)
            while dry_run or (self.count < self.episodes and verdict != "stop"):
                try:
                    with lab.robot() as robot:
                        self.servos.append(servo := Servo(lab, robot, eye, self.task, bump_check))
                        if dry_run or device is None:
                            picture = draw_plan(servo.look(), self.task)
                            self._note(self.notes.attempts)
                            with atomic_file(self.folder / "planned.jpg") as scratch:
                                Image.fromarray(picture).save(scratch)
                            return self.result(self.folder / "planned.jpg")
                        while self.count < self.episodes and verdict != "stop":
                            verdict = self._episode(servo, device)
                        servo.withdraw()
                except Mishap as mishap:
                    if self.count >= self.episodes or not lab.operator.confirm(f"Stopped: {mishap} Try again?"):
                        raise
                    self._discard(lab, str(mishap))
        return self.result()

    def _discard(self, lab: Lab, why: str) -> None:
        self.discarded += 1
        _log.warning("The episode is discarded: %s", why)
        if lab.virtual and self.notes.operator != "teleop" and self.discarded >= _MOST_FAILURES + self.count:
            raise InputError(
                "the scripted operator keeps failing at this task. Can these objects be grasped from above?"
            )

    def _episode(self, servo: Servo, device: Device) -> Verdict:
        self._note(attempt := self.notes.attempts + 1)
        start = servo.drawn_start(np.random.default_rng([self.seed, attempt]))
        servo.begin(start, f"Lay out the objects for episode {self.count + 1} of {self.episodes}.", attempt)
        device.begin()
        with servo.robot.hand_guided() if self.guided else contextlib.nullcontext():
            rows, verdict = self._demonstration(servo, device)
        if verdict == "discard" or (verdict == "keep" and len(rows) < RATE):
            self._discard(
                servo.lab, "the operator rejected it." if verdict == "discard" else "it lasted under a second."
            )
        elif verdict == "keep":
            if self.guided:
                following = [*rows[1:], rows[-1]]
                rows = [row._replace(target=after.sample.hand) for row, after in zip(rows, following, strict=True)]
                if servo.lab.operator.confirm("Replay it hands-free, for images without you in them?"):
                    rows = self._replayed(servo, rows, attempt)
            self._store(servo, rows)
            _log.info("Episode %d of %d: %d steps", self.count, self.episodes, len(rows))
        return verdict

    def _demonstration(self, servo: Servo, device: Device) -> tuple[list[_Row], Verdict]:
        rows: list[_Row] = []
        for sample in servo.ticks():
            if (wish := device.poll(servo, sample)).verdict or len(rows) == MOST_STEPS:
                break
            before = servo.target
            if self.guided:
                servo.target, servo.closed = sample.hand, servo.robot.squeeze(wish.closed, self.task.control.grip_force)
            else:
                servo.steer(wish.hand, wish.closed)
            # An episode begins with the operator's first move.
            if (
                len(rows) == 1
                and not servo.closed
                and np.abs(np.array([before, servo.target]) - rows[0].sample.hand).max() < _ARRIVED
            ):
                rows.clear()
            rows.append(_Row(_compact(sample), servo.target, servo.closed))
        return rows, wish.verdict or "keep"

    def _replayed(self, servo: Servo, shown: list[_Row], attempt: int) -> list[_Row]:
        """Follows a guided path within the limits, however quick the guiding was."""
        try:
            servo.begin(shown[0].sample.hand, "Put the objects back exactly where they stood.", attempt)
            rows, left, tries = list[_Row](), shown[::-1], 0
            for sample in servo.ticks():
                servo.steer(left[-1].target, left[-1].closed)
                rows.append(_Row(_compact(sample), servo.target, servo.closed))
                tries += 1
                if np.abs(servo.target - left[-1].target).max() < 3 * _ARRIVED or tries == RATE:
                    left, tries = left[:-1], 0
                if not left:
                    break
        except BaseException:
            self._store(servo, shown)
            _log.warning("The replay was cut short, so the guided episode is kept.")
            raise
        virtual = servo.lab.virtual
        worked = virtual.score() if virtual else servo.lab.operator.confirm("Did the replay do the task?")
        return rows if worked and len(rows) <= MOST_STEPS else shown

    def _store(self, servo: Servo, rows: list[_Row]) -> None:
        samples = [row.sample for row in rows]
        poses = transforms.to_pose(np.array([each.world_from_tip for each in samples]))
        targets = transforms.to_pose(servo.to_world(np.array([row.target for row in rows])))
        for each in (poses, targets):  # either sign is the same turn, and learners prefer no jumps
            each[:, 3:] *= np.where(each[:, 4:5] < 0, -1, 1)
        vectors = {
            demonstrations.STATE: ((*POSE_NAMES, "width"), np.column_stack([poses, [each.width for each in samples]])),
            demonstrations.JOINTS: (
                [f"joint{index}" for index in range(6)],
                np.array([each.joints for each in samples]),
            ),
            demonstrations.ACTION: ((*POSE_NAMES, "closed"), np.column_stack([targets, [row.closed for row in rows]])),
        }
        lerobot.append_episode(
            self.folder,
            RATE,
            self.task.sentence or self.task.name,
            {key: lerobot.Vectors(*values) for key, values in vectors.items()},
            (demonstrations.RGB, np.array([each.shot.rgb for each in samples])),
            (demonstrations.DEPTH, np.array([each.shot.depth for each in samples])),
        )


def _compact(sample: Sample) -> Sample:
    assert sample.shot.depth is not None
    millimetres = (1000 * sample.shot.depth + 0.5).clip(0, 65535).astype(np.uint16)
    return sample._replace(shot=sample.shot._replace(rgb=sample.shot.rgb.copy(), depth=millimetres))
