import itertools
import json
import shutil
from pathlib import Path

import imageio_ffmpeg
import jax
import numpy as np
import pytest

from aric_jax import InputError, evaluate, export, load_policy
from aric_jax.learn.rollout import Rollout
from aric_jax.learn.scores import EVALUATION, episode_key, play

STORED = Path(__file__).parent / "stored"


@pytest.fixture
def bundle(trained, tmp_path):
    return export(trained.workdir, tmp_path / "policy")


def test_a_bundle_acts_as_its_checkpoint_does_in_simulation(trained, bundle, env):
    checkpoint, policy = load_policy(trained.workdir).bundle, load_policy(bundle)
    rollout = Rollout(env, checkpoint.head, 128)
    steps = [
        jax.device_get((runner.episodes.observation, record.plan.push, active))
        for runner, record, active in play(rollout, checkpoint.actor, episode_key(EVALUATION, 0), 12)
    ]
    for episode in range(12):
        policy.reset()
        for (seen, _, _), (_, push, active) in itertools.pairwise(steps):
            if active[episode]:
                chosen = policy.act(seen.image[episode], seen.goal[episode], seen.last.refused[episode])
                assert chosen == pytest.approx(push[episode], abs=2e-4)


def test_a_moved_bundle_scores_as_its_workdir_does(trained, bundle, aric, tmp_path):
    moved = bundle.rename(tmp_path / "ailleurs é")
    result = aric("eval", f"--policy={moved}", "--episodes=100", "--seed=3", "--video=out.mp4", cwd=tmp_path)
    expected = evaluate(trained.workdir, episodes=100, seed=3)
    assert (result["success_rate"], result["mean_pushes"]) == (expected.success_rate, expected.mean_pushes)
    assert result["ci95"][0] < result["success_rate"] <= result["ci95"][1]
    assert imageio_ffmpeg.count_frames_and_secs(tmp_path / "out.mp4")[0] > 20


def test_a_bundle_is_replaced_only_on_request(trained, bundle):
    with pytest.raises(InputError, match="--overwrite"):
        export(trained.workdir, bundle)
    assert export(trained.workdir, bundle, overwrite=True) == bundle


def test_damaged_pickled_or_newer_bundles_are_refused(bundle):
    weights = dict(np.load(bundle / "weights.npz"))
    for spoil in (lambda array: array * np.nan, lambda array: array[:0], lambda array: array.astype(object)):
        np.savez(bundle / "weights.npz", **{name: spoil(array) for name, array in weights.items()})
        with pytest.raises(InputError, match=r"weights\.npz"):
            load_policy(bundle)
    (bundle / "bundle.json").write_text(
        json.dumps(json.loads((bundle / "bundle.json").read_text()) | {"format_version": 9})
    )
    with pytest.raises(InputError, match="Upgrade aric"):
        load_policy(bundle)


def test_a_policy_refuses_input_that_it_was_not_made_for(bundle):
    policy, image = load_policy(bundle), np.ones((64, 64, 3), np.uint8)
    for arguments in ((image / 255, [0, 0]), (image, [0, -0.5]), (image, [np.nan, 0]), (0 * image, [0, 0])):
        with pytest.raises(InputError):
            policy.act(*arguments)


def test_a_bundle_of_format_1_still_pushes_well(tmp_path):
    """The stored folder was written by version 0.1.0. Never write it again: migrate instead."""
    bundle = shutil.copytree(STORED / "bundle-1", tmp_path / "bundle")
    assert evaluate(bundle, episodes=128).success_rate > 0.95


def test_a_skill_bundle_of_format_1_still_lifts_its_bottle():
    """Written by version 0.3.0, and like the one above never again."""
    assert evaluate(STORED / "skills-1", episodes=16).success_rate > 0.85
