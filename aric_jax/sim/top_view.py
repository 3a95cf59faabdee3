"""The one way from a camera frame to the picture that a push policy sees: the table from straight above."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from aric_jax.formats.cell import Cell
from aric_jax.sim import render
from aric_jax.sim.mapping import stored


@dataclasses.dataclass(frozen=True)
class TopView:
    """A square of the table around the workspace. Columns run along +x and rows along -y of the table frame."""

    cell: Cell
    size: int  # pixels along a side
    margin: float  # metres around the workspace

    @property
    def side(self) -> float:
        return max(self.cell.workspace.size) + 2 * self.margin

    @property
    def pixel(self) -> float:
        return self.side / self.size

    def positions(self) -> np.ndarray:
        """Returns the (2, pixels) positions on the table of the pixels' centres."""
        rows, columns = np.indices((self.size, self.size), np.float32).reshape(2, -1) + 0.5
        return np.stack([columns * self.pixel - self.side / 2, self.side / 2 - rows * self.pixel])

    def camera(self) -> tuple[render.Pinhole, tuple[int, int]]:
        """Returns the cell's camera, turned about its own centre to face the table squarely, and its frame's shape.

        Turning changes no line of sight, so a real frame maps onto this one exactly. It is cropped to what can
        appear in the top view, and scaled so that a pixel on the table is a pixel of the top view.
        """
        position = self.cell.table_from_camera[:3, 3]
        spread = position[2] / (position[2] - self.cell.tallest_object)
        tops = position[:2] + spread * (np.outer([-0.5, 0.5], self.cell.workspace.size) - position[:2])
        extra = np.ceil(np.maximum(tops * [[-1], [1]] - self.side / 2, 0) / self.pixel).astype(int)
        left, top = -self.side / 2 - extra[0, 0] * self.pixel, self.side / 2 + extra[1, 1] * self.pixel
        centre = np.array([position[0] - left, top - position[1]]) / self.pixel
        fields: Any = (np.diag([1.0, -1, -1]), position, np.full(2, position[2] / self.pixel), centre)
        width, height = (self.size + extra.sum(axis=0)).tolist()
        return render.Pinhole(*(field.astype(np.float32) for field in fields)), (height, width)

    def __call__(self, frame: render.Frame, camera: render.Pinhole, with_target: bool = False) -> jax.Array:
        """Returns (size, size, 3) bytes, which are all zero on the background and nowhere else.

        Args:
            frame: its segmentation is zero on the background. Its depth is used if the cell's camera has depth;
                otherwise objects are taken to lie flat on the table, and tall ones lean away from the camera.
            camera: where calibration says that the frame was taken, in the table frame. Its pixels must be no
                coarser than the top view's.
            with_target: adds a fourth channel, which is 255 where the segmentation is 1.
        """
        frame = stored(frame)
        rays = camera.rays((frame.segmentation.shape[0], frame.segmentation.shape[1]))
        depth = frame.depth.ravel() if self.cell.top_camera.depth else -camera.position[2] / rays[2]
        x, y, z = (camera.position[i] + rays[i] * depth for i in range(3))
        column, row = jnp.floor((x + self.side / 2) / self.pixel), jnp.floor((self.side / 2 - y) / self.pixel)
        inside = (column >= 0) & (column < self.size) & (row >= 0) & (row < self.size)
        seen = inside & (frame.segmentation.ravel() > 0) & (depth > 0)
        pixel = jnp.where(seen, row * self.size + column, self.size**2).astype(jnp.int32)
        buffer = render.ZBuffer.empty(self.size**2, near=-camera.position[2], far=1)
        hit, highest = buffer.add(pixel, -z, jnp.arange(len(z)), len(z)).nearest(len(z))
        colour = render.take(render.pack_colour(frame.rgb.reshape(-1, 3).T), highest)
        image = render.unpack_colour(jnp.where(hit, jnp.maximum(colour, 1), 0).reshape(self.size, self.size))
        if not with_target:
            return image
        target = hit & (render.take(frame.segmentation.ravel(), highest) == 1)
        return jnp.dstack([image, jnp.uint8(255) * target.reshape(self.size, self.size)])

    def centre(self, mask: jax.Array) -> jax.Array:
        """Returns the centroid of a (pixels,) mask, or the origin if it is empty."""
        counts = mask.reshape(self.size, self.size).astype(jnp.int32)
        per_column, per_row = counts.sum(axis=0), counts.sum(axis=1)
        steps = 2 * np.arange(self.size) + 1 - self.size
        sums = jnp.array([(per_column * steps).sum(), -(per_row * steps).sum()])
        return sums * self.pixel / (2 * jnp.maximum(per_row.sum(), 1))

    def outline(self, mask: jax.Array, points: int) -> jax.Array:
        """Returns (points, 2) positions, taken evenly from the edge pixels of a (pixels,) mask."""
        mask = jnp.pad(mask.reshape(self.size, self.size), 1)
        edge = mask[1:-1, 1:-1] & ~(mask[:-2, 1:-1] & mask[2:, 1:-1] & mask[1:-1, :-2] & mask[1:-1, 2:])
        # Counting by rows, then within the row, avoids one long running sum.
        through_row = jnp.cumsum(edge.sum(axis=1))
        wanted = (2 * jnp.arange(points) + 1) * through_row[-1] // (2 * points)
        row = jnp.minimum((through_row <= wanted[:, None]).sum(axis=1), self.size - 1)
        from_end = edge[row].astype(jnp.float32) @ np.tri(self.size, dtype=np.float32)
        column = (from_end >= (through_row[row] - wanted)[:, None]).sum(axis=1) - 1
        return jnp.where(through_row[-1] > 0, jnp.asarray(self.positions().T)[row * self.size + column], 0)


def foreground(image: jax.Array) -> jax.Array:
    """Returns the (pixels,) mask of a top view."""
    return (image[..., 0] | image[..., 1] | image[..., 2]).ravel() > 0
