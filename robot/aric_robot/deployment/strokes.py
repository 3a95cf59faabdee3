"""Turns a push into motions of the arm, and makes them."""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from aric_jax.formats import transforms
from aric_jax.tasks.pushing import Pushing
from aric_robot.faults import Unsafe
from aric_robot.parking import raised
from aric_robot.safety.body import HAND, Body
from aric_robot.safety.envelope import Envelope
from aric_robot.safety.heights import Heights
from aric_robot.safety.robot import Robot

EDGE_FIRST = [transforms.rigid([[0, sign, 0], [sign, 0, 0], [0, 0, -1]]) for sign in (1, -1)]
"""The two `stroke_from_tip` turns that push with the edge of the closed fingers."""

_LEANS = np.radians([0, 8, 15, 22, 28])
_PUSHER_HEIGHT = 0.02  # all of the hand this near to its lowest point counts as the pusher
_FLUSH, _ABOVE_PADS, _HEADROOM = 0.002, 0.045, 0.015
_BACK_OFF = 0.008


class _Posture(NamedTuple):
    """In the stroke's frame, with the pusher at the start."""

    stroke_from_tip: np.ndarray
    lean: float
    skin: np.ndarray
    pusher: np.ndarray
    overhang: np.ndarray  # the points that are ahead of the pusher, and would wedge an object against the table


class Stroke(NamedTuple):
    hover: np.ndarray  # joints
    start: np.ndarray  # this and the rest are `world_from_tip`
    end: np.ndarray
    backed_off: np.ndarray
    lifted: np.ndarray


class Striker:
    """Training knows only the pusher. The real hand is wider above it, so it leans back from what is tall."""

    def __init__(self, envelope: Envelope, body: Body, park: np.ndarray, pushing: Pushing, holds: list[np.ndarray]):
        """`holds` are the ways in which the hand may stand upright in the stroke's frame."""
        self._envelope, self._body, self._park, self._pushing = envelope, body, park, pushing
        skin = transforms.apply(transforms.inverse(envelope.flange_from_tip), body.skin.centre[body.skin.link == HAND])
        is_tool = body.skin.part[body.skin.link == HAND] == "tool"
        self._postures = []
        for lean, hold in itertools.product(_LEANS[envelope.limits.pushing.tilt + 1e-9 > _LEANS], holds):
            pose = transforms.turned("y", -lean) @ hold
            points = transforms.apply(pose, skin)
            is_pusher, lead = points[:, 2] < points[:, 2].min() + _PUSHER_HEIGHT, pushing.pusher.footprint.radius
            shift = np.array([lead - points[is_pusher, 0].max(), 0, pushing.pusher.bottom - points[:, 2].min()])
            points = points + shift
            # A finger's pad stands proud of a tool, so an object can reach the tool's face beside it.
            face = points[is_tool, 0].max() if is_tool.any() else lead
            overhang = points[(points[:, 0] > face + _FLUSH) & (points[:, 2] > points[:, 2].min() + _ABOVE_PADS)]
            overhang = overhang - [0, 0, _HEADROOM]
            self._postures.append(
                _Posture(transforms.rigid(position=shift) @ pose, lean, points, points[is_pusher], overhang)
            )

    def with_pushing(self, pushing: Pushing) -> "Striker":
        return Striker(self._envelope, self._body, self._park, pushing, EDGE_FIRST)

    def plan(self, push: np.ndarray, seen: Heights, others: Heights) -> Stroke | None:
        """Returns None if the hand cannot come down there, would plough into `others`, or would break a limit."""
        table_from_stroke = transforms.rigid(position=(*push[:2], 0)) @ transforms.turned("z", push[2])
        length = self._pushing.settings.length
        along = table_from_stroke @ transforms.rigid(position=np.outer(np.linspace(0, length, 21), [1, 0, 0]))
        if others.buries(transforms.apply(along, self._postures[0].pusher)).any():
            return None

        def preference(posture: _Posture) -> float:
            yaw = (self._envelope.cell.world_from_table @ table_from_stroke @ posture.stroke_from_tip)[:3, 0]
            return posture.lean - 0.01 * yaw @ self._envelope.tip(self._park)[:3, 0]

        wedging = [int(seen.buries(transforms.apply(along, each.overhang)).sum()) for each in self._postures]
        for wedged, posture in sorted(
            zip(wedging, self._postures, strict=True), key=lambda pair: (pair[0], preference(pair[1]))
        ):
            if seen.buries(transforms.apply(table_from_stroke, posture.skin)).any():
                continue
            # Where the arm cannot lean as far as it should, it is enough that the pusher arrives first.
            arrivals = [
                seen.buries(transforms.apply(along, points)).any(axis=1)
                for points in (posture.pusher, posture.overhang)
            ]
            if wedged > min(wedging) and (not arrivals[0].any() or arrivals[1].argmax() < arrivals[0].argmax()):
                continue
            tallest = seen.at(transforms.apply(along, posture.pusher)).max()
            back = min(_BACK_OFF + tallest * np.tan(posture.lean), length)
            places = transforms.rigid(position=np.outer([0, length, length - back], [1, 0, 0]))
            try:
                return self._checked(
                    self._envelope.cell.world_from_table @ table_from_stroke @ places @ posture.stroke_from_tip, seen
                )
            except Unsafe:
                continue
        return None

    def _checked(self, poses: np.ndarray, seen: Heights) -> Stroke:
        envelope, body, profile = self._envelope, self._body, self._envelope.limits.pushing
        low = envelope.reach(poses[0], self._park)
        if envelope.lands_on(body, low, seen):
            raise Unsafe("the arm would come down on an object.")
        joints = hover = envelope.swing(body, profile, self._park, envelope.reach(raised(envelope, body, low), low)).end
        for pose in poses:
            joints = envelope.line(body, profile, joints, pose).end
        lifted = raised(envelope, body, joints)
        envelope.swing(body, profile, envelope.line(body, profile, joints, lifted).end, self._park)
        return Stroke(hover, poses[0], poses[1], poses[2], lifted)

    def strike(self, robot: Robot, stroke: Stroke, seen: Heights, speed: float, witness: Callable[[], None]) -> bool:
        """Pushes, and parks again. Returns False if the hand touched something on its way down, and so did not push."""
        robot.move_joints(stroke.hover)
        if landed := robot.descend(stroke.start, seen):
            witness()
            robot.move_straight(stroke.end, speed)
        witness()
        if landed:
            robot.move_straight(stroke.backed_off)
        robot.move_straight(stroke.lifted if landed else self._envelope.tip(stroke.hover))
        robot.move_joints(self._park)
        return landed
