"""What the runner knows of the table at one look, and the image that a policy is given of it."""

import dataclasses
from collections.abc import Sequence

import cv2
import jax
import jax.numpy as jnp
import numpy as np

from aric_jax.formats.asset import Asset
from aric_jax.sim.render import Frame
from aric_jax.tasks.pushing import Pushing
from aric_robot.deployment.planar_pose import Match
from aric_robot.sight import Sight


@dataclasses.dataclass(frozen=True)
class Look:
    sight: Sight
    target: np.ndarray
    """The mask of what the task is about: one object, or all the blocks."""
    asset: Asset | None = None
    matches: Sequence[Match] = ()
    """How the asset may lie. Empty if it is not recognised in this look."""

    @property
    def name(self) -> str | None:
        return self.asset.properties.name if self.asset else None

    @property
    def table_from_body(self) -> np.ndarray | None:
        if not self.asset or not self.matches:
            return None
        return self.matches[0].table_from_asset @ self.asset.collision.asset_from_body

    @property
    def others(self) -> np.ndarray:
        return self.sight.mask & ~self.target

    def is_like(self, other: "Look") -> bool:
        """Whether the masks differ only by noise along their edges."""
        changed = ((self.sight.mask != other.sight.mask) | (self.target != other.target)).view(np.uint8)
        return int(cv2.erode(changed, np.ones((3, 3), np.uint8)).sum()) < 4


class TrainingView:
    """Resamples a frame into the camera that training renders through, and then takes training's own path."""

    def __init__(self, pushing: Pushing):
        self._pushing = pushing
        self._camera, self._shape = pushing.view.camera()
        self._image = jax.jit(pushing.image)

    def __call__(self, look: Look, first_image: np.ndarray | None) -> np.ndarray:
        sight, camera = look.sight, self._camera
        rays = np.stack(camera.rays(self._shape), axis=-1) @ sight.table_from_camera[:3, :3]
        pixels = sight.lens.project(rays).reshape(*self._shape, 2).astype(np.float32)

        def sampled(image: np.ndarray) -> np.ndarray:
            return cv2.remap(image, pixels, None, cv2.INTER_NEAREST)

        labels = look.target.view(np.uint8) + np.uint8(2 * self._pushing.marks_target) * look.others
        depth = sampled(sight.depth) / rays[:, 2].reshape(self._shape)
        frame = Frame(*map(jnp.asarray, (sampled(sight.rgb), depth, sampled(labels))))
        first = np.zeros(self._pushing.image_shape, np.uint8) if first_image is None else first_image
        return np.asarray(
            self._image(frame, camera._replace(position=jnp.asarray(sight.table_from_camera[:3, 3])), first)
        )
