"""The cell's cameras: delayed, blurred and noisy pictures of its true state."""

from pathlib import Path

import numpy as np

from aric_jax.formats import transforms
from aric_jax.sim.robot_model import robot_meshes
from aric_robot.drivers.interfaces import Lens
from aric_robot.virtual.inside.darkroom import Darkroom, Scenery
from aric_robot.virtual.inside.model import Thing
from aric_robot.virtual.inside.truth import COMMAND_DELAY, DELAY
from aric_robot.virtual.inside.world import World


class Cameras:
    def __init__(self, world: World):
        self._world, self.cameras = world, dict(world.cell.cameras)
        self.delay, self.frozen = float(np.mean(DELAY)), False
        self.props: dict[str, tuple[int, str, np.ndarray]] = {}
        """What is seen but not simulated, each with a body and its pose on that."""
        self._random = np.random.default_rng(world.cell.virtual.seed)
        self.darkroom = Darkroom(world.cell.virtual.seed)
        self._last: dict[str, tuple[list[float], bytes]] = {}
        self._solids: dict[Path, int] = {}
        self._robot = {name: self.darkroom.solid(mesh, 0.3) for name, mesh in robot_meshes(world.cell).items()}

    def lens(self, name: str) -> Lens:
        return Lens(self.cameras[name].lens, self.cameras[name].distortion)

    def solid(self, thing: Thing) -> int:
        asset = thing.asset
        if asset.path not in self._solids:
            vertices = transforms.apply(transforms.inverse(asset.collision.asset_from_body), asset.visual.vertices)
            self._solids[asset.path] = self.darkroom.solid(asset.visual._replace(vertices=vertices))
        return self._solids[asset.path]

    def true_pose(self, name: str) -> np.ndarray:
        return self.cameras[name].pose(self._world.pose("link6"))

    def freeze_scene(self, name: str) -> tuple[float, np.ndarray, Scenery]:
        """Returns the time, and the camera and the solids in the table frame, as they were a delay ago."""
        world = self._world
        past = [moment for moment in world.history if moment.time <= world.data.time - self.delay + COMMAND_DELAY]
        moment = past[-1] if past else world.history[0]
        poses = transforms.rigid(moment.rotation.reshape(-1, 3, 3), moment.position)

        def pose(body: str) -> np.ndarray:
            return world.table_from_world @ poses[world.model.body(body).id]

        scenery = [(solid, pose(body)) for body, solid in self._robot.items()]
        scenery += [(self.solid(thing), pose(thing.name)) for thing in world.things]
        scenery += [(solid, pose(body) @ offset) for solid, body, offset in self.props.values()]
        camera = self.cameras[name].pose(poses[world.model.body("link6").id])
        # The lens lies on the front of its housing, and must not see that.
        return world.data.time, world.table_from_world @ camera @ transforms.rigid(position=(0, 0, 2e-5)), scenery

    def expose(self, name: str, time: float, camera: np.ndarray, scenery: Scenery) -> tuple[list[float], bytes]:
        if self.frozen and name in self._last:
            return self._last[name]
        lens = self.lens(name)
        data = self.darkroom.expose(lens, camera, scenery, bool(self.cameras[name].depth))
        self._last[name] = [time + 1e-6 * self._random.random(), lens.intrinsics.h, lens.intrinsics.w], data
        return self._last[name]
