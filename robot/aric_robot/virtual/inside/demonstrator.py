"""The scripted operator's demonstrations. It sees the true scene, and steers as a person does: in curves, with pauses,
a tremor, and an aim that is a little off."""

from collections.abc import Callable, Iterator

import numpy as np

from aric_jax.formats import transforms
from aric_jax.formats.skills import RATE, SkillTask, Step
from aric_jax.sim import robot_shapes
from aric_jax.sim.cast import Cast
from aric_jax.tasks.skill_layout import narrowest

Wish = tuple[np.ndarray, bool]

_QUICK, _SLOW, _TURNING = 0.011, 0.005, 0.05  # each step
_AIM = np.array([0.0015, 0.0015, 0.001, 0.05, 0.015, 0.015])
_TREMOR = np.array([0.0008] * 3 + [0.004] * 3)
_HOVER, _DEEPEST_GRASP, _LOWEST_GRASP = 0.03, 0.085, 0.008


class Demonstrator:
    def __init__(
        self,
        task: SkillTask,
        cast: Cast,
        poses: Callable[[], np.ndarray],
        hand: np.ndarray,
        random: np.random.Generator,
    ):
        """`poses` returns the bodies' (bodies, 4, 4) poses in the table frame, as they are now."""
        self._task, self._cast, self._poses, self._random = task, cast, poses, random
        self._hand, self._closed, self._pace = hand.copy(), False, random.uniform(0.9, 1.15)
        self._shake = np.zeros(6)

    def wishes(self) -> Iterator[Wish]:
        yield from self._wait(self._random.integers(1, 4))
        for index, step in enumerate(self._task.skills):
            following = self._task.skills[index + 1 :][:1]
            if step.skill == "pick":
                yield from self._pick(step, following[0] if following else None)
            else:
                yield from self._put(step) if step.releases else self._press(step)
        yield from self._wait(4)

    def _points(self, body: int) -> np.ndarray:
        return transforms.apply(self._poses()[body], self._cast.points[body].T)

    def _wish(self, steadiness: float) -> Wish:
        self._shake = 0.6 * self._shake + self._random.normal(0, _TREMOR) / steadiness
        return self._hand + self._shake, self._closed

    def _wait(self, steps: int | np.integer) -> Iterator[Wish]:
        for _ in range(steps):
            yield self._wish(4)

    def _go(self, goal: np.ndarray, careful: bool = False) -> Iterator[Wish]:
        start, random = self._hand, self._random
        distance, turn = np.abs(goal - start)[:3].max(), np.abs(goal - start)[3:].max()
        steps = int(1.15 * max(distance / (_SLOW if careful else _QUICK), turn / _TURNING) / self._pace) + 1
        bulge = np.r_[random.normal(0, 0.07, 2), abs(random.normal(0, 0.05)), 0, 0, 0] * distance * (not careful)
        for share in np.arange(1, steps + 1) / steps:
            eased = share - 0.15 * np.sin(2 * np.pi * share) / (2 * np.pi)
            self._hand = start + eased * (goal - start) + np.sin(np.pi * share) * bulge
            yield self._wish(3 if careful or share > 0.8 else 1)
        yield from self._wait(random.choice([0, 0, 1, 3]))

    def _at(self, place: np.ndarray, z: float) -> np.ndarray:
        return np.r_[place, z, self._hand[3:]]

    def _come_down(self, goal: np.ndarray, clear: float) -> Iterator[Wish]:
        above = np.r_[goal[:2], max(clear, goal[2] + 0.02), goal[3:]]
        if self._hand[2] < above[2] - 0.01:
            yield from self._go(self._at(self._hand[:2], above[2]))
        yield from self._go(above)
        if above[2] > goal[2] + 0.04:
            yield from self._go(goal + np.eye(6)[2] * 0.02)
        yield from self._go(goal, careful=True)

    def _pick(self, step: Step, following: Step | None) -> Iterator[Wish]:
        body = self._cast.actors(step)[0]
        points, centre = self._points(body), self._poses()[body][:3, 3]
        angle, is_round = narrowest(points[:, :2])
        angle, top = 0 if is_round else angle, points[:, 2].max()
        across = np.array([np.cos(angle), np.sin(angle)])
        section = (points[:, :2] - centre[:2]) @ np.column_stack([across, [-across[1], across[0]]])
        widths = section[np.abs(section[:, 1]) < 0.014, 0]
        height = max(min(centre[2] - 0.015, top - 0.035), top - _DEEPEST_GRASP, _LOWEST_GRASP)
        if following and following.skill == "insert":
            height = max(height, top - 0.04)
        goal = np.r_[centre[:2] + across * (widths.min() + widths.max()) / 2, height, angle, 0, 0]
        yield from self._come_down(goal + self._random.normal(0, _AIM), top + _HOVER / 2)
        self._closed = True
        yield from self._wait(int((robot_shapes.STROKE - np.ptp(widths)) / robot_shapes.GRIP_SPEED * RATE) + 3)
        if following is None:
            yield from self._go(self._hand + np.eye(6)[2] * (step.length + self._random.uniform(0.02, 0.03)))

    def _put(self, step: Step) -> Iterator[Wish]:
        body, target = self._cast.actors(step)
        others = self._points(target)
        middle, rim = (others.min(axis=0) + others.max(axis=0))[:2] / 2, others[:, 2].max()
        hang = self._hand[2] - self._points(body)[:, 2].min()
        yield from self._go(self._at(self._hand[:2], rim + hang + _HOVER))
        own = self._points(body)
        hang, offset = self._hand[2] - own[:, 2].min(), self._hand[:2] - self._poses()[body][:2, 3]
        if step.skill == "insert":
            end = own[own[:, 2] < own[:, 2].min() + 0.01, :2]
            offset = self._hand[:2] - (end.min(axis=0) + end.max(axis=0)) / 2
            height = rim + hang - step.length - 0.008
        else:
            under = np.linalg.norm(others[:, :2] - middle, axis=1) < 0.4 * np.ptp(own[:, :2], axis=0).min()
            height = others[under, 2].max(initial=0) + hang + self._random.uniform(0.002, 0.005)
        # The fingers must be able to open above a rim.
        goal = self._at((middle + offset + self._random.normal(0, _AIM[:2] / 1.5)), max(height, rim - 0.004))
        yield from self._come_down(goal, rim + hang + _HOVER / 2)
        self._closed = False
        yield from self._wait(6)
        yield from self._go(self._hand + np.eye(6)[2] * 0.04)

    def _press(self, step: Step) -> Iterator[Wish]:
        cap = self._points(self._cast.actors(step)[0])
        travel, top = self._task.role(step.object).spring.travel, cap[:, 2].max()
        goal = np.r_[cap[:, :2].mean(axis=0), top - (step.length + travel) / 2, 0, 0, 0]
        self._closed = True
        yield from self._come_down(goal + self._random.normal(0, _AIM * [2, 2, 0.5, 1, 1, 1]), top + _HOVER)
        yield from self._wait(4)
