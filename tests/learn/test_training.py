import itertools
import shutil
import signal
import subprocess
import sys
import time

import jax
import numpy as np
import pytest
from PIL import Image
from scipy import stats

from aric_jax import InputError, evaluate, train, update_asset
from aric_jax.assets.library import built_in
from aric_jax.learn.checkpoints import Checkpoints, Progress
from aric_jax.learn.config import load_config, make_env
from aric_jax.learn.scores import EVALUATION, episode_key, play, score, wilson_interval
from aric_jax.learn.trainer import Trainer
from aric_jax.learn.workdir import read_policy

OBJECTS = ["brick", "banana", "mug"]


@pytest.fixture(scope="module")
def trainer(env):
    return Trainer(load_config(), env)


def test_a_short_run_learns_what_an_untrained_policy_cannot_do(trained, trainer, tmp_path):
    result = evaluate(trained.workdir, episodes=300, video=tmp_path / "episodes.gif")
    assert result.success_rate > 0.92 and result.mean_pushes < 5.5
    assert score(trainer.rollout, trainer.fresh().agent.averaged_actor, 300, EVALUATION, 0).success_rate < 0.5
    assert sum(row["episodes"] for row in result.objects) == 300
    assert Image.open(tmp_path / "episodes.gif").n_frames > 20


@pytest.mark.slow
def test_the_policy_carries_over_to_mjx_and_to_other_objects(trained):
    assert evaluate(trained.workdir, ["tin", "l_block"], episodes=128, physics="mjx").success_rate > 0.85


def test_the_fused_loop_on_mjx_learns_and_never_calls_the_host():
    config = load_config(overrides={"training.environments": 64})
    trainer = Trainer(config, make_env(objects=["brick"], physics="mjx"))
    learning, collecting, tallies = trainer.fresh(), trainer.start(0), []
    assert "callback" not in str(jax.make_jaxpr(trainer.fused)(learning, collecting))
    for _ in range(20):
        learning, collecting, tally = trainer.round(learning, collecting)
        tallies.append(tally.counts)
    assert sum(counts.successes for counts in tallies[-5:]) / sum(counts.episodes for counts in tallies[-5:]) > 0.6


@pytest.mark.slow
def test_the_direct_head_trains_and_evaluates(tmp_path):
    settings = {
        "head.kind": "direct",
        "training.steps": 2500,
        "training.replay_size": 4096,
        "training.validation_episodes": 64,
    }
    summary = train("push_to_goal", tmp_path / "run", ["brick"], overrides=settings)
    curves = Checkpoints(summary.workdir / "checkpoints", Progress).restore()[1].curves
    assert curves[-1]["learner/temperature"] < 0.05  # it starts with more entropy than its target
    assert evaluate(summary.workdir, episodes=10).episodes == 10


def test_a_policy_learns_where_its_camera_is_wrong(trained, trainer, env):
    """The filter's estimate after three pushes, against the true error."""
    steps = play(trainer.rollout, read_policy(trained.workdir).actor, episode_key(EVALUATION, 0), 128)
    runner, _, active = list(itertools.islice(steps, 4))[-1]
    state = runner.episodes.state
    exact = state._replace(
        look=state.look._replace(camera_shift=np.zeros((128, 3)), camera_turn=np.tile(np.eye(3), (128, 1, 1)))
    )
    true_centre = jax.jit(jax.vmap(lambda one: env.pushing.centre(env.observe(one).image)))(exact)
    percept = runner.situation.percept
    error = (percept.seen_centres[:, 0] - true_centre)[active]
    assert (
        np.linalg.norm(error - percept.drift.mean[active], axis=1).mean() < 0.6 * np.linalg.norm(error, axis=1).mean()
    )


def test_diverged_pushes_are_counted_and_kept_out_of_the_replay(trainer, monkeypatch):
    simulate = trainer.rollout.simulate

    def unreliable(stroke):
        stroke = jax.tree.map(np.array, stroke)
        stroke.objects.pose[::2, 0, 0] = np.nan
        return simulate(stroke._replace(legs=np.maximum(stroke.legs, 1)))

    monkeypatch.setattr(trainer.rollout, "simulate", unreliable)
    learning, _, tally = trainer.round(trainer.fresh(), trainer.start(0))
    assert tally.counts.diverged == 2 * 64  # four steps: reset, diverge, reset, diverge
    valid = learning.replay.entries.valid
    assert valid[:, 1::2].any() and not valid[:, ::2].any()
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(learning))


def test_a_run_leaves_events_and_a_report_that_stands_alone(trained):
    page = trained.report.read_text()
    assert "data:image/webp" in page and page.count("<polyline") > 8
    assert "http" not in page.split("base64")[0] and "<script" not in page
    (events,) = (trained.workdir / "tensorboard").iterdir()
    assert b"validation/success_rate" in events.read_bytes()


def test_a_finished_run_is_left_alone_or_carried_further(trained, tmp_path):
    workdir = shutil.copytree(trained.workdir, tmp_path / "moved")
    again = train("push_to_goal", workdir, OBJECTS, overrides={"training.steps": 10_000})
    assert again.resumed_from_step == again.env_steps == trained.env_steps
    further = train("push_to_goal", workdir, OBJECTS, overrides={"training.steps": 12_000})
    assert further.resumed_from_step == trained.env_steps and further.updates > trained.updates
    assert Checkpoints(workdir / "checkpoints", Progress).restore()[1].curves[-1]["exploring/success_rate"] > 0.7


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"seed": 1}, "seed was 0"),
        ({"overrides": {"tac.discount": 0.5}}, "tac.discount"),
        ({"objects": ["mug"]}, "objects"),
    ],
)
def test_a_changed_run_is_refused(trained, change, cause):
    before = (trained.workdir / "config.yaml").read_text()
    with pytest.raises(InputError, match=cause):
        train("push_to_goal", trained.workdir, **{"objects": OBJECTS, **change})
    assert (trained.workdir / "config.yaml").read_text() == before


def test_a_folder_of_other_files_is_not_taken_for_a_workdir(tmp_path):
    (tmp_path / "config.yaml").write_text("mine: true")
    with pytest.raises(InputError, match="other files"):
        train("push_to_goal", tmp_path, ["brick"])
    assert (tmp_path / "config.yaml").read_text() == "mine: true"


def test_a_deadline_ends_with_a_checkpoint_and_names_stay_text(tmp_path):
    folder = shutil.copytree(built_in("brick").path, tmp_path / "brick")
    update_asset(folder, name="<script>alert(1)</script>")
    summary = train("push_to_goal", tmp_path / "run", [folder, "banana", "mug"], max_seconds=0.1)
    assert not summary.finished and read_policy(summary.workdir).env_steps == summary.env_steps > 0
    assert "&lt;script&gt;" in summary.report.read_text() and "<script>" not in summary.report.read_text()


def wait_for(condition, process):
    deadline = time.monotonic() + 300
    while not condition():
        assert process.poll() is None and time.monotonic() < deadline
        time.sleep(0.002)


def test_a_run_survives_signals_and_refuses_a_second_process(aric, tmp_path):
    flags = ["train", "--config=push_to_goal", f"--workdir={tmp_path / 'run'}", f"--objects={','.join(OBJECTS)}"]
    flags.append("--config.training.checkpoint_seconds=2")
    folder, steps = tmp_path / "run" / "checkpoints", [0]

    def newest():
        return max((int(path.name) for path in folder.glob("*") if path.name.isdigit()), default=0)

    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGKILL):
        with subprocess.Popen([sys.executable, "-m", "aric_launch", *flags], stderr=subprocess.DEVNULL) as process:
            try:
                wait_for(lambda before=newest(): newest() > before, process)  # noqa: B008
                if number == signal.SIGTERM:
                    assert "in use by another" in aric(*flags, fails=True)
                if number == signal.SIGKILL:
                    wait_for(lambda: any(folder.glob("*tmp*")), process)
                saved = newest()
                process.send_signal(number)
                assert process.wait(120) == (-number if number == signal.SIGKILL else 128 + number)
            finally:
                process.kill()
        assert number == signal.SIGKILL or newest() > saved
        steps.append(Checkpoints(folder, Progress).restore()[1].env_steps)
    assert steps == sorted(set(steps))
    assert aric(*flags, "--max_seconds=1")["resumed_from_step"] == steps[-1]

    (folder / str(newest()) / "progress" / "metadata").write_text("{")
    assert aric(*flags, "--max_seconds=1")["resumed_from_step"] >= steps[-1]


@pytest.mark.parametrize("successes", [0, 7, 196, 200])
def test_the_interval_is_wilsons(successes):
    assert wilson_interval(successes, 200) == pytest.approx(
        stats.binomtest(successes, 200).proportion_ci(method="wilson")
    )
