"""A 2F-140's variables, as its URCap serves them."""

import numpy as np

from aric_jax.sim import robot_shapes
from aric_jax.sim.robot_shapes import CLOSED_ANGLE, FINGER_LINK, OPEN_ANGLE
from aric_robot.virtual.inside.model import TIMESTEP
from aric_robot.virtual.inside.world import World

_COUNTS = (3, 229)
_MOVING, _STOPPED_OPENING, _STOPPED_CLOSING, _ARRIVED = range(4)
_ACTIVATING, _ACTIVE = 1, 3


class Gripper:
    def __init__(self, world: World):
        self._world, self.powered = world, True
        self.values = {"ACT": 0, "ATR": 0, "GTO": 0, "SPE": 255, "FOR": 0, "PRE": 0, "STA": 0, "OBJ": 0, "FLT": 0}
        self._stops: list[float] = []  # angles still to reach

    @property
    def is_busy(self) -> bool:
        return bool(self._stops) and self.values["OBJ"] == _MOVING

    @property
    def angle(self) -> float:
        return float(self._world.data.qpos[6])

    def answer(self, line: str) -> str:
        verb, *words = line.split() or [""]
        if verb == "GET" and len(words) == 1:
            position = round(np.interp(self.angle, (CLOSED_ANGLE, OPEN_ANGLE), _COUNTS[::-1]))
            value = (self.values | {"POS": position}).get(words[0], "?") if self.powered else "?"
            return f"{words[0]} {value}\n"
        if verb != "SET" or len(words) % 2 or not all(word.isdigit() for word in words[1::2]):
            return "?"
        self._set({name: min(int(value), 255) for name, value in zip(words[::2], words[1::2], strict=True)})
        return "ack"

    def _set(self, changes: dict[str, int]) -> None:
        values = self.values
        rising = changes.get("ACT") == 1 and values["ACT"] == 0
        values |= {"PRE" if name == "POS" else name: value for name, value in changes.items()}
        if values["ACT"] == 0:
            values["STA"], self._stops = 0, []
        elif rising:
            self._world.note("gripper activated")
            values["STA"] = _ACTIVATING
            values["OBJ"] = _MOVING
            values["FLT"] = 0
            self._stops = [CLOSED_ANGLE, OPEN_ANGLE]
        elif values["STA"] == _ACTIVE and values["GTO"] and not values["FLT"]:
            self._world.note("gripper moved")
            values["OBJ"], self._stops = _MOVING, [float(np.interp(values["PRE"], _COUNTS, (OPEN_ANGLE, CLOSED_ANGLE)))]
            data = self._world.data
            if (self._stops[0] - self.angle) * (data.ctrl[6] - self.angle) < 0:  # it has been pressing the other way
                data.ctrl[6] = self.angle
            torque = 2 * FINGER_LINK * np.interp(values["FOR"], (0, 255), robot_shapes.GRIP_FORCES)
            self._world.model.actuator_forcerange[6] = -torque, torque

    def targets(self, steps: int) -> np.ndarray:
        now = self._world.data.ctrl[6]
        if not self._stops or self.values["FLT"]:
            return np.full(steps, now)
        rate = np.interp(self.values["SPE"], (0, 255), robot_shapes.GRIP_SPEEDS) / (2 * FINGER_LINK)
        most = rate * TIMESTEP * np.arange(1, steps + 1)
        return now + np.clip(self._stops[0] - now, -most, most)

    def advance(self) -> None:
        self._world.stick(self.values["OBJ"] == _STOPPED_CLOSING)
        if not self._stops:
            return
        data, gap = self._world.data, self._stops[0] - self.angle
        if abs(gap) < 0.002:
            self._stops.pop(0)
            if not self._stops:
                self.values["STA"], self.values["OBJ"] = _ACTIVE, _ARRIVED
        elif abs(data.ctrl[6] - self._stops[0]) < 1e-9 and abs(data.qvel[6]) < 0.01:
            self.values["OBJ"] = _STOPPED_CLOSING if gap < 0 else _STOPPED_OPENING
