"""`aric submit` against a real Slurm, which these tests start on loopback. `make test-cluster` installs it."""

import json
import os
import re
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

from aric_jax import InputError
from aric_jax.learn.checkpoints import Checkpoints, Progress
from aric_launch.cluster.submission import Resources, submit

SCRIPT = Path(__file__).parents[2] / "launch" / "local_slurm.sh"
TRAIN = [
    "train",
    "--config=push_to_goal",
    "--objects=brick",
    "--physics=native",
    "--config.training.environments=16",
    "--config.training.replay_size=4096",
    "--config.training.validation_episodes=16",
]
# No checkpoint comes due, so that any is the work of a signal.
ENDLESS = [*TRAIN, "--config.training.steps=10000000", "--config.training.checkpoint_seconds=10000"]
INSTALLED = all(
    shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin") for name in ("slurmctld", "slurmd", "munged")
)

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not INSTALLED, reason="Slurm is not installed: make test-cluster")]


@pytest.fixture(scope="module", autouse=True)
def cluster():
    # pytest's own folders are too long for a socket.
    with tempfile.TemporaryDirectory(prefix="slurm") as folder, pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("SLURM_", "SBATCH_", "SQUEUE_"))]:
            patch.delenv(name)
        patch.setenv("SLURM_CONF", f"{folder}/slurm.conf")
        subprocess.run([SCRIPT, "start", folder, "2"], check=True)
        yield
        subprocess.run([SCRIPT, "stop", folder], check=True)


@pytest.fixture(autouse=True)
def empty_queue():
    yield
    slurm("scancel", "--me")
    wait_for(lambda: not slurm("squeue", "--noheader"))


def slurm(*command):
    return subprocess.check_output(command, text=True).strip()


def wait_for(condition, seconds=300):
    deadline = time.time() + seconds
    while not (value := condition()):
        assert time.time() < deadline, slurm("squeue", "--states=all")
        time.sleep(0.5)
    return value


def field(job, name):
    return re.search(rf"\b{name}=(\S+)", slurm("scontrol", "show", "job", job))[1]


def ending(job):
    wait_for(lambda: field(job, "JobState") not in ("PENDING", "RUNNING", "COMPLETING"))
    return field(job, "JobState")


def log(submission, task=0):
    return "".join(path.read_text() for path in submission.logs.glob(f"*_{task}_log.out"))


def saved_steps(workdir):
    return Checkpoints(workdir / "checkpoints", Progress).restore()[1].env_steps


def stand_in(folder, monkeypatch, code):
    """Replaces training in the jobs, whose Python looks first in the folder of the submission.

    The setup must leave that folder, or the job's own code would be replaced too.
    """
    (folder / "aric_launch").mkdir()
    (folder / "aric_launch" / "__init__.py").touch()
    (folder / "aric_launch" / "__main__.py").write_text(f"import json, os, pathlib, sys, time\n{code}")
    monkeypatch.chdir(folder)


def learning(workdir, partition):
    """Submits an endless run, and returns once it has begun to learn."""
    submission = submit([*ENDLESS, f"--workdir={workdir}"], Resources(partition))
    job = submission.jobs[0].id
    wait_for(lambda: (workdir / "tensorboard").exists() or field(job, "JobState") == "FAILED")
    assert field(job, "JobState") == "RUNNING", log(submission)
    return submission, job


def test_a_sweep_of_four_runs_finishes_and_is_compared(aric, tmp_path):
    workdir = 'it\'s a "$(sweep)" #1'
    sweeps = ["--sweep=seed=0,1", "--sweep=config.tac.entropic_index=1,2"]
    train = [*TRAIN, "--config.training.steps=300", f"--workdir={workdir}"]
    result = aric("submit", "--cpus=1", "--memory=4", "--setup=cd /", *sweeps, "--", *train, cwd=tmp_path)
    jobs = [job["id"] for job in result["jobs"]]
    assert [job.split("_") for job in jobs] == [[jobs[0].split("_")[0], str(index)] for index in range(4)]
    assert [ending(job) for job in jobs] == ["COMPLETED"] * 4
    assert next(Path(result["logs"]).glob("*_submission.sh")).read_text() == result["script"]
    assert (tmp_path / workdir / "comparison.html").read_text().count(">finished<") == 4
    runs = aric("compare", f"--workdirs={workdir}", cwd=tmp_path)["runs"]
    assert [run["settings"] for run in runs] == [
        {"seed": s, "tac.entropic_index": q} for s in "01" for q in ("1.0", "2.0")
    ]


@pytest.mark.parametrize(
    ("partition", "cause"), [("main", "pre-empted"), ("scavenger", "pre-empted"), ("main", "time limit")]
)
def test_a_stopped_run_is_requeued_and_resumes_until_it_is_cancelled(tmp_path, partition, cause):
    """Slurm itself requeues in `main`. In `scavenger` it would cancel, after a time of grace."""
    submission, job = learning(tmp_path, partition)
    assert not any((tmp_path / "checkpoints").iterdir())
    if cause == "pre-empted":
        slurm("sbatch", "--partition=urgent", "--nodes=2", "--exclusive", "--output=/dev/null", "--wrap=true")
    else:
        slurm("scontrol", "update", f"JobId={job}", "TimeLimit=3")
    wait_for(lambda: field(job, "JobState") == "PENDING")
    slurm("scontrol", "update", f"JobId={job}", "TimeLimit=60")
    steps = saved_steps(tmp_path)
    resumed = wait_for(lambda: re.search(r"Resuming from step (\d+)", log(submission)))
    assert int(resumed[1]) == steps > 0
    slurm("scancel", job)
    assert ending(job) == "CANCELLED" and field(job, "Restarts") == "1"
    assert saved_steps(tmp_path) > steps


def test_a_time_limit_too_short_for_a_checkpoint_ends_the_job(tmp_path, monkeypatch):
    stand_in(tmp_path, monkeypatch, "print('ran', flush=True); time.sleep(600)")
    submission = submit([*TRAIN, f"--workdir={tmp_path}/run"], setup=["cd /"])
    wait_for(lambda: "ran\n" in log(submission))
    slurm("scancel", "--signal=USR2", job := submission.jobs[0].id)
    assert ending(job) == "FAILED" and "Raise --time" in log(submission)


def test_a_job_that_finds_no_gpu_fails_before_it_trains(tmp_path):
    submission = submit([*TRAIN, f"--workdir={tmp_path}"], Resources(gpus=1), setup=["export JAX_PLATFORMS=cpu"])
    assert ending(submission.jobs[0].id) == "FAILED"
    assert "asked for a GPU, and JAX finds none" in log(submission) and "Traceback" not in log(submission)
    assert [path.name for path in tmp_path.iterdir()] == ["slurm.log"]


def test_each_node_runs_the_command_and_only_the_first_requeues_and_compares(tmp_path, monkeypatch):
    stand_in(
        tmp_path,
        monkeypatch,
        "pathlib.Path(sys.argv[-2].removeprefix('--workdir='), 'checkpoints', '1').mkdir(parents=True, exist_ok=True)\n"
        "print('ran', json.dumps(sys.argv[1:-1]), flush=True)\n"
        "time.sleep(0 if 'SLURM_RESTART_COUNT' in os.environ else 600)\n",
    )
    submission = submit([*TRAIN, f"--workdir={tmp_path}/sweep"], Resources(nodes=2), ["seed=0"], ["cd /"])
    (job,) = submission.jobs
    wait_for(lambda: all("ran [" in log(submission, task) for task in (0, 1)))
    slurm("scancel", "--signal=USR2", job.id)
    assert ending(job.id) == "COMPLETED" and field(job.id, "Restarts") == "1"
    logs = [log(submission, task) for task in (0, 1)]
    assert [text.count(json.dumps(job.command)) for text in logs] == [2, 2]
    assert [text.count("Requeueing") for text in logs] == [text.count("Compared") for text in logs] == [1, 0]


def test_a_refused_job_leaves_nothing_behind(tmp_path):
    with pytest.raises(InputError, match="invalid partition"):
        submit([*TRAIN, f"--workdir={tmp_path}/new/run"], Resources("none"), ["seed=0,1"])
    (tmp_path / "notes.txt").touch()
    with pytest.raises(InputError, match="holds other files"):
        submit([*TRAIN, f"--workdir={tmp_path}"])
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]
