"""`aric pose`: the pose of an asset in one RGB-D frame that is given as files."""

import dataclasses

import cv2
import numpy as np

from aric_jax.formats import rgbd
from aric_jax.formats.asset import load_asset
from aric_jax.formats.errors import InputError
from aric_jax.formats.files import PathLike, absolute
from aric_perception import models
from aric_perception.pose.estimate import Estimator, PoseFile, estimate
from aric_perception.pose.model import Model
from aric_perception.pose.patch import FEWEST_PIXELS, Patch
from aric_perception.segmentation.discovery import proposals
from aric_perception.segmentation.sam import Sam
from aric_perception.views import LONGEST_SIDE, View

_LEAST_SHAPE = 0.4
_CANDIDATES = 5


@dataclasses.dataclass(frozen=True)
class Pose:
    camera_from_object: list[list[float]]
    shape: float
    """The share of the mask's depth that the pose explains, less what it puts where nothing was seen."""
    colour: float


def _read_view(
    rgb: PathLike, depth: PathLike, camera: PathLike, mask: PathLike | None
) -> tuple[View, np.ndarray | None]:
    file = rgbd.read_camera(absolute(camera))
    lens, scale = file.intrinsics, min(LONGEST_SIDE / max(file.intrinsics.w, file.intrinsics.h), 1)
    images = [rgbd.read_image(absolute(rgb), lens, "RGB"), rgbd.read_depth(absolute(depth), file)]
    if mask is not None:
        marks = np.atleast_3d(rgbd.read_image(absolute(mask), lens))
        is_cut_out = marks.shape[2] in (2, 4) and marks[..., -1].min() == 0
        marks = marks[..., -1] if is_cut_out else marks[..., : 3 if marks.shape[2] > 2 else 1].max(axis=2)
        images.append((marks > marks.max() / 2).view(np.uint8))
    if scale < 1 or any(file.distortion):
        sized = {key: value * scale for key, value in lens.model_dump().items()}
        small = lens.model_copy(update=sized | {"w": int(sized["w"]), "h": int(sized["h"])})
        maps = cv2.initUndistortRectifyMap(
            lens.opencv, np.array(file.distortion), None, small.opencv, (small.w, small.h), cv2.CV_32FC1
        )
        images = [
            cv2.remap(each, *maps, cv2.INTER_NEAREST if index else cv2.INTER_LINEAR)
            for index, each in enumerate(images)
        ]
        lens = small
    return View(images[0], lens, np.eye(4), images[1]), None if mask is None else images[2] > 0


def search(sam: Sam, view: View, model: Model) -> Patch | None:
    """Returns the one of SAM's masks that the mesh explains best."""
    assert view.depth is not None
    known = view.depth > 0
    masks = [mask for mask, _ in proposals(sam, view, 4 * np.argwhere(known[::4, ::4])[:, ::-1], 160)]
    patches = [Patch(view, mask) for mask in masks if np.count_nonzero(mask & known) > 3 * FEWEST_PIXELS]
    patches = [each for each in patches if 0.4 * model.diameter < each.diameter < model.diameter + 0.015]
    texture = model.draw(*_from_all_sides(model))[1].reshape(-1, 3)

    def palette(colours: np.ndarray) -> np.ndarray:
        shares = (colours + 0.05) / (colours + 0.05).sum(axis=1, keepdims=True)
        return np.sqrt(cv2.blur(np.histogramdd(shares[:, :2], 16, [(0, 0.8)] * 2)[0], (3, 3)).ravel() / len(colours))

    own = palette(texture[texture.any(axis=1)])
    patches.sort(key=lambda each: -(palette(each.cloud.colours) @ own) * each.diameter**0.5)
    return max(
        patches[:_CANDIDATES],
        key=lambda each: estimate(model, each, quick=True).score * each.diameter**0.5,
        default=None,
    )


def _from_all_sides(model: Model) -> tuple[np.ndarray, np.ndarray]:
    turns = np.array(
        [np.roll(np.diag([sign, 1, sign]), shift, axis=0) for shift in range(3) for sign in (1, -1)], float
    )
    poses = np.tile(np.eye(4), (len(turns), 1, 1))
    poses[:, :3, :3], poses[:, :3, 3] = turns, model.centre - 2 * model.diameter * turns[..., 2]
    return poses, np.stack(np.meshgrid(*[np.linspace(-0.25, 0.25, 40)] * 2, 1), axis=-1).reshape(-1, 3)


def pose(
    object: PathLike,
    rgb: PathLike,
    depth: PathLike,
    camera: PathLike,
    mask: PathLike | None = None,
    estimate_file: PathLike | None = None,
    sam: str = models.SAM,
) -> Pose:
    """Finds an asset in a frame.

    Args:
        object: an asset folder.
        rgb: an image.
        depth: a 16-bit or float image, or an `.npy` file, in the same pixels.
        camera: a camera file.
        mask: an image that is bright where the object shows. Without one, SAM 2 looks for it.
        estimate_file: a pose from FoundationPose or SAM-6D, which is then checked against the frame and returned.
        sam: a SAM 2 model's name on Hugging Face, or its folder.
    """
    model, (view, marked) = Model(load_asset(object)), _read_view(rgb, depth, camera, mask)
    estimator: Estimator = estimate if estimate_file is None else PoseFile(absolute(estimate_file))
    assert view.depth is not None
    if marked is not None and np.count_nonzero(view.depth[marked]) < FEWEST_PIXELS:
        raise InputError(f"--mask={mask} marks fewer than {FEWEST_PIXELS} pixels that have depth.")
    patch = search(Sam(sam), view, model) if marked is None else Patch(view, marked)
    if patch is None or (fit := estimator(model, patch)).shape < _LEAST_SHAPE:
        size = f"what is marked is {patch.diameter:.3f} m across" if patch and mask else "try a --mask"
        raise InputError(
            f"no pose of '{model.name}', which is {model.diameter:.3f} m across, fits the frame; {size}. "
            "Check the object, and the camera file's depth_unit_scale_factor."
        )
    return Pose(fit.camera_from_object.tolist(), fit.shape, fit.colour)
