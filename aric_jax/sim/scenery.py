"""Draws the robot and the cast of a skill task, through any camera."""

import dataclasses
from collections.abc import Sequence
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np

from aric_jax.formats.camera import Intrinsics
from aric_jax.sim import render, robot_model
from aric_jax.sim.cast import Cast
from aric_jax.sim.catalogue import body_visual
from aric_jax.sim.hand import Hand, Snapshot
from aric_jax.sim.surfels import SurfelSet, make_surfels, stack_surfels

ARM, HAND, TIPS, CAST = range(6), range(6, 11), (8, 10), 11
"""The numbers of what can be drawn. The cast's bodies start at the last."""

_TABLE, _WALL = (205, 200, 190), (235, 238, 242)


def pinhole(lens: Intrinsics, table_from_camera: np.ndarray, scale: float = 1.0) -> render.Pinhole:
    focal, centre = scale * np.array([[lens.fl_x, lens.fl_y], [lens.cx, lens.cy]])
    return render.Pinhole(*map(jnp.float32, (table_from_camera[:3, :3], table_from_camera[:3, 3], focal, centre)))


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Scenery:
    """Pass it to a compiled function as an argument: as a constant, its surfels would be slow to compile."""

    surfels: SurfelSet
    hand: Hand = dataclasses.field(metadata={"static": True})
    numbers: tuple[int, ...] = dataclasses.field(metadata={"static": True})
    sizes: tuple[int, ...] = dataclasses.field(metadata={"static": True})

    @classmethod
    def of(cls, hand: Hand, cast: Cast, pixel: float, robot: Sequence[int] = (*ARM, *HAND)) -> Self:
        """`pixel` is the least size of one on any surface, in metres."""
        meshes = [*robot_model.robot_meshes(hand.cell).values(), *map(body_visual, cast.bodies)]
        numbers = (*robot, *range(CAST, len(meshes)))
        spacing = render.SPACING_IN_PIXELS * pixel
        surfels = stack_surfels(
            [make_surfels(meshes[number], spacing, 6 if number < CAST else 10) for number in numbers]
        )
        return cls(jax.device_put(surfels), hand, numbers, tuple(surfels.sizes.tolist()))

    def draw(
        self,
        now: Snapshot,
        camera: render.Pinhole,
        shape: tuple[int, int],
        only: Sequence[int] | None = None,
        light: render.Light | None = None,
        tint: jax.Array | None = None,
    ) -> render.Frame:
        """The frame's segmentation counts along `only`. `tint` has a row for every number."""
        numbers = np.array(self.numbers if only is None else only)
        arm = self.hand.arm_poses(now.hand) if numbers.min() in ARM else jnp.zeros((len(ARM), 7))
        poses = jnp.vstack([arm, self.hand.finger_poses(now.hand, now.angle), now.poses])[numbers]
        shapes = [self.numbers.index(number) for number in numbers]
        bodies = render.Bodies(jnp.array(shapes), poses, jnp.ones((len(shapes), 3)) if tint is None else tint[numbers])
        chunks = sum(self.sizes[index] for index in shapes)
        return render.render(self.surfels, bodies, camera, light or render.daylight(), shape, chunks)

    def picture(self, now: Snapshot, camera: render.Pinhole, shape: tuple[int, int]) -> jax.Array:
        """Returns all of it on a plain table."""
        frame, rays = self.draw(now, camera, shape, light=_BRIGHT), camera.rays(shape)
        reach = -camera.position[2] / jnp.minimum(rays[2], -1e-6)
        on_table = jnp.hypot(*(camera.position[i] + reach * rays[i] for i in range(2))) < 0.6
        ground = jnp.where(on_table[:, None], jnp.uint8(np.array(_TABLE)), jnp.uint8(np.array(_WALL)))
        return jnp.where(frame.segmentation[..., None] > 0, frame.rgb, ground.reshape(*shape, 3))


_BRIGHT = render.Light(*np.array([[0.2, -0.55, 0.81], [0.5] * 3, [0.65] * 3], np.float32))
