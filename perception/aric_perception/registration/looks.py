"""Proposes alignments by what points look like to DINOv2. Unlike votes on shape, this needs no guess at the scale."""

import functools
from typing import Any

import cv2
import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch.nn import functional

from aric_jax.formats import transforms
from aric_perception import models
from aric_perception.clouds import Cloud, unit
from aric_perception.devices import array, tensor

_VIEWS, _SIDE, _PATCH = 16, 168, 14
_LAYER = 9  # later ones say what a thing is, more than where on it
_MATCHES, _TRIES = 400, 6000
_AGREE = 0.15  # radii of the target


@functools.cache
def _network() -> Any:
    network = models.load("Dinov2Model", models.DINO)
    network.encoder.layer = network.encoder.layer[:_LAYER]
    return network


def _picture(cloud: Cloud, turn: np.ndarray, middle: np.ndarray, pixel: float) -> tuple[np.ndarray, np.ndarray]:
    """Returns the colours and the depths that a distant camera sees, at half of the size that the network takes."""
    side, seen = _SIDE // 2, cloud.only(cloud.normals @ turn[2] < 0.1)
    x, y, z = turn @ (seen.points - middle).T
    column, row = ((each / pixel + side / 2).astype(int).clip(0, side - 1) for each in (x, y))
    depth = np.full((side, side), 1e3, np.float32)
    np.minimum.at(depth, (row, column), z.astype(np.float32))
    depth = cv2.morphologyEx(depth, cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
    shaded = np.column_stack([seen.colours * (0.7 - 0.5 * seen.normals @ turn[2])[:, None], np.ones(len(z))])
    front = z < depth[row, column] + 4 * pixel
    sums = np.dstack(
        [np.bincount((row * side + column)[front], each[front], side**2).reshape(side, side) for each in shaded.T]
    )
    sums = sums + 0.05 * cv2.blur(sums, (3, 3))
    rgb = cv2.resize(sums[..., :3] / (sums[..., 3:] + 1e-9), (_SIDE, _SIDE), interpolation=cv2.INTER_LINEAR)
    return 255 * rgb.clip(0, 1), depth


def describe(cloud: Cloud, marks: Cloud) -> torch.Tensor:
    """Returns a feature for each mark: the mean over views from many sides, each rolled differently."""
    middle = cloud.points.mean(axis=0)
    pixel = 4.1 * np.percentile(np.linalg.norm(cloud.points - middle, axis=1), 99) / _SIDE
    turns = Rotation.random(4 * _VIEWS, rng=0).as_matrix()
    turns = turns[
        np.argsort(-np.minimum((-marks.normals @ turns[:, 2].T).clip(0).mean(axis=0), 0.15), kind="stable")[:_VIEWS]
    ]
    images, depths = zip(*(_picture(cloud, turn, middle, pixel) for turn in turns), strict=True)
    with models.inference():
        patches = _network()(models.normalised(np.array(images))).last_hidden_state[:, 1:].float()
    local = (marks.points - middle) @ turns.swapaxes(1, 2)
    column, row = (local[..., :2] / pixel + _SIDE // 4).astype(int).clip(0, _SIDE // 2 - 1).transpose(2, 0, 1)
    visible = local[..., 2] < np.array(depths)[np.arange(_VIEWS)[:, None], row, column] + 4 * pixel
    weight = tensor(visible * (-turns[:, 2] @ marks.normals.T).clip(0))
    maps = patches.transpose(1, 2).unflatten(2, (_SIDE // _PATCH,) * 2)
    features = functional.grid_sample(maps, tensor(local[:, None, :, :2] / (pixel * _SIDE / 4)), align_corners=False)
    return torch.einsum("vcn,vn->nc", features[:, :, 0], weight / (weight.sum(dim=0) + 1e-6))


def _frames(marks: Cloud, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Returns the similarity transform that each pair of oriented points spans."""
    line = marks.points[second] - marks.points[first]
    side = unit(np.cross(line, marks.normals[first] + marks.normals[second]))
    axes = np.stack([unit(line), side, np.cross(unit(line), side)], axis=-1)
    return transforms.rigid(axes * np.linalg.norm(line, axis=1)[:, None, None], marks.points[first])


def propose(source: Cloud, source_marks: Cloud, target: Cloud, target_marks: Cloud) -> np.ndarray:
    """Returns (n, 4, 4) `target_from_source`, those that most matches agree with first."""
    ours, theirs = describe(source, source_marks), describe(target, target_marks)
    mean = torch.cat([ours, theirs]).mean(dim=0)
    likeness = functional.normalize(ours - mean) @ functional.normalize(theirs - mean).T
    # A point that is like everything says nothing.
    likeness = (
        2 * likeness
        - likeness.topk(10, dim=1).values.mean(dim=1, keepdim=True)
        - likeness.topk(10, dim=0).values.mean(dim=0)
    )
    strength, partner = likeness.max(dim=1)
    chosen = array(strength.argsort(descending=True)[:_MATCHES])
    a, b = source_marks.only(chosen), target_marks.only(array(partner)[chosen])
    first, second = np.random.default_rng(0).integers(len(chosen), size=(2, _TRIES))
    start, end = _frames(a, first, second), _frames(b, first, second)
    usable = (np.cbrt(np.linalg.det(start)) > 0.4 * source.radius) & (np.cbrt(np.linalg.det(end)) > 0.4 * target.radius)
    poses = end[usable] @ np.linalg.inv(start[usable])
    near = np.linalg.norm(transforms.apply(poses, a.points) - b.points, axis=-1) < _AGREE
    turned = unit(a.normals @ poses[:, :3, :3].swapaxes(1, 2))
    return poses[np.argsort(-(near & ((turned * b.normals).sum(axis=-1) > 0.8)).sum(axis=1))]
