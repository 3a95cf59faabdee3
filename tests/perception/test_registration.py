import os
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from aric_benchmarks.registration import bunny_pairs
from aric_jax import InputError
from aric_jax.formats import transforms
from aric_perception.clouds import Cloud, read_cloud, unit, write_cloud
from aric_perception.registration.register import Prior, register


def lump(shape, side, seed, bumps=0.012, painted=False):
    """The noisy part of a bumpy ball that faces one side. `shape` picks the bumps and the paint."""
    random, waves = np.random.default_rng(seed), np.random.default_rng(shape).normal(0, 3, (12, 4))
    rays = unit(random.normal(size=(30_000, 3)))
    rays = rays[rays @ side > 0.1]
    phases = rays @ waves[:, :3].T + waves[:, 3]
    radius, slope = 0.06 + bumps * np.sin(phases).sum(1) / 4, bumps * np.cos(phases) @ waves[:, :3] / 4
    normals = unit(rays * (radius + (slope * rays).sum(1))[:, None] - slope)
    colours = 0.5 + painted * 0.1 * np.sin(3 * phases).reshape(-1, 3, 4).sum(2)
    return Cloud(rays * (radius + random.normal(0, 1e-4, len(rays)))[:, None], normals, colours)


def motion(seed, scale=1.0):
    return transforms.rigid(scale * Rotation.random(rng=seed).as_matrix(), [0.3, -0.2, 0.1])


def error(found, moved, cloud):
    back = transforms.apply(np.array(found) @ moved, cloud.points)
    return np.linalg.norm(back - cloud.points, axis=1).max()


def test_the_command_aligns_scans_of_another_size(aric, tmp_path):
    source, moved = lump(0, [1, 0, 0], 1), motion(0, 1.2)
    write_cloud(tmp_path / "a.ply", source.moved(moved))
    write_cloud(tmp_path / "b.ply", lump(0, [0, 1, 0], 2))
    result = aric("register", f"--source={tmp_path / 'a.ply'}", f"--target={tmp_path / 'b.ply'}")
    assert result["accepted"] and error(result["target_from_source"], moved, source) < 0.001


def test_paint_settles_what_the_shape_of_a_ball_cannot():
    source, moved = lump(0, [1, 0, 0], 1, bumps=0, painted=True), motion(1)
    result = register(source.moved(moved), lump(0, [0, 1, 0], 2, bumps=0, painted=True), scales=False)
    assert result.accepted and error(result.target_from_source, moved, source) < 0.001


@pytest.mark.parametrize(
    ("source", "target"),
    [
        (lump(0, [1, 0, 0], 1), lump(1, [1, 0, 0], 2)),
        (lump(0, [1, 0, 0], 1, bumps=0), lump(0, [0, 1, 0], 2, bumps=0)),
        (lump(0, [1, 0, 0], 1, bumps=0, painted=True), lump(1, [1, 0, 0], 2, bumps=0, painted=True)),
    ],
    ids=["another shape", "a plain ball", "another paint"],
)
def test_what_cannot_be_aligned_is_not_accepted(source, target):
    result = register(source.moved(motion(2)), target, scales=False)
    assert not result.accepted and result.reason


def test_a_prior_rules_out_the_motions_that_it_forbids():
    source, target = lump(0, [1, 0, 0], 1), lump(0, [0, 1, 0], 2)
    flipped = source.moved(transforms.turned("x", 2.0))
    assert not register(flipped, target, False, Prior(np.eye(4), 0.2, tilt=0)).accepted
    assert register(source.moved(transforms.turned("z", 2.0)), target, False, Prior(np.eye(4), 0.2, tilt=0)).accepted


@pytest.mark.skipif("ARIC_DATA" not in os.environ, reason="ARIC_DATA is not set")
def test_real_scans_with_a_fifth_in_common():
    pair = next(
        each for each in bunny_pairs(Path(os.environ["ARIC_DATA"], "bunny")) if each.name == "bun045.ply top2.ply"
    )
    result = register(pair.source.moved(motion(3)), pair.target)
    assert result.accepted and error(result.target_from_source, motion(3), pair.source) < 0.002


def test_a_cut_off_file_is_named(tmp_path):
    write_cloud(path := tmp_path / "a.ply", lump(0, [1, 0, 0], 1))
    path.write_bytes(path.read_bytes()[:9000])
    with pytest.raises(InputError, match=r"a\.ply is not a whole PLY"):
        read_cloud(path)
