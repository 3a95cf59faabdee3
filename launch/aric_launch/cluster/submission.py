"""`aric submit`: hands the runs of a train command to Slurm, as one job array."""

import dataclasses
import math
import re
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from aric_jax.formats.errors import InputError, require_extra
from aric_launch.cluster import comparison
from aric_launch.cluster.sweeps import Run, plan

_LOGS = "slurm.log"  # a folder, named so because a new workdir may hold logs and nothing else
_WARNING_SECONDS = 120  # for a last round and a checkpoint; Slurm may warn a minute earlier still
_LEAST_MINUTES = 5


@dataclasses.dataclass(frozen=True)
class Resources:
    """What each run asks of Slurm. None leaves the choice to the cluster."""

    partition: str | None = None
    account: str | None = None
    gpus: int = 0
    """Like `cpus` and `memory`, on each node."""
    cpus: int | None = None
    memory: int | None = None
    """GB."""
    nodes: int = 1
    time: int | str = 60
    """Until a run is requeued: minutes, or any of Slurm's forms, such as "2:00:00" and "1-12"."""

    def __post_init__(self) -> None:
        for name in ("partition", "account"):
            if (value := getattr(self, name)) is not None and not re.fullmatch(r"[\w.,:@+/-]+", value):
                raise InputError(f"--{name}={value!r} is no name of Slurm's: use letters, digits and '_.,:@+/-'.")
        for name, least in (("gpus", 0), ("cpus", 1), ("memory", 1), ("nodes", 1)):
            if (value := getattr(self, name)) is not None and not (isinstance(value, int) and value >= least):
                raise InputError(f"--{name}={value!r} must be a whole number, {least} or more.")
        if self.minutes < _LEAST_MINUTES:
            raise InputError(f"--time={self.time} must be {_LEAST_MINUTES} minutes or more, to start and to stop.")

    @property
    def minutes(self) -> int:
        if not (match := re.fullmatch(r"(?:([0-9]+)-)?([0-9]+(?::[0-9]+){0,2})", str(self.time))):
            raise InputError(f"--time={self.time!r} must be minutes, H:MM:SS or D-H:MM:SS.")
        fields = match[2].split(":")
        units = (3600, 60, 1) if match[1] or len(fields) == 3 else (60, 1)
        seconds = sum(int(field) * unit for field, unit in zip(fields, units, strict=False))
        return 1440 * int(match[1] or 0) + math.ceil(seconds / 60)


@dataclasses.dataclass(frozen=True)
class Job:
    id: str | None
    """Slurm's. None in a dry run."""
    workdir: Path
    command: tuple[str, ...]


@dataclasses.dataclass(frozen=True)
class Submission:
    jobs: list[Job]
    script: str
    logs: Path
    comparison: Path | None
    """Of a sweep. It is written anew whenever one of its runs ends."""
    dry_run: bool


def submit(
    command: Sequence[str],
    resources: Resources | None = None,
    sweeps: Sequence[str] = (),
    setup: Sequence[str] = (),
    dry_run: bool = False,
) -> Submission:
    """Queues training, and returns at once. Submitting the same command again resumes its runs.

    Args:
        command: what follows `aric`, such as `["train", "--config=push_to_goal", "--workdir=runs/seeds"]`.
        resources: what each run asks of Slurm.
        sweeps: such as `["seed=0,1", "config.tac.entropic_index=1,2"]`. Each combination is a run, in a folder of
            its own under the command's workdir.
        setup: lines of shell that the job runs first.
        dry_run: check everything and return the script, but submit and write nothing.
    """
    require_extra("cluster", "submitit")
    from aric_launch.cluster.executor import Executor
    from aric_launch.cluster.job import Training

    if any(isinstance(words, str) for words in (command, sweeps, setup)):
        raise InputError("`command`, `sweeps` and `setup` are lists of strings.")
    for word in (*command, *sweeps):
        if not word.isprintable():
            raise InputError(f"{word!r} holds a line break or another control character.")
    resources, (root, runs) = resources or Resources(), plan(command, sweeps)
    _check_root(root, bool(sweeps))
    for run in runs:
        _check_workdir(run.workdir)
    executor = Executor(root / _LOGS)
    executor.update_parameters(**_parameters(resources, root, runs, setup))
    ids: list[str | None] = [None] * len(runs)
    if not dry_run:
        tasks = [Training(run, Path.cwd(), resources.gpus > 0, root if sweeps else None) for run in runs]
        ids = list(executor.queue(tasks))
        for run in runs:
            run.workdir.mkdir(exist_ok=True)  # so that the comparison lists those that are still waiting
    jobs = [Job(number, run.workdir, run.command) for number, run in zip(ids, runs, strict=True)]
    page = root / comparison.PAGE if sweeps else None
    return Submission(jobs, executor.script(len(runs)), root / _LOGS, page, dry_run)


def _check_root(root: Path, sweep: bool) -> None:
    if re.search(r"[%\\]", str(root)) or not str(root).isprintable():
        raise InputError(f"--workdir={str(root)!r} holds a %, \\ or control character, which Slurm's logs cannot have.")
    if root.is_file():
        raise InputError(f"--workdir={root} is a file.")
    if sweep and comparison.is_run(root):
        raise InputError(f"--workdir={root} holds a single run. Choose a new folder for the sweep.")


def _check_workdir(folder: Path) -> None:
    others = [path for path in folder.glob("*") if path.suffix not in (".log", ".out", ".err")]
    if folder.is_file() or (others and not comparison.is_run(folder)):
        raise InputError(f"--workdir={folder} holds other files. Choose a new or empty folder.")


def _parameters(resources: Resources, root: Path, runs: Sequence[Run], setup: Sequence[str]) -> dict[str, Any]:
    # submitit pickles what each job runs, so the script says it in comments.
    commands = [f"# run {index}: aric {shlex.join(run.command)}" for index, run in enumerate(runs)]
    return {
        "job_name": "aric-" + re.sub(r"[^A-Za-z0-9_.-]+", "_", root.name),
        "partition": resources.partition,
        "account": resources.account,
        "gres": f"gpu:{resources.gpus}" if resources.gpus else None,
        "cpus_per_task": resources.cpus,
        "mem": f"{resources.memory}G" if resources.memory else None,
        "nodes": resources.nodes,
        "ntasks_per_node": 1,
        "time": resources.minutes,
        "signal_delay_s": _WARNING_SECONDS,
        "wckey": None,
        "stderr_to_stdout": True,
        "additional_parameters": {"requeue": True},
        # Some versions of srun do not inherit the job's count of processors.
        "srun_args": ["--kill-on-bad-exit=1", *([f"--cpus-per-task={resources.cpus}"] if resources.cpus else [])],
        "setup": [*setup, "", *commands],
    }
