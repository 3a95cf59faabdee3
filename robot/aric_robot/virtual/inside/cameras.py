"""The cell's cameras: delayed, blurred and noisy pictures of its true state."""

import functools
from pathlib import Path

import cv2
import numpy as np

from aric_jax.formats import transforms
from aric_jax.sim.robot_model import robot_meshes
from aric_robot.drivers.interfaces import Lens
from aric_robot.virtual.inside.model import Thing
from aric_robot.virtual.inside.truth import COMMAND_DELAY, DELAY, DEPTH_NOISE
from aric_robot.virtual.inside.world import World
from aric_robot.virtual.raytracer import RayTracer, Solid, patterned_floor

_LIGHT = np.array([-0.3, 0.25, 1.0])
_COLOUR_NOISE = 2.0
_EDGE, _HOLE_SHARE = 0.015, 0.6
_DEPTH_RANGE = (0.07, 4.0)

Scenery = list[tuple[Solid, np.ndarray]]


class Cameras:
    def __init__(self, world: World):
        self._world, self.cameras = world, dict(world.cell.cameras)
        self.delay, self.frozen = float(np.mean(DELAY)), False
        self.props: dict[str, tuple[Solid, str, np.ndarray]] = {}
        """What is seen but not simulated, each with a body and its pose on that."""
        self._random = np.random.default_rng(world.cell.virtual.seed)
        self._floor = patterned_floor(world.cell.virtual.seed)
        self._tracer, self._noise = functools.cache(self._make_tracer), functools.cache(self._make_noise)
        self._last: dict[str, tuple[list[float], bytes]] = {}
        self._solids: dict[Path, Solid] = {}
        self._robot = {name: Solid(mesh, 0.3) for name, mesh in robot_meshes(world.cell).items()}

    def lens(self, name: str) -> Lens:
        return Lens(self.cameras[name].lens, self.cameras[name].distortion)

    def _make_tracer(self, name: str) -> RayTracer:
        return RayTracer(self.lens(name), self._floor, _LIGHT)

    def _make_noise(self, size: int) -> np.ndarray:
        return self._random.standard_normal(4 * size, np.float32)

    def _normal(self, *shape: int) -> np.ndarray:
        """Drawing anew for each frame would take longer than tracing it."""
        size = int(np.prod(shape))
        return self._noise(shape[0] * shape[1])[self._random.integers(shape[0] * shape[1]) :][:size].reshape(shape)

    def solid(self, thing: Thing) -> Solid:
        asset = thing.asset
        if asset.path not in self._solids:
            vertices = transforms.apply(transforms.inverse(asset.collision.asset_from_body), asset.visual.vertices)
            self._solids[asset.path] = Solid(asset.visual._replace(vertices=vertices))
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
        picture = self._tracer(name)(camera, scenery)
        height, width = picture.depth.shape
        blurred = cv2.GaussianBlur(picture.rgb, (3, 3), 0.55)
        data = cv2.addWeighted(blurred, 1, self._normal(height, width, 3), _COLOUR_NOISE, 0, dtype=cv2.CV_8U).tobytes()
        if self.cameras[name].depth:
            jump = cv2.morphologyEx(picture.depth, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
            holes = (jump > _EDGE) & (np.abs(self._normal(height, width)) < 1.4 * _HOLE_SHARE)
            holes |= (picture.depth < _DEPTH_RANGE[0]) | (picture.depth > _DEPTH_RANGE[1])
            depth = np.where(holes, 0, picture.depth + DEPTH_NOISE * self._normal(height, width))
            data += (1000 * depth + 0.5).astype(np.uint16).tobytes()
        self._last[name] = [time + 1e-6 * self._random.random(), height, width], data
        return self._last[name]
