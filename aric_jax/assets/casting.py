"""Gives a task's roles their bodies. A mesh that is pressed is cut into a housing and a cap."""

import hashlib
import itertools
from collections.abc import Sequence

import filelock
import numpy as np

from aric_jax.formats import transforms
from aric_jax.formats.asset import MARKER, Asset, load_asset
from aric_jax.formats.errors import InputError
from aric_jax.formats.files import atomic_folder, cache_folder
from aric_jax.formats.skills import Role, SkillTask
from aric_jax.sim.cast import Cap, Cast

_SEAM = 0.0003


def resting_down(asset: Asset, role: Role) -> np.ndarray:
    orders = {"upright": lambda pose: pose.down[2], "tallest": lambda pose: -pose.height, "lowest": lambda p: p.height}
    return np.array(min(asset.properties.resting_poses, key=orders[role.rest]).down)


def make_cast(task: SkillTask, assets: Sequence[Asset], downs: np.ndarray | None = None) -> Cast:
    """Takes an asset for each of `task.cast`, and which way is down in each; by default, as its role says."""
    if downs is None:
        downs = np.array([resting_down(asset, task.role(name)) for name, asset in zip(task.cast, assets, strict=True)])
    bodies, cap = list(assets), None
    if (last := task.skills[-1]).skill == "press":
        index, spring = task.cast.index(last.object), task.role(last.object).spring
        if last.length >= spring.travel:
            raise InputError(
                f"'{last.object}' cannot be pressed by {last.length:g} m: its travel is {spring.travel:g}."
            )
        bodies[index], top = _split(assets[index], -downs[index], spring.cap_height)
        offset = transforms.inverse(bodies[index].collision.asset_from_body) @ top.collision.asset_from_body
        cap = Cap(index, transforms.to_pose(offset), -downs[index] @ top.collision.asset_from_body[:3, :3], spring)
        bodies.append(top)
    return Cast(task.cast, list(assets), np.asarray(downs, float), bodies, cap)


def _below(points: np.ndarray, heights: np.ndarray) -> np.ndarray:
    """Returns points whose hull is the part of these points' hull that has no positive height."""
    low, high = (
        np.array(list(itertools.product(*map(np.flatnonzero, (heights <= 0, heights > 0)))), int).reshape(-1, 2).T
    )
    share = (heights[low] / (heights[low] - heights[high]))[:, None]
    return np.vstack([points[heights <= 0], points[low] + share * (points[high] - points[low])])


def _split(asset: Asset, up: np.ndarray, cap_height: float) -> list[Asset]:
    mesh, properties = asset.visual, asset.properties
    level = (mesh.vertices @ up).max() - cap_height + _SEAM
    if level < (mesh.vertices @ up).min() + 0.002:
        raise InputError(f"'{properties.name}' is too low to have a cap of {cap_height:g} m. Set spring.cap_height.")
    recipe = b"".join(each.tobytes() for each in (mesh.vertices, mesh.texture, np.r_[up, level, properties.mass]))
    folder = cache_folder() / "buttons" / hashlib.sha256(recipe).hexdigest()[:16]
    with filelock.FileLock(folder.with_suffix(".lock")):
        if not (folder / "cap" / MARKER).is_file():
            from aric_jax.assets.build import build_asset  # slow to load, and needed only once

            parts = [transforms.apply(asset.collision.asset_from_body, part) for part in asset.collision.parts()]
            with atomic_folder(folder) as scratch:
                for name, sign, share in (("housing", 1, 0.95), ("cap", -1, 0.05)):
                    own = sign * (mesh.vertices[mesh.faces].mean(axis=1) @ up - level) < 0
                    used, faces = np.unique(mesh.faces[own], return_inverse=True)
                    half = mesh._replace(vertices=mesh.vertices[used], faces=faces.reshape(-1, 3), uv=mesh.uv[own])
                    cut = [_below(part, sign * (part @ up - level)) for part in parts]
                    cut = [part for part in cut if len(part) and np.ptp(part @ up) > 3 * _SEAM]
                    (scratch / name).mkdir()
                    build_asset(scratch / name, half, properties.name, "built in", share * properties.mass, cut)
    return [load_asset(folder / name) for name in ("housing", "cap")]
