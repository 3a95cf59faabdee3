"""Which assets the demonstrations show, which role each has, and where it stood in each first frame."""

import logging
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import optimize
from tqdm import tqdm

from aric_jax.assets.casting import resting_down
from aric_jax.assets.library import load_library, load_objects
from aric_jax.demos import keys
from aric_jax.demos.keys import Track
from aric_jax.demos.recorded import Recording
from aric_jax.formats import transforms
from aric_jax.formats.asset import Asset
from aric_jax.formats.errors import InputError
from aric_jax.formats.files import PathLike, absolute
from aric_jax.formats.skills import SkillTask
from aric_jax.sim import kinematics
from aric_jax.sim.hand import Hand, to_tip
from aric_perception.pose import tabletop
from aric_perception.pose.estimate import PoseFile, estimate
from aric_perception.pose.model import Model
from aric_perception.pose.patch import Patch
from aric_perception.pose.tabletop import Found
from aric_perception.segmentation.sam import Sam
from aric_perception.views import View
from aric_robot.drivers.interfaces import Shot
from aric_robot.safety.body import Body
from aric_robot.sight import CameraMoved, robot_mask, survey

_AROUND = 0.12  # beyond the workspace
_FURTHEST = 0.12  # from the hand at a key moment to the object that it concerns
_LEAST_SHAPE, _AS_WELL, _SAME_WAY_UP = 0.4, 0.92, 0.9

_log = logging.getLogger(__name__)


class Recognised(NamedTuple):
    assets: list[Asset]  # for each role
    scores: list[float | None]
    others: list[str]
    estimates: list[np.ndarray | str]
    """For each episode, the (roles, 4, 4) `table_from_asset`, or why there is none."""


def _first_view(recording: Recording, task: SkillTask, episode: int, track: Track) -> tuple[View, np.ndarray]:
    """Returns the frame, levelled by the table that it shows, and the robot's pixels."""
    cell, (rgb, depth) = recording.cell, next(recording.frames(episode))
    camera = cell.cameras[cell.scene_name]
    flange = cell.world_from_table @ to_tip(track.hands[0]) @ transforms.rigid(position=(0, 0, -cell.robot.hand_length))
    joints = np.nan_to_num(kinematics.solve(flange, Hand(cell, task.control).home))
    robot = robot_mask(
        Body(cell, [track.widths[0]]), joints, transforms.inverse(camera.mount_from_camera), camera.lens, depth
    )
    sight = survey(Shot(rgb, depth, 0), cell, cell.scene_name, cell.table_from_scene, robot)
    return View(rgb, camera.lens, sight.table_from_camera, depth), robot


def _assigned(task: SkillTask, track: Track, found: Sequence[Found]) -> list[Found]:
    """An object has the role that the hand's place at the key moments gives it, whatever it is called."""
    places = np.array([each.place for each in found]).reshape(-1, 2)
    distances = np.linalg.norm(keys.places(task, track)[:, None] - places, axis=2)
    chosen = dict(zip(*optimize.linear_sum_assignment(distances), strict=True))
    for role, name in enumerate(task.cast):
        if role not in chosen or distances[role, chosen[role]] > _FURTHEST:
            raise InputError(f"the first frame shows nothing where the hand goes for '{name}'")
    return [found[chosen[role]] for role in range(len(task.cast))]


def recognise(
    recording: Recording,
    tracks: Sequence[Track],
    task: SkillTask,
    library: PathLike | None,
    poses: PathLike | None,
    sam: str,
) -> Recognised:
    """The first episode in which every role finds a good match decides the assets."""
    roles = [task.role(name) for name in task.cast]
    if any(not role.retrieve and not role.object for role in roles):
        raise InputError("a role with `retrieve: false` needs an `object`.")
    # With a library of one's own, a preset's built-in objects are no candidates.
    named = {
        index: load_objects([role.object])[0]
        for index, role in enumerate(roles)
        if role.object and (library is None or not role.retrieve or absolute(role.object).is_dir())
    }
    shelf = {asset.path: Model(asset) for asset in [*named.values(), *load_library(library)]}
    segmenter, reach = Sam(sam), np.divide(recording.cell.workspace.size, 2) + _AROUND
    cast: list[Model] = []
    downs: list[np.ndarray] = []
    scores, others, estimates = list[float | None](), list[str](), dict[int, np.ndarray | str]()
    pending = list(range(len(tracks)))
    for episode in tqdm(pending, "Looking at the first frames", leave=False, disable=None):
        try:
            keys.find_keys(task, tracks[episode])
            view, robot = _first_view(recording, task, episode, tracks[episode])
            found = tabletop.find_objects(segmenter, view, robot, reach, cast or list(shelf.values()))
            players = _assigned(task, tracks[episode], found)
            if not cast:
                for name, role, each in zip(task.cast, roles, players, strict=True):
                    if role.retrieve and not each.is_good:
                        raise InputError(f"for '{name}', {each.description()}")
                pairs = list(enumerate(zip(roles, players, strict=True)))
                cast = [
                    each.model if role.retrieve and each.model else shelf[named[i].path] for i, (role, each) in pairs
                ]
                scores = [each.fit.score if role.retrieve and each.fit else None for _, (role, each) in pairs]
                others = [each.description() for each in found if all(each is not player for player in players)]
                pending += [earlier for earlier in estimates if "good match" in str(estimates[earlier])]
                downs = [resting_down(model.asset, role) for model, role in zip(cast, roles, strict=True)]
            chosen = zip(task.cast, cast, players, downs, strict=True)
            estimates[episode] = placed = np.array([_pose(view, *each, episode, poses) for each in chosen])
            downs = [
                model.downs[np.argmin(model.downs @ pose[2, :3])] for model, pose in zip(cast, placed, strict=True)
            ]
        except (InputError, CameraMoved) as error:
            estimates[episode] = str(error).rstrip(".")
    if all(isinstance(each, str) for each in estimates.values()):
        causes = "; ".join(f"episode {episode}: {cause}" for episode, cause in list(estimates.items())[:3])
        raise InputError(
            f"no demonstration can be used. {causes}. Objects come from --library, or from a role's `object`."
        )
    for description in others:
        _log.info("Not simulated: %s.", description)
    return Recognised(
        [model.asset for model in cast], scores, others, [estimates[index] for index in range(len(tracks))]
    )


def _pose(
    view: View, name: str, model: Model, found: Found, down: np.ndarray, episode: int, poses: PathLike | None
) -> np.ndarray:
    """Where a symmetric object fits as well either way up, it is taken to lie with `down` down."""
    fit = found.fit if found.model is model else None
    if poses is not None:
        files = [absolute(poses) / str(episode) / f"{name}{suffix}" for suffix in (".txt", ".json")]
        fit = PoseFile(next((path for path in files if path.is_file()), files[0]))(model, Patch(view, found.mask))
    elif (fit := fit or tabletop.match(Patch(view, found.mask), [model])[1]) is None or fit.shape < _LEAST_SHAPE:
        raise InputError(f"what stands where the hand goes for '{name}' does not have the shape of '{model.name}'")
    elif -(view.world_from_camera @ fit.camera_from_object)[2, :3] @ down < _SAME_WAY_UP:
        usual = estimate(model, Patch(view, found.mask), down[None])
        fit = usual if usual.score > _AS_WELL * fit.score else fit
    return view.world_from_camera @ fit.camera_from_object
