"""What `aric submit` decides before Slurm hears of it. `test_cluster.py` has the rest."""

import re
import shlex
import subprocess
import sys

import pytest

from aric_jax import InputError
from aric_launch import parsing
from aric_launch import submit as command
from aric_launch.cluster.submission import Resources, submit

TRAIN = ["train", "--config=push_to_goal", "--workdir=runs"]


@pytest.fixture(autouse=True)
def nothing_is_written(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", "")  # so that no test can reach a Slurm
    yield
    assert not list(tmp_path.iterdir())


def dry_run(*arguments):
    return command.run(*parsing.parse(command, ["--dry_run", *arguments]))


def test_sweeps_multiply_into_one_array_of_runs_in_their_own_folders(tmp_path):
    sweeps = ["--sweep=seed=0,1", "--sweep=objects=mug,brick", "--sweep=config.tac.entropic_index=1,2"]
    result = dry_run("--partition=long", "--account=lab", "--gpus=2", "--nodes=3", *sweeps, "--", *TRAIN)
    asked = {"--array=0-7%8", "--partition=long", "--account=lab", "--gres=gpu:2", "--nodes=3", "--ntasks-per-node=1"}
    assert asked | {"--requeue"} <= set(re.findall(r"^#SBATCH (.*)", result.script, re.MULTILINE))
    assert len({job.workdir for job in result.jobs}) == 8 and {job.id for job in result.jobs} == {None}
    folder = tmp_path / "runs" / "objects-brick_seed-1_tac.entropic_index-2"
    flags = ("--seed=1", "--objects=brick", "--config.tac.entropic_index=2", f"--workdir={folder}")
    assert result.jobs[-1].command == ("train", "--config=push_to_goal", *flags)


def test_a_single_run_is_no_array_and_keeps_its_workdir(tmp_path):
    result = dry_run("--", *TRAIN)
    assert [job.workdir for job in result.jobs] == [tmp_path / "runs"]
    assert "--array" not in result.script and "gpu" not in result.script and result.comparison is None


def test_brackets_keep_a_list_together_and_a_wider_sweep_keeps_its_folders():
    objects, friction = "--sweep=objects=[mug, brick],mug", "--sweep=config.randomisation.friction=[0.2,0.4],[0.5,0.6]"
    narrow, wide = dry_run(objects, friction, "--", *TRAIN), dry_run(friction, objects + ",tin", "--", *TRAIN)
    assert narrow.jobs[0].command[2:4] == ("--objects=mug,brick", "--config.randomisation.friction=[0.2,0.4]")
    assert len(narrow.jobs) == 4 and {job.workdir for job in narrow.jobs} < {job.workdir for job in wide.jobs}


def test_the_shell_takes_paths_as_text_and_the_setup_as_code(tmp_path):
    workdir = tmp_path / 'it\'s "$(echo a)" `echo b` $HOME; #'
    setup = """--setup=srun() { printf '%s\\n' "$((6 * 7))" "$@"; }"""
    script = dry_run(setup, "--", *TRAIN, f"--workdir={workdir}").script
    words = subprocess.run(["/bin/bash", "-c", script], capture_output=True, text=True, check=True).stdout.splitlines()
    assert words[0] == "42" and words[-1] == f"{workdir}/slurm.log"
    output = shlex.split(re.search(r"^#SBATCH --output=(.*)", script, re.MULTILINE)[1])
    assert output == [f"{workdir}/slurm.log/%j_0_log.out"]


@pytest.mark.parametrize(
    ("time", "minutes"), [(90, 90), ("10:01", 11), ("2:30:00", 150), ("1-12", 2160), ("1-0:30", 1470)]
)
def test_time_is_read_as_slurm_reads_it(time, minutes):
    assert f"#SBATCH --time={minutes}\n" in dry_run(f"--time={time}", "--", *TRAIN).script


@pytest.mark.parametrize(
    ("own", "train", "cause"),
    [
        (["--partition=a\necho b"], [], "--partition"),
        (["--account=$(echo a)"], [], "--account"),
        (["--time=soon"], [], "--time"),
        (["--time=2"], [], "5 minutes"),
        (["--nodes=0"], [], "--nodes"),
        (["--gpu=1"], [], "Did you mean '--gpus'"),
        (["train"], [], "follows --"),
        (["--sweep=seed"], [], "needs a key and its values"),
        (["--sweep=sead=0,1"], [], "Did you mean 'seed'"),
        (["--sweep=workdir=a,b"], [], "a key is a flag of train"),
        (["--sweep=seed=0,0"], [], "repeats a value"),
        (["--sweep=seed=0", "--sweep=config.seed=1"], [], "repeats a key"),
        (["--sweep=seed=0,one"], [], "--seed"),
        (["--sweep=seed=" + ",".join(map(str, range(1001)))], [], "1,001 runs"),
        (["--sweep=objects=mug,bananna"], [], "Did you mean 'banana'"),
        (["--sweep=config.tac.entropic_indx=1,2"], [], "Did you mean 'entropic_index'"),
        (["--sweep=config.tac.discount=0.5,2"], [], "tac.discount"),
        ([], ["--sead=1"], "Did you mean '--seed'"),
        ([], ["--physics=mjxx"], "Did you mean 'mjx'"),
        ([], ["--cell=none.yaml"], "none.yaml"),
        ([], ["--config=stack_cans"], "takes a --scene"),
        ([], ["--config=stack_cans", "--scene=none"], "not a scene"),
        ([], ["--workdir=a\necho b"], "line break"),
        ([], ["--workdir=100%j"], "holds a %"),
        ([], ["--workdir=gs://bucket/run"], "a folder that the nodes share"),
    ],
)
def test_bad_input_is_refused(own, train, cause):
    with pytest.raises(InputError, match=re.escape(cause)):
        dry_run(*own, "--", *TRAIN, *train)


def test_only_training_is_submitted_and_only_where_there_is_slurm():
    with pytest.raises(InputError, match="-- train"):
        submit(["eval", "--policy=runs"])
    with pytest.raises(InputError, match="not on PATH"):
        submit(TRAIN, Resources(gpus=1))


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "submitit", None)
    with pytest.raises(InputError, match=re.escape("pip install '.[cluster]'")):
        submit(TRAIN)


def test_json_may_come_last():
    values, wrapped = parsing.parse(command, ["--", *TRAIN, "--json"])
    assert values.json and wrapped == TRAIN
