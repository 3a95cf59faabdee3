"""The peers must do the work that they are timed on."""

import time

import numpy as np
import pytest

from aric_benchmarks import plain_scene, sac_peers
from aric_benchmarks.bench import open_bench
from aric_benchmarks.mjx import stock_push
from aric_benchmarks.scripted import ScriptedHead
from aric_benchmarks.workload import make_workload, median_error, push_env
from aric_jax.learn.rollout import Rollout
from aric_jax.learn.scores import EVALUATION, score


@pytest.mark.slow
def test_stock_mjx_pushes_as_c_mujoco_does(env):
    objects = make_workload(push_env(env.assets, "native"), 30).plans.stroke.objects
    bricks = plain_scene.select(objects, objects.asset[:, 0] == 0)
    poses = np.asarray(stock_push(env.assets[:1], env.pushing.pusher)(bricks))
    assert median_error(poses, plain_scene.reference_poses(env.assets, env.pushing.pusher, bricks)) < 0.01


def test_the_scripted_pusher_is_a_fair_yardstick(env):
    assert score(Rollout(env, ScriptedHead(env.pushing), 128), np.float32(0.018), 128, EVALUATION, 0).success_rate > 0.4


@pytest.mark.slow
def test_braxs_sac_trainer_runs_on_our_task(assets):
    result = sac_peers.race("brax", [assets[0].path], time.time(), budget=0)
    assert not result["reached"] and result["best_success_rate"] < 0.5


def test_a_finished_row_is_not_measured_again(tmp_path):
    for value in (1, 2):
        with open_bench(None, tmp_path) as bench:
            assert bench.row("row", lambda value=value: value) == 1
