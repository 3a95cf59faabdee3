"""One episode of a push policy: look, judge, push, and look again."""

import dataclasses
import functools
import time
from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np

from aric_jax.formats import transforms
from aric_jax.formats.cell import Cell
from aric_jax.formats.errors import InputError
from aric_jax.learn.film import inset
from aric_jax.learn.policy import Policy
from aric_jax.sim.pusher import Rod
from aric_robot.deployment.drawing import Canvas
from aric_robot.deployment.finder import Finder
from aric_robot.deployment.fit import tallest_object
from aric_robot.deployment.judging import CameraJudge
from aric_robot.deployment.log import Log
from aric_robot.deployment.push_record import push_row
from aric_robot.deployment.station import Station
from aric_robot.deployment.strokes import Striker, Stroke
from aric_robot.deployment.views import Look, TrainingView
from aric_robot.faults import Unsafe
from aric_robot.safety.heights import Heights
from aric_robot.sight import Sight

_ATTEMPTS = 3
_FILM_INTERVAL = 0.15  # the least time, between two frames of a move


class Wishes(NamedTuple):
    """What the user has said beforehand. The operator is asked for the rest."""

    object: str | None
    goal: np.ndarray | None  # (2,) in the world


class Start(NamedTuple):
    look: Look
    goal: np.ndarray  # (2,) in the table frame


class Plan(NamedTuple):
    push: np.ndarray
    stroke: Stroke | None
    seen: Heights


@dataclasses.dataclass
class Outcome:
    pushes: int = 0
    refused: int = 0
    camera_success: bool = False


def table_goal(cell: Cell, goal: np.ndarray) -> np.ndarray:
    """Takes a goal from the world into the table frame."""
    place = transforms.apply(transforms.inverse(cell.world_from_table), (*goal, cell.table.height))[:2]
    if not np.all(np.abs(place) <= np.divide(cell.workspace.size, 2)):
        (x0, y0), (x1, y1) = cell.workspace.centre + np.outer([-0.5, 0.5], cell.workspace.size)
        raise InputError(
            f"the goal ({goal[0]:.3g}, {goal[1]:.3g}) is outside the workspace. In the robot's base frame, that spans "
            f"x from {x0:.3g} to {x1:.3g} m, and y from {y0:.3g} to {y1:.3g} m."
        )
    return place


class Runner:
    def __init__(
        self,
        policy: Policy,
        wishes: Wishes,
        log: Log,
        on_push: Callable[[Look, np.ndarray, bool], None] = lambda *_: None,
    ):
        """`on_push` is told the look after each push, the push, and whether it was refused."""
        self._on_push = on_push
        self._policy, self._pushing, self._wishes, self._log = policy, policy.pushing, wishes, log
        self._task, self._assets = policy.bundle.config.task, policy.bundle.setup.assets
        self._workspace = np.array(policy.pushing.view.cell.workspace.size)
        self._view, self._judge = TrainingView(policy.pushing), CameraJudge(self._task, self._workspace, self._assets)
        self._refuses, self._finder = jax.jit(policy.pushing.refuses), Finder(policy.bundle)
        self._tallest = tallest_object(policy.bundle)

    def _goal(self, station: Station, sight: Sight) -> np.ndarray:
        cell = station.lab.cell
        if not len(self._task.goal_outline()):
            return np.zeros(2)
        if self._wishes.goal is not None:
            return table_goal(station.lab.cell, self._wishes.goal)
        goal = sight.on_table(station.lab.operator.point("Click the goal", "--goal=X,Y", sight.rgb, station.eye.name))
        return table_goal(cell, transforms.apply(cell.world_from_table, (*goal, 0))[:2])

    def start(self, station: Station, number: int) -> Start:
        """Has the operator set the scene, until there is something to do in it."""
        wish, trouble = None if self._wishes.goal is None else self._wishes.goal.tolist(), ""
        operator = station.lab.operator
        for _ in range(_ATTEMPTS):
            instruction = f"{trouble} Set the scene for episode {number}.".strip()
            operator.request(instruction, "lay_out", episode=number, goal=wish)
            sight = station.look(check_camera=True)
            click = functools.partial(operator.point, "Click the object", "--object=NAME", sight.rgb, station.eye.name)
            if not (look := self._finder.pick(sight, self._wishes.object, click)):
                what = f"like '{self._wishes.object}', lying apart," if self._wishes.object else "to push"
                trouble = f"The camera sees nothing {what} in the workspace."
                continue
            start = Start(look, self._goal(station, sight))
            self._judge.reset()
            if not self._judge(*start).surely_success:
                return start
            trouble = "The task is already solved."
        raise InputError(f"episode {number} cannot start. {trouble}")

    def _plan(self, striker: Striker, look: Look, image: np.ndarray, goal: np.ndarray, last_refused: bool) -> Plan:
        sight = look.sight
        seen = sight.heights(sight.mask, self._tallest)
        others = sight.heights(look.others & (not self._pushing.marks_target), self._tallest)
        strokes: dict[bytes, Stroke | None] = {}

        def possible(push: np.ndarray) -> bool:
            if not np.isfinite(push).all():
                raise Unsafe(f"the policy chose the push {push.tolist()}, which is not finite.")
            if self._refuses(image, push):
                return False
            strokes[push.tobytes()] = striker.plan(push.astype(float), seen, others)
            return strokes[push.tobytes()] is not None

        push = self._policy.act(image, goal, last_refused, possible)
        return Plan(push.astype(float), strokes.get(push.tobytes()), seen)

    def _canvas(self, look: Look, goal: np.ndarray) -> Canvas:
        return Canvas(look, self._workspace, goal + self._task.goal_outline())

    def _show(self, name: str, caption: str, start: Start, image: np.ndarray, plan: Plan) -> np.ndarray:
        """Logs a planned push, and returns its picture."""
        look, goal = start
        refused, footprint = plan.stroke is None, self._pushing.pusher.footprint
        caption += ", refused" * refused
        picture = self._canvas(look, goal).plan(caption, plan.push, footprint, self._pushing.settings.length, refused)
        pose = look.table_from_body
        self._log.event(
            "plan",
            push=plan.push,
            refused=refused,
            goal=goal,
            picture=self._log.picture(f"{name}.jpg", picture),
            observation=self._log.picture(f"{name}-observation.png", inset(image)),
            object=None if pose is None else [each is look.asset for each in self._assets].index(True),
            pose=None if pose is None else transforms.to_pose(pose),
        )
        return picture

    def rehearse(self, station: Station, striker: Striker) -> None:
        """Plans the first push of an episode, and draws it."""
        start = self.start(station, 1)
        self._policy.reset()
        image = self._view(start.look, None)
        self._show("planned", "dry run", start, image, self._plan(striker, start.look, image, start.goal, False))

    def run(
        self, station: Station, striker: Striker, number: int, start: Start, outcome: Outcome, most: float = np.inf
    ) -> None:
        """Fills in `outcome` as it goes, so that a fault loses nothing of it."""
        lens, folder = start.look.sight.lens, f"episodes/{number:03}"
        self._log.event("episode", number=number, video=f"{folder}/video.mp4", object=start.look.name)
        with self._log.video(f"{folder}/video.mp4", (lens.w, lens.h)) as film:
            try:
                self._pushes(station, striker, folder, start, outcome, film, most)
            finally:
                station.robot.meanwhile = lambda: None

    def _pushes(
        self,
        station: Station,
        striker: Striker,
        folder: str,
        start: Start,
        outcome: Outcome,
        film: Callable[[np.ndarray], None],
        most: float,
    ) -> None:
        (look, goal), settings, refused = start, self._pushing.settings, False
        first = image = self._view(look, None)
        self._policy.reset()
        while (
            outcome.pushes < min(settings.limit, most)
            and image[..., -2 if self._pushing.marks_target else slice(None)].any()
        ):
            outcome.pushes += 1
            caption, plan = f"push {outcome.pushes}", self._plan(striker, look, image, goal, refused)
            picture = self._show(f"{folder}/push-{outcome.pushes:02}", caption, Start(look, goal), image, plan)
            for _ in range(3):
                film(picture)
            witness = _Witness(station, self._canvas(look, goal), caption, film)
            station.robot.meanwhile = witness.now_and_then
            speed = self._policy.bundle.config.physics.pusher_speed
            refused = plan.stroke is None or not striker.strike(
                station.robot, plan.stroke, plan.seen, speed, witness.now
            )
            outcome.refused += refused

            travel = settings.length * np.array([np.cos(plan.push[2]), np.sin(plan.push[2])])
            before, look = look, self._finder.follow(look, station.look(), travel)
            # Noise in a mask would look like motion to the policy.
            image = image if look.is_like(before) else self._view(look, first)
            ruling = self._judge(look, goal)
            # A doubtful success is worth one more push, unless that would leave none to mend what it does.
            settled = ruling.success and (outcome.camera_success or outcome.pushes >= settings.limit - 1)
            outcome.camera_success = ruling.success
            self._on_push(look, plan.push, refused)
            self._log.event("push", refused=refused, left_out=self._record(before, look, plan, refused))
            if ruling.surely_success or ruling.surely_failure or settled:
                break
        verdict = "success" if outcome.camera_success else "failure"
        picture = self._canvas(look, goal).look(f"{verdict} after {outcome.pushes}, by the camera")
        self._log.event("last look", picture=self._log.picture(f"{folder}/end.jpg", picture))
        for _ in range(5):
            film(picture)

    def _record(self, before: Look, after: Look, plan: Plan, refused: bool) -> str | None:
        """Adds a push to its object's push log, or returns why not."""
        if refused or not isinstance(self._pushing.pusher, Rod):
            return "refused" if refused else "made with a tool"
        row = push_row(before, after, plan.push, self._pushing.settings.length)
        if isinstance(row, str):
            return row
        self._log.push(str(before.name), row, self._policy.bundle.config.physics.pusher_speed)
        return None


class _Witness:
    """Films a push."""

    def __init__(self, station: Station, canvas: Canvas, caption: str, film: Callable[[np.ndarray], None]):
        self._eye, self._canvas, self._caption, self._film = station.eye, canvas, caption, film
        self._last = time.monotonic()

    def now(self) -> None:
        self._film(self._canvas.frame(self._eye.read().rgb, self._caption))
        self._last = time.monotonic()

    def now_and_then(self) -> None:
        if time.monotonic() - self._last > _FILM_INTERVAL:
            self.now()
