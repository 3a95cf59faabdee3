import jax
import numpy as np
import pytest
from brax import envs
from gymnasium.utils.env_checker import check_env

from aric_jax import BraxEnv, GymEnv, make_env
from aric_jax.formats.presets import is_skill_config, presets
from aric_jax.tasks.brax_env import wrap

KEYS = jax.random.split(jax.random.PRNGKey(0), 6)
CORNER = np.tile(np.float32([0.99, 0.99, 0.25]), (6, 1))  # a push that leaves everything alone


@pytest.mark.parametrize("observation", ["pixels", "state"])
@pytest.mark.parametrize("preset", [each for each in presets() if not is_skill_config(each)])
def test_gymnasiums_checker_passes(preset, observation):
    env = GymEnv(
        make_env(preset, None if preset == "scrubbing" else ["brick", "mug"]), observation, render_mode="rgb_array"
    )
    check_env(env, skip_render_check=True, skip_close_check=True)
    assert env.reset(seed=0) and env.render().shape == (64, 64, 3)
    assert [env.step(CORNER[0])[2:4] for _ in range(10)] == [(False, False)] * 9 + [(False, True)]


@pytest.mark.parametrize("physics", ["native", "mjx"])
def test_braxs_wrappers_run_a_batch_in_which_objects_move(physics):
    env = BraxEnv(make_env(objects=["brick", "mug"], physics=physics), "state")
    wrapped = envs.training.EvalWrapper(envs.training.wrap(env, episode_length=10))
    state, step = jax.jit(wrapped.reset)(KEYS), jax.jit(wrapped.step)
    assert state.obs.shape == (6, env.observation_size)
    # Towards the middle of the table, from 8 cm behind each object.
    position = state.obs[:, :2] * 0.2
    inwards = -position / np.linalg.norm(position, axis=1, keepdims=True)
    action = np.column_stack([(position - 0.075 * inwards) / 0.2, np.arctan2(inwards[:, 1], inwards[:, 0]) / np.pi])
    pushed = step(state, action)
    assert np.median(((pushed.obs[:, :2] * 0.2 - position) * inwards).sum(axis=1)) > 0.02
    for _ in range(10):
        state = step(state, CORNER)
    assert state.info["truncation"].all() and (state.info["eval_metrics"].episode_steps == 10).all()


@pytest.mark.parametrize("preset", [each for each in presets() if not is_skill_config(each)])
def test_every_task_runs_in_brax_and_our_wrapper_draws_each_episode_anew(preset):
    env = make_env(preset, None if preset == "scrubbing" else ["brick", "mug"])
    wrapped = wrap(BraxEnv(env), episode_length=2)
    state, step, starts = jax.jit(wrapped.reset)(KEYS), jax.jit(wrapped.step), []
    assert state.obs["pixels/top"].shape == (6, 64, 64, 5 if preset == "repose" else 3)
    for _ in range(6):
        starts.append(float(state.pipeline_state[0].start_pose[0, 0, 0]))
        state = step(state, CORNER)
    assert starts[::2] == starts[1::2] and len(set(starts)) == 3


def test_braxs_evaluation_counts_the_successes_of_a_policy_that_has_some():
    exact = {"randomisation.camera_shift": 0, "randomisation.camera_turn": 0}
    wrapped = envs.training.EvalWrapper(wrap(BraxEnv(make_env(objects=["tin"], overrides=exact), "state"), 10))
    state, step = jax.jit(wrapped.reset)(KEYS), jax.jit(wrapped.step)
    for _ in range(10):
        position, to_goal = np.split(np.asarray(state.obs[:, :4]) * 0.2, 2, axis=1)
        start = position - 0.07 * to_goal / np.linalg.norm(to_goal, axis=1, keepdims=True)
        state = step(state, np.column_stack([start / 0.2, np.arctan2(to_goal[:, 1], to_goal[:, 0]) / np.pi]))
    assert 0.5 <= state.info["eval_metrics"].episode_metrics["success"].mean() <= 1
