import functools
import shutil

import jax
import numpy as np
import pytest

from aric_jax import InputError, make_env, update_asset
from aric_jax.assets.library import built_in
from aric_jax.formats.cell import load_cell
from aric_jax.formats.schema import to_yaml
from aric_jax.tasks import batch

EXACT = {"randomisation.camera_shift": 0, "randomisation.camera_turn": 0}


def resets(env, count=2000):
    return jax.device_get(jax.jit(jax.vmap(env.reset))(jax.random.split(jax.random.key(0), count)))


@pytest.fixture(scope="module")
def cube_env():
    return make_env(objects=["cube"], overrides=EXACT | {"physics.even_support": False})


@pytest.fixture(scope="module")
def push_cube(cube_env):
    """Pushes a 57 mm cube that stands square on the table."""
    env = cube_env
    plan, finish = jax.jit(lambda state, push: env.plan(state, env.observe(state), push)), jax.jit(env.finish)

    def push(position, goal, action, pushes=0, camera_shift=(0, 0, 0), **outcome_changes):
        state = env.reset(jax.random.key(0))
        state = state._replace(
            objects=state.objects._replace(pose=np.array([[*position, 0.0285, 1, 0, 0, 0]], np.float32)),
            goal=np.float32(goal),
            last=state.last._replace(number=np.int32(pushes)),
            look=state.look._replace(camera_shift=np.float32(camera_shift)),
        )
        planned = plan(state, np.float32(action))
        outcome = jax.tree.map(
            lambda leaf: leaf[0], env.engine.push(jax.tree.map(lambda leaf: leaf[None], planned.stroke))
        )
        after, result = jax.device_get(finish(state, planned, outcome._replace(**outcome_changes)))
        return after.objects.pose[0, :2], result

    return push


def test_starts_follow_the_task_settings(env):
    state = resets(env)
    position = state.objects.pose[:, 0, :2]
    for points in (position, state.goal):
        assert 0.135 < np.abs(points).max() <= 0.14
    assert np.linalg.norm(position - state.goal, axis=1).min() >= 0.1
    assert np.bincount(state.objects.asset[:, 0]) == pytest.approx([667] * 3, rel=0.15)
    for friction in (state.objects.table_friction, state.objects.pusher_friction):
        assert (friction.min(), friction.max()) == pytest.approx((0.2, 0.8), abs=0.01)
    assert np.abs(state.look.camera_shift).max(axis=0) == pytest.approx([0.01] * 3, rel=0.02)
    assert np.abs(state.look.camera_turn[:, 2, :2]).max(axis=0) == pytest.approx([np.radians(2)] * 2, rel=0.04)
    assert min(state.look.tint.std(axis=0).min(), state.look.light.diffuse.std(axis=0).min()) > 0.1


def test_a_guessed_mass_varies_widely_and_a_given_friction_narrowly(tmp_path):
    given, guessed = (shutil.copytree(built_in("cube").path, tmp_path / name) for name in "ab")
    update_asset(given, friction=0.3)
    (guessed / "asset.json").write_text((guessed / "asset.json").read_text().replace('"given"', '"guessed"'))
    objects = resets(make_env(objects=[given, guessed])).objects
    for index, masses, frictions in ((0, [0.5, 2], [0.24, 0.375]), (1, [0.2, 5], [0.2, 0.8])):
        mine = objects.asset == index
        assert np.percentile(objects.mass[mine], [0, 100]) / 0.09 == pytest.approx(masses, rel=0.03)
        assert np.percentile(objects.table_friction[mine], [0, 100]) == pytest.approx(frictions, rel=0.03)


def test_the_image_is_off_by_the_cameras_error(env):
    state = resets(env, 200)
    seen = jax.jit(jax.vmap(lambda one: env.pushing.centre(env.observe(one).image)))(state)
    # Uniform errors of 1 cm, and of 2 degrees at 0.75 m.
    assert np.std(seen - state.objects.pose[:, 0, :2]) == pytest.approx(np.hypot(0.01, 0.026) / np.sqrt(3), rel=0.25)


def test_a_push_is_8_cm_long_and_succeeds_within_4_cm(push_cube):
    position, result = push_cube((0.05, 0), (0.05, -0.09), (0.05, 0.055, -np.pi / 2))
    assert position == pytest.approx([0.05, 0.055 - 0.08 - 0.0075 - 0.0285], abs=0.004)
    assert result.success and result.terminated and result.reward > 1
    assert not push_cube((0.05, 0), (0.05, -0.108), (0.05, 0.055, -np.pi / 2))[1].done


def test_success_waits_for_rest(push_cube):
    assert not push_cube((0, 0), (0.09, 0), (-0.055, 0, 0), at_rest=np.False_)[1].success


@pytest.mark.parametrize(
    "action", [(0, 0, 0), (-0.036, 0, 0), (0.05, 0, 0), (-0.21, 0, 0), (np.nan, 0.1, 0), (0.1, 0.1, np.inf)]
)
def test_a_bad_push_is_refused_and_counts(push_cube, action):
    position, result = push_cube((0, 0), (0.12, 0), action, pushes=9)
    assert result.refused and result.timed_out and not result.terminated
    assert (position.tolist(), result.reward) == ([0, 0], pytest.approx(-0.1))


def test_a_push_onto_an_object_that_the_image_misplaces_moves_nothing(push_cube):
    position, result = push_cube((0, 0), (0.12, 0), (-0.025, 0, 0), camera_shift=(-0.035, 0, 0))
    assert result.refused and position.tolist() == [0, 0]


def test_no_allowed_push_comes_near_an_object_in_a_calibrated_cell(cube_env):
    env, keys = cube_env, jax.random.split(jax.random.key(1), 2000)

    def trial(key):
        state = env.reset(key)
        nudge = jax.random.uniform(jax.random.fold_in(key, 1), (3,), minval=-1) * np.array([0.08, 0.08, np.pi])
        push = nudge.at[:2].add(state.objects.pose[0, :2])
        x, y, _ = env.surface_points(state.objects)
        return env.pushing.refuses(env.observe(state).image, push), jax.numpy.hypot(x - push[0], y - push[1]).min()

    refused, distance = jax.jit(functools.partial(jax.lax.map, trial))(keys)
    assert 0.2 < refused.mean() < 0.6
    assert distance[~refused].min() > 0.0075


def test_leaving_the_workspace_fails(push_cube):
    result = push_cube((0.17, 0), (0, 0), (0.115, 0, 0))[1]
    assert result.terminated and not result.success


def test_a_diverged_push_ends_the_episode_with_nothing_learned(push_cube):
    position, result = push_cube((0, 0), (0.09, 0), (-0.055, 0, 0), diverged=np.True_, pose=np.full((1, 7), np.nan))
    assert result.done and result.diverged and not result.terminated
    assert (position.tolist(), result.reward) == ([0, 0], 0)


def test_an_ended_episode_is_seen_once_and_then_reset(cube_env):
    env, count = cube_env, 4
    plan = jax.jit(jax.vmap(functools.partial(batch.plan, env)))
    advance = jax.jit(functools.partial(batch.advance, env))
    episodes, numbers, goals = batch.ended(env, count), [], []
    for step in range(13):
        planned = plan(episodes, np.full((count, 3), 1, np.float32))
        episodes, _ = advance(
            episodes, planned, env.engine.push(planned.stroke), jax.random.split(jax.random.key(step), count)
        )
        numbers.append(int(episodes.observation.last.number[0]))
        goals.append(tuple(episodes.observation.goal[0].tolist()))
    assert numbers == [*range(11), 0, 1]
    assert len(set(goals[:11])) == 1 and goals[11] != goals[0]


def test_the_scene_follows_the_cell_file(tmp_path):
    text = (
        to_yaml(load_cell()).replace("thickness: 0.015", "thickness: 0.03").replace("- 0.4\n  - 0.4", "- 0.5\n  - 0.3")
    )
    (tmp_path / "cell.yaml").write_text(text.replace("height: 0.0", "height: -0.1"))
    env = make_env(objects=["cube"], cell=tmp_path / "cell.yaml")
    assert (env.pushing.pusher.radius, env.camera.position[2]) == pytest.approx((0.015, 0.85))
    assert np.abs(resets(env).goal).max(axis=0) == pytest.approx([0.175, 0.105], abs=0.002)


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ({"task.goal_radius": 0.2}, "start solved"),
        ({"task.goal_raduis": 0.2}, "Did you mean 'goal_radius'"),
        ({"push.height": 0.06}, "pass over it"),
        ({"randomisation.friction": [0.8, 0.2]}, "lower bound"),
        ({"head.kind": "magic"}, "candidates"),
    ],
)
def test_settings_that_cannot_work_are_refused(overrides, cause):
    with pytest.raises(InputError, match=cause):
        make_env(objects=["cube"], overrides=overrides)
