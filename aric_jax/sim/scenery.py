"""Draws the robot and the cast of a skill task, through any camera."""

import dataclasses
from collections.abc import Sequence
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np

from aric_jax.formats.camera import Intrinsics
from aric_jax.sim import render, robot_model, rotations
from aric_jax.sim.cast import Cast
from aric_jax.sim.catalogue import body_visual
from aric_jax.sim.hand import Hand, Snapshot
from aric_jax.sim.surfels import Surfels, make_surfels, stack_surfels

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

    chunks: Surfels
    balls: jax.Array  # (chunks, 4) around each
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
        position, real = surfels.chunks.position, surfels.chunks.radius[:, None] > 0
        low, high = position.min(axis=2, initial=9, where=real), position.max(axis=2, initial=-9, where=real)
        balls = np.column_stack([(low + high) / 2, np.linalg.norm(high - low, axis=1) / 2 + spacing])
        return cls(jax.device_put(surfels.chunks), jnp.float32(balls), hand, numbers, tuple(surfels.sizes.tolist()))

    def draw(
        self,
        now: Snapshot,
        camera: render.Pinhole,
        shape: tuple[int, int],
        only: Sequence[int] | None = None,
        light: render.Light | None = None,
        tint: jax.Array | None = None,
        arm_chunks: int | None = None,
    ) -> render.Frame:
        """The frame's segmentation is 1 + the number. `tint` has a row for every number.

        Where little of the arm is in view, `arm_chunks` draws only so many of its chunks: those nearest to the middle.
        """
        owners = np.repeat(self.numbers, self.sizes)
        chosen = np.flatnonzero(np.isin(owners, self.numbers if only is None else only))
        of_arm = chosen[owners[chosen] < len(ARM)]
        arm = self.hand.arm_poses(now.hand) if len(of_arm) else jnp.zeros((len(ARM), 7))
        poses = jnp.vstack([arm, self.hand.finger_poses(now.hand, now.angle), now.poses])
        rows = jnp.asarray(chosen)
        if arm_chunks is not None and arm_chunks < len(of_arm):
            balls, own = self.balls[of_arm], poses[owners[of_arm]]
            centres = own[:, :3] + (rotations.matrix(own[:, 3:]) * balls[:, None, :3]).sum(axis=-1)
            seen = rotations.compose(centres - camera.position, camera.rotation)
            edges = (jnp.array([[0, 0], shape[::-1]]) - camera.centre) / camera.focal
            beyond = jnp.array([[-1], [1]]) * (seen[:, None, :2] - edges * seen[:, None, 2:]) / jnp.hypot(1, edges)
            nearest = jax.lax.top_k(balls[:, 3] / 2 - beyond.max(axis=(1, 2)), arm_chunks)[1]
            rows = jnp.concatenate([rows[nearest], rows[len(of_arm) :]])
        numbers = jnp.asarray(owners)[rows]
        bodies = render.Bodies(numbers + 1, poses[numbers], jnp.ones((len(rows), 3)) if tint is None else tint[numbers])
        chunks = jax.tree.map(lambda field: field[rows], self.chunks)
        return render.render_chunks(chunks, bodies, camera, light or render.daylight(), shape)

    def picture(self, now: Snapshot, camera: render.Pinhole, shape: tuple[int, int]) -> jax.Array:
        """Returns all of it on a plain table."""
        frame, rays = self.draw(now, camera, shape, light=_BRIGHT), camera.rays(shape)
        reach = -camera.position[2] / jnp.minimum(rays[2], -1e-6)
        on_table = jnp.hypot(*(camera.position[i] + reach * rays[i] for i in range(2))) < 0.6
        ground = jnp.where(on_table[:, None], jnp.uint8(np.array(_TABLE)), jnp.uint8(np.array(_WALL)))
        return jnp.where(frame.segmentation[..., None] > 0, frame.rgb, ground.reshape(*shape, 3))


_BRIGHT = render.Light(*np.array([[0.2, -0.55, 0.81], [0.5] * 3, [0.65] * 3], np.float32))
