"""The cell's physical state, and the record that it keeps of the robot."""

import collections
import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import mujoco
import numpy as np

from aric_jax.formats import transforms
from aric_jax.formats.cell import Cell
from aric_jax.sim import kinematics, robot_shapes
from aric_jax.sim.robot_model import robot_parts
from aric_robot.virtual.inside.model import SERVO_LAG, TIMESTEP, TOOL, Thing, make_model, obstacles

_ROBOT_DOFS = 10
_FELT = 1.0  # newtons
_IN_HAND = 0.12
_TORQUE_SCALE = 6
_GIVE = (0.001, 0.03)  # metres and radians
_RESTING = np.array([0.003] * 3 + [0.08] * 3)


class Moment(NamedTuple):
    time: float
    position: np.ndarray  # (bodies, 3)
    rotation: np.ndarray  # (bodies, 9)


@dataclasses.dataclass
class Record:
    """Extremes since the cell started."""

    events: list[dict[str, Any]] = dataclasses.field(default_factory=list)
    travel: float = 0.0  # of the fingertips
    fastest: float = 0.0
    strongest: float = 0.0  # force on the hand
    lowest: float = 1.0  # of the forearm and beyond, above the table
    low: list[float] = dataclasses.field(default_factory=lambda: [0.0] * 3)  # a box around all that the robot did
    high: list[float] = dataclasses.field(default_factory=lambda: [0.0] * 3)
    struck: set[str] = dataclasses.field(default_factory=set)  # the table, keep-out boxes and fixed cameras


class World:
    def __init__(self, cell: Cell):
        self.cell, self.record = cell, Record()
        self.table_from_world = transforms.inverse(cell.world_from_table)
        self.things: list[Thing] = []
        self._anchor: np.ndarray | None = None
        self.history: collections.deque[Moment] = collections.deque(maxlen=100)
        self.model = make_model(cell, [], [], 0.5)
        self.data = mujoco.MjData(self.model)
        self.data.qpos[6:_ROBOT_DOFS] = self.data.ctrl[6] = robot_shapes.OPEN_ANGLE
        self._index()
        self.place_arm(self._start())

    def _start(self) -> np.ndarray:
        """Where a person would have left the arm: tool down, high up, and to one side of the workspace."""
        bearing = np.arctan2(*self.cell.workspace.centre[::-1])
        sides: list[tuple[int, int, np.ndarray]] = []
        for turn in (-1.1, 1.1):
            like = kinematics.TOOL_DOWN + np.eye(6)[0] * (bearing + np.pi / 2 + turn)
            pose = kinematics.forward(like)
            pose[:2, 3] *= 0.45 / np.linalg.norm(pose[:2, 3])
            pose[2, 3] = self.cell.table.height + self.cell.tallest_object + self.cell.robot.hand_length + 0.04
            self.place_arm(joints := kinematics.solve(pose, like) if pose[2, 3] < 0.75 else like)
            sides.append((self.data.ncon, len(sides), joints))
        return min(sides)[2]

    def _index(self) -> None:
        model = self.model
        self._flange, self.hand_mass = model.body("link6").id, float(model.body("link6").subtreemass[0])
        dofs = np.arange(_ROBOT_DOFS, model.nv)
        self._resting = _RESTING[dofs - model.jnt_dofadr[model.dof_jntid[dofs]]]
        bodies = {name: model.body(name).id for name in robot_parts(self.cell)}
        self._moving = np.flatnonzero(np.isin(model.geom_bodyid, [bodies[name] for name in list(bodies)[3:]]))
        self._is_robot = np.isin(model.geom_bodyid, list(bodies.values()))
        self._fixtures = {model.geom(name).id: name for name in ("table", *obstacles(self.cell))}
        sizes = model.geom_size[self._moving]
        is_capsule = model.geom_type[self._moving] == mujoco.mjtGeom.mjGEOM_CAPSULE
        self._radii = is_capsule * sizes[:, 0]
        self._halves = np.where(is_capsule[:, None], sizes[:, 1:2] * [0, 0, 1], sizes)

    def rebuild(self, model: mujoco.MjModel, things: Sequence[Thing], poses: Mapping[str, np.ndarray]) -> None:
        """Takes a new model. The robot, and any thing that has no new `world_from_thing`, stay as they are."""
        data = mujoco.MjData(model)
        data.time, data.ctrl, model.actuator_forcerange = self.data.time, self.data.ctrl, self.model.actuator_forcerange
        data.qpos[:_ROBOT_DOFS] = self.data.qpos[:_ROBOT_DOFS]
        for name in (thing.name for thing in things if not thing.cap):
            data.joint(name).qpos = transforms.to_pose(poses[name]) if name in poses else self.data.joint(name).qpos
        self.model, self.data, self.things = model, data, list(things)
        self._index()
        self._jump()

    def place_arm(self, joints: np.ndarray) -> None:
        self.data.qpos[:6], self.data.ctrl[:6], self.data.qvel[:6] = joints, joints, 0
        self._jump()

    def _jump(self) -> None:
        mujoco.mj_forward(self.model, self.data)
        self._tip = self.tip()[:3, 3]
        self.history.clear()
        self._remember()

    def _remember(self) -> None:
        self.history.append(Moment(self.data.time, self.data.xpos.copy(), self.data.xmat.copy()))

    def step(self, targets: np.ndarray, fingers: np.ndarray) -> int:
        """Follows (steps + 1, 6) and (steps,) targets. Returns early, with its steps, once the hand feels a change."""
        model, data = self.model, self.data
        controls = np.column_stack([targets[1:] + SERVO_LAG / TIMESTEP * np.diff(targets, axis=0), fingers])
        ctrl, felt, before, done = data.ctrl, data.sensordata, data.sensordata.tolist(), 0
        for control in controls:
            ctrl[:] = control
            mujoco.mj_step(model, data)
            done += 1
            x, y, z = felt.tolist()
            if abs(x - before[0]) + abs(y - before[1]) + abs(z - before[2]) > 2 * _FELT:
                break
        self._remember()
        self._keep_record()
        return done

    def _keep_record(self) -> None:
        record, data, tip = self.record, self.data, self.tip()[:3, 3]
        moved, self._tip = float(np.linalg.norm(tip - self._tip)), tip
        record.strongest = max(record.strongest, float(np.linalg.norm(self.force(self.hand_mass))))
        if moved < 1e-7:
            return
        record.travel += moved
        record.fastest = max(record.fastest, float(np.linalg.norm(self.tip_velocity())))
        centres, axes = data.geom_xpos[self._moving], data.geom_xmat[self._moving].reshape(-1, 3, 3)
        directions = np.vstack([np.eye(3), self.table_from_world[2, :3]])
        reach = (np.abs(directions @ axes) @ self._halves[..., None])[..., 0] + self._radii[:, None]
        low, high = (centres @ directions.T - reach).min(axis=0), (centres @ directions.T + reach).max(axis=0)
        record.low, record.high = np.minimum(record.low, low[:3]).tolist(), np.maximum(record.high, high[:3]).tolist()
        record.lowest = min(record.lowest, float(low[3] + self.table_from_world[2, 3]))
        pairs = data.contact.geom
        touched = pairs[self._is_robot[pairs].any(axis=1)].ravel().tolist()
        record.struck |= {self._fixtures[geom] for geom in touched if geom in self._fixtures}

    def note(self, event: str) -> None:
        self.record.events.append({"event": event, "time": self.data.time, "travel": self.record.travel})

    def pose(self, body: str | int) -> np.ndarray:
        return transforms.rigid(self.data.body(body).xmat.reshape(3, 3), self.data.body(body).xpos)

    def tip(self) -> np.ndarray:
        pose = self.pose(self._flange)
        pose[:3, 3] += self.cell.robot.hand_length * pose[:3, 2]
        return pose

    def tip_velocity(self) -> np.ndarray:
        jacobian = np.zeros((3, self.model.nv))
        mujoco.mj_jac(self.model, self.data, jacobian, None, self._tip, self._flange)
        return jacobian @ self.data.qvel

    def force(self, payload: float) -> np.ndarray:
        """Returns what the sensor in the flange feels in the world, less the weight of a payload."""
        return np.array([0, 0, 9.81 * payload]) - self.data.xmat[self._flange].reshape(3, 3) @ self.data.sensordata

    @property
    def arm_is_moving(self) -> bool:
        return bool(np.abs(self.data.qvel[:6]).max() > 0.002)

    @property
    def things_are_moving(self) -> bool:
        return bool(np.any(np.abs(self.data.qvel[_ROBOT_DOFS:]) > self._resting))

    @property
    def holds_tool(self) -> bool:
        if all(thing.name != TOOL for thing in self.things):
            return False
        return bool(np.linalg.norm(self.pose(TOOL)[:3, 3] - self._tip) < _IN_HAND)

    def stick(self, gripping: bool) -> None:
        """Gives the pads the stiction that MuJoCo's friction lacks, without which a tool creeps out within minutes.

        A spring of a few newtons draws the tool to where it last slipped to. Friction bears all greater loads.
        """
        if all(thing.name != TOOL for thing in self.things):
            return
        spring, now = self.model.equality(TOOL), transforms.inverse(self.pose(self._flange)) @ self.pose(TOOL)
        active = gripping and self.holds_tool
        if active and (self._anchor is None or np.any(np.greater(transforms.separation(now, self._anchor), _GIVE))):
            self._anchor = now
        self._anchor = self._anchor if active else None
        if self._anchor is not None and (self._anchor is now or not self.data.eq_active[spring.id]):
            spring.data[:11] = [0, 0, 0, *transforms.to_pose(self._anchor), _TORQUE_SCALE]
        self.data.eq_active[spring.id] = active

    def pin(self, name: str) -> None:
        """Makes a thing as good as bolted down."""
        dofs = self.model.joint(name).dofadr[0] + np.arange(6)
        self.model.dof_armature[dofs], self.model.dof_M0[dofs], self.data.qvel[dofs] = 1e6, 1e6, 0
