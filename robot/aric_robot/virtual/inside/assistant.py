"""The scripted operator. It does with its own hands and eyes what a person is asked to do."""

import asyncio
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
from scipy import spatial

from aric_jax.formats import transforms
from aric_jax.formats.asset import Asset, load_asset
from aric_jax.formats.cell import Cell
from aric_jax.formats.errors import InputError
from aric_jax.formats.skills import RATE
from aric_jax.formats.textured_mesh import TexturedMesh
from aric_jax.sim import kinematics, robot_shapes
from aric_robot.calibration import board
from aric_robot.virtual.client import Staging
from aric_robot.virtual.inside.cameras import Cameras
from aric_robot.virtual.inside.controller import Controller
from aric_robot.virtual.inside.model import TOOL, Thing, fine_parts, make_model
from aric_robot.virtual.inside.truth import DELAY, MASS_SCALE

if TYPE_CHECKING:
    from aric_robot.virtual.inside.referee import Referee, Start
    from aric_robot.virtual.inside.skill_referee import SkillReferee

_PRINT_SCALE = 0.985  # printers shrink pages
_TOUCH_ERROR = 0.0002
_GAPS = (0.003, 0.04)


def _scattered(cell: Cell, staging: Staging) -> list[tuple[Asset, np.ndarray]]:
    """Lays the objects near each other, in resting poses that do not roll and are not too tall. Some nearly touch."""
    from aric_jax.sim.catalogue import make_rest, starting_rests  # loads JAX

    random, assets = np.random.default_rng(staging.seed), list(map(load_asset, staging.objects))
    for _ in range(200):
        placed, taken = [], np.full((1, 2), 9.0)
        for asset in assets:
            rests = sorted(
                starting_rests(asset, on_pads=False), key=lambda rest: bool(rest.height > cell.tallest_object)
            )
            rest = rests[random.integers(max(sum(each.height <= cell.tallest_object for each in rests), 1))]
            if staging.upright:
                rest = make_rest(
                    asset, min((each.down for each in asset.properties.resting_poses), key=lambda down: down[2]), False
                )
            pose = transforms.turned("z", random.uniform(0, 7)) @ transforms.from_pose(rest.pose)
            outline, way = transforms.apply(pose, asset.collision.points)[:, :2], random.normal(size=2)
            solid = np.vstack([outline * share for share in (1, 0.7, 0.4, 0.1)])
            tree, gap = spatial.KDTree(taken), random.uniform(*_GAPS)
            places = np.outer(np.arange(200) * 0.004, way / np.linalg.norm(way)) + random.uniform(-0.04, 0.04, 2)
            place = next(each for each in places if np.min(tree.query(solid + each, distance_upper_bound=gap)[0]) > gap)
            placed.append((asset, transforms.rigid(position=(*place, 0)) @ pose))
            taken = np.vstack([taken, solid + place])
        if np.all(np.abs(taken[1:]) < 0.45 * np.array(cell.workspace.size)):
            return placed
    raise InputError("the objects do not fit in its workspace.")


class Assistant:
    ACTIONS = (
        *("clear_table", "lay_out", "scatter", "point", "lay_tool", "demonstrate"),
        *("mount_board", "show_board", "remove_board", "touch_table", "move_away"),
    )

    def __init__(self, controller: Controller, cameras: Cameras, staging: Staging):
        self._controller, self._world, self._cameras, self._seed = controller, controller.world, cameras, staging.seed
        self._random, self._home = np.random.default_rng(staging.seed), self._world.data.qpos[:6].copy()
        self._referee: Referee | None = None
        self._start: Start | None = None
        self._failed = False
        self._scattered = (
            []
            if staging.task is not None or staging.skills or not staging.objects
            else _scattered(self._world.cell, staging)
        )
        self._parts = {asset.path: fine_parts(asset) for asset, _ in self._scattered}
        self.skill_referee: SkillReferee | None = None
        self._wishes: Iterator[tuple[np.ndarray, bool]] | None = None
        self._style = self._random
        if staging.skills:
            from aric_robot.virtual.inside import skill_referee  # loads JAX

            self.skill_referee = skill_referee.SkillReferee(self._world, staging.skills, staging)
            self._parts = {asset.path: fine_parts(asset) for asset in self.skill_referee.cast.bodies}
        if staging.task is not None:
            from aric_robot.virtual.inside import referee  # loads JAX

            self._referee = judge = referee.Referee(self._world.cell, staging)
            assets = [*judge.assets, *judge.others, *filter(None, [judge.tool])]
            self._parts = {asset.path: fine_parts(asset) for asset in assets}

    @property
    def referee(self) -> "Referee":
        if self._referee is None:
            raise InputError("it was started without a task.")
        return self._referee

    async def _set_table(self, placed: dict[str, tuple[Asset, np.ndarray]], random: np.random.Generator) -> None:
        """Takes poses in the table frame. A tool in the hand stays there."""
        world, hidden = self._world, self._world.cell.virtual
        table_friction = random.uniform(*hidden.friction)
        friction = random.uniform(*(hidden.pusher_friction or hidden.friction))
        things = [thing for thing in world.things if thing.name == TOOL and TOOL not in placed and world.holds_tool]
        for name, (asset, _) in placed.items():
            mass = asset.properties.mass * (1 if name == TOOL else random.uniform(*MASS_SCALE))
            things.append(Thing(name, asset, mass, 0.01 if name == TOOL else friction))
        if self.skill_referee and (cap := self.skill_referee.cast.cap) and things:
            things[-1] = things[-1]._replace(cap=cap)
        parts = [self._parts[thing.asset.path] for thing in things]
        model = await asyncio.to_thread(make_model, world.cell, things, parts, table_friction)
        poses = {name: world.cell.world_from_table @ pose for name, (_, pose) in placed.items()}
        world.rebuild(model, things, poses)
        self._cameras.delay = random.uniform(*DELAY)

    async def clear_table(self) -> None:
        await self._set_table({}, self._random)

    async def scatter(self) -> None:
        """Puts down all of its objects, if it has no task."""
        placed = {f"thing{index}": pair for index, pair in enumerate(self._scattered)}
        await self._set_table(placed, np.random.default_rng(self._seed))

    async def lay_tool(self) -> None:
        from aric_jax.sim.pusher import Tool

        if not isinstance(tool := self.referee.pusher, Tool):
            raise InputError("it has no tool.")
        place = transforms.rigid(position=(*self._random.uniform(-0.04, 0.04, 2), 0.0002 - tool.bottom))
        pose = place @ transforms.turned("z", self._random.uniform(0, 7)) @ transforms.from_pose(tool.pose)
        await self._set_table({TOOL: (tool.asset, pose)}, self._random)

    def take_tool(self) -> None:
        """Pulls it out of the fingers, and puts it away."""
        world = self._world
        if any(thing.name == TOOL for thing in world.things):
            world.stick(False)
            world.data.joint(TOOL).qpos[:3] = transforms.apply(world.cell.world_from_table, (2, 2, 0.1))

    async def lay_out(self, episode: int, goal: list[float] | None = None) -> None:
        """`goal` is in the world. An episode's number and the seed decide all else."""
        random, world = np.random.default_rng([self._seed, episode]), self._world
        if judge := self.skill_referee:
            bodies = zip(judge.cast.bodies, judge.lay_out(random), strict=True)
            await self._set_table({f"thing{index}": pair for index, pair in enumerate(bodies)}, random)
            self._wishes, self._style = None, random
            return
        wanted = (
            None if goal is None else transforms.apply(world.table_from_world, (*goal, world.cell.table.height))[:2]
        )
        start = self.referee.lay_out(random, wanted)
        placed = {f"thing{index}": pair for index, pair in enumerate(zip(start.assets, start.poses, strict=True))}
        await self._set_table(placed, random)
        self._start, self._failed = start, False

    async def demonstrate(self) -> tuple[list[list[float]], bool] | None:
        """Returns the next `world_from_tip` and whether to close, or None at the end. In freedrive it moves the arm."""
        from aric_jax.sim.hand import to_tip
        from aric_robot.virtual.inside.demonstrator import Demonstrator

        if not (judge := self.skill_referee) or not self._world.things:
            raise InputError("no task of skills has been laid out.")
        self._wishes = (
            self._wishes or Demonstrator(judge.task, judge.cast, judge.poses, judge.hand(), self._style).wishes()
        )
        if (wish := next(self._wishes, None)) is None:
            return None
        pose = self._world.cell.world_from_table @ to_tip(wish[0])
        if self._controller.freedrive:
            flange = pose @ transforms.rigid(position=(0, 0, -self._world.cell.robot.hand_length))
            self._controller.guide(kinematics.solve(flange, self._world.data.qpos[:6].copy()), 1 / RATE)
        return pose.tolist(), wish[1]

    def _started(self) -> "Start":
        if self._start is None or all(thing.name != "thing0" for thing in self._world.things):
            raise InputError("no episode has been laid out.")
        return self._start

    def success(self) -> bool:
        """Also remembers any failure, which nothing later undoes."""
        start, world = self._started(), self._world
        poses = [world.table_from_world @ world.pose(f"thing{index}") for index in range(start.players)]
        verdict = self.referee.judge(start, poses)
        self._failed |= bool(verdict.failure) or (self.referee.tool is not None and not world.holds_tool)
        return bool(verdict.success) and not self._failed

    def watch(self) -> None:
        if self._start and any(thing.name == "thing0" for thing in self._world.things):
            self.success()

    async def point(self, at: str, camera: str) -> list[float]:
        """Returns the pixel at which it sees the goal, or the top of the object."""
        start, world = self._started(), self._world
        place = transforms.apply(world.cell.world_from_table, (*start.goal, 0))
        if at == "object":
            points = transforms.apply(world.pose("thing0"), start.assets[0].collision.points)
            place = points[np.argmin(np.linalg.norm(points - world.pose("thing0")[:3, 3] - [0, 0, 0.2], axis=1))]
        seen = transforms.apply(transforms.inverse(self._cameras.true_pose(camera)), place)
        return self._cameras.lens(camera).intrinsics.project(seen).tolist()

    async def mount_board(self, camera: str) -> None:
        """Fixes the printed board to the hand for a fixed camera, and lays it on the table for one on the wrist."""
        world, (picture, outline) = self._world, board.picture(60)
        uv = np.array([[0, 1], [1, 1], [1, 0], [0, 0]], float)
        faces = np.array([[0, 1, 2], [0, 2, 3]])
        texture = np.repeat(25 + (picture[..., None] * 0.8).astype(np.uint8), 3, axis=2)
        sheet = TexturedMesh(_PRINT_SCALE * (outline - outline.mean(axis=0)), faces, uv[faces], texture)
        solid = self._cameras.darkroom.solid(sheet, 0.02)
        if self._cameras.cameras[camera].mount == "fixed":
            # Its edge is pinched between the fingertips, so its back faces along x.
            pinched = transforms.rigid(position=(0.008, 0, world.cell.robot.hand_length + 0.09))
            body, pose = "link6", pinched @ transforms.turned("y", -np.pi / 2) @ transforms.turned("z", np.pi / 2)
        else:
            flat = transforms.rigid(position=(0, 0, 0.003)) @ transforms.turned("x", np.pi)
            body, pose = "link0", world.cell.world_from_table @ flat
        self._cameras.props["board"] = solid, body, pose @ transforms.from_vector(self._random.normal(0, 5e-4, 6))

    async def remove_board(self) -> None:
        self._cameras.props.pop("board", None)

    async def show_board(self, camera: str) -> None:
        """Guides the arm so that the camera sees the board from a new side."""
        world, random = self._world, self._random
        _, body, offset = self._cameras.props["board"]
        mount, lens = self._cameras.cameras[camera].mount_from_camera, self._cameras.lens(camera).intrinsics
        for _ in range(2000):
            distance = random.uniform(1.5, 2.4) * board.SIDES[0] * lens.fl_x / lens.w
            centre = distance * lens.rays(random.uniform(0.3, 0.7, 2) * [lens.w, lens.h])
            view = transforms.from_vector([*centre, *random.uniform(-0.6, 0.6, 2), 0])
            view = view @ transforms.turned("z", random.uniform(-np.pi, np.pi))
            if body == "link6":
                flange = mount @ view @ transforms.inverse(offset)
            else:
                flange = offset @ transforms.inverse(mount @ view)
            if self._guide(flange) and (world.table_from_world @ world.tip())[2, 3] > 0.03:
                return
        raise InputError(f"its arm cannot show the board to camera '{camera}'.")

    async def touch_table(self, place: list[float]) -> None:
        """Guides the fingertips to the table, at a place in the world."""
        world, random = self._world, self._random
        frame = transforms.rigid(world.cell.world_from_table[:3, :3])
        spot = transforms.apply(world.table_from_world, (*(place + random.normal(0, 0.01, 2)), 0)) * [1, 1, 0]
        down = transforms.rigid(kinematics.forward(self._home)[:3, :3])
        hand = frame @ transforms.from_vector([0, 0, 0, *random.normal(0, 0.05, 3)]) @ down
        pads = robot_shapes.both_sides([robot_shapes.finger(world.cell).at(0)[-1]])
        corners = transforms.apply(hand, np.vstack([pad.corners for pad in pads]))
        lowest = corners[np.argmin(corners @ frame[:3, 2])]
        spot[2] = abs(random.normal(0, _TOUCH_ERROR)) + 1e-5
        hand[:3, 3] = transforms.apply(world.cell.world_from_table, spot) - lowest
        if not self._guide(hand):
            raise InputError(f"its arm cannot reach the table at {place}.")

    async def move_away(self) -> None:
        self._guide(kinematics.forward(self._home))

    def _guide(self, world_from_flange: np.ndarray) -> bool:
        if not self._controller.freedrive:
            raise InputError("its arm cannot be guided by hand, because freedrive is off.")
        if np.isnan(joints := kinematics.solve(world_from_flange, self._home)).any():
            return False
        self._controller.guide(joints)
        return self._world.data.ncon == 0 or bool(self._world.things)
