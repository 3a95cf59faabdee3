"""Scrubbing, push_with_stick and repose."""

import itertools
import shutil

import jax
import numpy as np
import pytest
from scipy import spatial
from scipy.spatial.transform import Rotation

from aric_jax import InputError, evaluate, export, make_env, train
from aric_jax.assets.library import built_in
from aric_jax.tasks.task import Step, make_scene

CROWD = ["brick", "banana", "can", "cube", "l_block", "hex_nut", "wedge"]


def resets(env, count=400):
    return jax.device_get(jax.jit(jax.vmap(env.reset))(jax.random.split(jax.random.key(0), count)))


def scene(positions, yaw=0.0, empty=()):
    start = np.array([[*xy, 0.02, 1, 0, 0, 0] for xy in positions])
    pose = start.copy()
    pose[0, 3:] = Rotation.from_euler("z", yaw, degrees=True).as_quat(scalar_first=True)
    asset = np.array([-(slot in empty) for slot in range(len(positions))])
    return make_scene(asset, pose, start, np.zeros(2), np.array([0.4, 0.4]))


@pytest.fixture(scope="module")
def repose():
    return make_env("repose", CROWD)


def assert_nothing_overlaps(env, states):
    for objects in (jax.tree.map(lambda field, i=i: field[i], states.objects) for i in range(25)):
        x, y, _ = env.surface_points(objects, 300)
        outlines = np.stack([x, y], axis=-1)[objects.asset >= 0]
        for first, second in itertools.permutations(outlines, 2):
            assert (spatial.Delaunay(first).find_simplex(second) < 0).all()


def test_scrubbing_starts_with_4_to_8_blocks_in_the_square():
    env = make_env("scrubbing")
    states = resets(env)
    present = states.objects.asset >= 0
    assert np.bincount(present.sum(axis=1)) == pytest.approx([0] * 4 + [80] * 5, abs=25)
    assert np.abs(states.objects.pose[..., :2] - states.goal[:, None])[present].max() < 0.07
    assert env.assets[0].properties.extents == pytest.approx([0.025] * 3)
    assert_nothing_overlaps(env, states)


def test_scrubbing_rewards_each_block_and_ends_with_the_last():
    task = make_env("scrubbing").task
    three, one = scene([(0, 0), (0.06, 0.06), (0, -0.069)]), scene([(0, 0), (0.071, 0), (0, -0.1)])
    assert task.reward(Step(three, one, task.judge(one), False))["blocks"] == pytest.approx(0.3)
    assert not task.judge(one).success
    assert task.judge(scene([(0, 0), (0.071, 0), (0, -0.1)], empty=[0])).success


def test_repose_starts_with_1_to_5_different_objects_and_a_near_neighbour(repose):
    states = resets(repose)
    asset, position = states.objects.asset, states.objects.pose[..., :2]
    counts = (asset >= 0).sum(axis=1)
    assert np.bincount(counts)[1:] == pytest.approx([80] * 5, abs=35)
    assert all(len(set(row[row >= 0])) == count for row, count in zip(asset, counts, strict=True))
    assert np.linalg.norm(position[:, 1:] - position[:, :1], axis=-1).min(axis=1)[counts > 1].max() <= 0.12
    assert np.abs(position[asset >= 0]).max() <= 0.14
    assert_nothing_overlaps(repose, states)


@pytest.mark.parametrize(
    ("positions", "yaw", "empty", "verdict"),
    [
        ([(0, 0), (0.121, 0)], 54, (), (True, False)),
        ([(0, 0), (0.121, 0)], -53, (), (False, False)),
        ([(0, 0), (0.2, 0), (0, 0.119)], 90, (), (False, False)),
        ([(0, 0), (0.2, 0), (0, 0.05)], 90, (2,), (True, False)),
        ([(0, 0.201), (0, 0)], 0, (), (False, True)),
    ],
)
def test_repose_is_judged_as_the_paper_says(repose, positions, yaw, empty, verdict):
    assert tuple(repose.task.judge(scene(positions, yaw, empty))) == verdict


def test_repose_penalises_a_push_that_moves_nothing(repose):
    still, nudged = scene([(0, 0), (0.1, 0)]), scene([(0, 0), (0.1, 0.01)])
    idle = [
        repose.task.reward(Step(still, after, repose.task.judge(after), False))["idle"] for after in (still, nudged)
    ]
    assert idle == pytest.approx([-0.1, 0])


def test_repose_shows_the_targets_mask_now_and_at_the_start(repose):
    states = resets(repose, 20)
    state = jax.tree.map(lambda field: field[np.argmax((states.objects.asset >= 0).sum(axis=1))], states)
    observe = jax.jit(repose.observe)
    first = observe(state).image
    alone = observe(
        state._replace(objects=state.objects._replace(asset=state.objects.asset * [1, 0, 0, 0, 0] - [0, 1, 1, 1, 1]))
    )
    assert (first[..., 3] == first[..., 4]).all() and first[..., :3].any(axis=-1).sum() > 2 * (first[..., 3] > 0).sum()
    assert ((first[..., 3] > 0) == alone.image[..., :3].any(axis=-1)).mean() > 0.997

    plan = repose.plan(state, observe(state), np.float32([1, 1, 0]))
    pose = state.objects.pose.copy()
    pose[0, 0] += 0.05
    later = observe(state._replace(objects=state.objects._replace(pose=pose), first_mask=plan.first_mask)).image
    assert (later[..., 4] == first[..., 4]).all() and (later[..., 3] != first[..., 3]).sum() > 10


def test_a_stick_is_refused_where_its_end_would_come_down_on_something():
    pushing, image = make_env("push_with_stick", ["brick"]).pushing, np.zeros((64, 64, 3), np.uint8)
    image[20, 32] = 255  # at x = 4 mm, y = 93 mm
    assert [bool(pushing.refuses(image, np.float32([0.01, y, 0]))) for y in (0, -0.03)] == [True, False]


def test_large_objects_are_not_taken_for_blocks():
    with pytest.raises(InputError, match="do not fit"):
        make_env("scrubbing", ["mug"])


@pytest.mark.slow
def test_a_users_tool_is_learned_with_and_travels_in_the_bundle(tmp_path):
    tool = shutil.copytree(built_in("sponge").path, tmp_path / "my sponge")
    summary = train(
        "push_with_stick",
        tmp_path / "run",
        ["brick"],
        overrides={"task.tool.object": str(tool), "training.steps": 5000},
    )
    shutil.rmtree(tool)
    assert evaluate(export(summary.workdir, tmp_path / "policy"), episodes=128).success_rate > 0.85


@pytest.mark.parametrize(
    ("preset", "objects", "steps", "least"), [("scrubbing", None, 1500, 0.9), ("repose", CROWD, 6000, 0.7)]
)
def test_a_short_run_learns(tmp_path, preset, objects, steps, least):
    overrides = {"training.steps": steps, "training.validation_episodes": 128, "training.validate_every": steps}
    assert train(preset, tmp_path / "run", objects, overrides=overrides).validation_success > least
