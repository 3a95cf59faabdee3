"""What a Slurm task runs: `aric train` as a child process, which it stops at a checkpoint and has requeued."""

import dataclasses
import math
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import submitit

from aric_jax.formats.errors import InputError
from aric_launch.cluster.sweeps import Run

_REPEAT_SECONDS = 3
_FIND_GPU = "import jax, sys; sys.excepthook = lambda _, error, __: print(error); jax.devices('gpu')"


@dataclasses.dataclass(frozen=True)
class Training:
    run: Run
    cwd: Path
    """That of the submission, to which the command's paths are relative."""
    needs_gpu: bool
    sweep: Path | None

    def __call__(self) -> None:
        job, children = submitit.JobEnvironment(), _Children(self.cwd, submitit.JobEnvironment._usr_sig())
        before = self._checkpoints()
        # In a process of its own, which gives the GPU back.
        if self.needs_gpu and children.run("-c", _FIND_GPU) and not children.signals:
            sys.exit(
                f"aric submit: job {job.job_id} asked for a GPU, and JAX finds none on {job.hostname}. "
                "Install the 'cuda' extra, load the driver with --setup, and see that JAX_PLATFORMS allows cuda."
            )
        status = children.run("-m", "aric_launch", *self.run.command, "--json")
        stopped = bool(status and children.signals)
        if job.global_rank != 0:
            # A failure would have srun kill the first task, perhaps in the middle of its checkpoint.
            sys.exit(0 if stopped else status)
        if stopped:
            _requeue(job.job_id, children.warned, progressed=self._checkpoints() != before)
        self._compare()
        if status:
            sys.exit(status)

    def _checkpoints(self) -> set[Path]:
        return set(self.run.workdir.glob("checkpoints/*"))

    def _compare(self) -> None:
        if self.sweep:
            from aric_launch.cluster.comparison import compare  # loads JAX

            try:
                print(f"Compared the runs in {compare([self.sweep]).page}")
            except (InputError, OSError) as error:
                print(f"The runs cannot be compared: {error}")


class _Children:
    """Runs Python, and turns Slurm's signals into the SIGTERM at which training writes a checkpoint and ends.

    submitit's own handlers are replaced, because they requeue at once and leave no time for that.
    """

    def __init__(self, cwd: Path, warning: signal.Signals):
        self._cwd, self._warning = cwd, warning
        self.signals: set[int] = set()
        for number in (signal.SIGTERM, warning):
            signal.signal(number, lambda caught, _: self.signals.add(caught))

    @property
    def warned(self) -> bool:
        return self._warning in self.signals

    def run(self, *arguments: str) -> int:
        """Returns the exit status, as a shell would."""
        if self.signals:
            return 128 + signal.SIGTERM
        # Slurm sends the warning to every process of the job, and by default it kills.
        child = subprocess.Popen(
            [sys.executable, *arguments],
            cwd=self._cwd,
            env={"TQDM_DISABLE": "1", **os.environ},
            preexec_fn=lambda: signal.signal(self._warning, signal.SIG_IGN),
        )
        told = -math.inf
        while (status := child.poll()) is None:
            # Python drops the exit that a signal raises if it is collecting garbage just then.
            if self.signals and time.monotonic() > told + _REPEAT_SECONDS:
                child.terminate()
                told = time.monotonic()
            time.sleep(0.1)
        return status if status >= 0 else 128 - status


def _requeue(job: str, warned: bool, progressed: bool) -> None:
    """Requeues a job that is pre-empted or near its time limit, and exits. Returns for one that should end here."""
    query = ["squeue", "--noheader", f"--jobs={job}", "--Format=State,PreemptTime"]
    state, _, preempted_at = subprocess.check_output(query, text=True).strip().partition(" ")
    preempted = preempted_at.strip() not in ("N/A", "None", "Unknown", "")
    if state != "RUNNING":
        sys.exit("Stopped by Slurm, which has cancelled or requeued this job.")
    if warned and not preempted and not progressed:
        print("Not requeued: the time limit came before a checkpoint, and would again. Raise --time.")
    elif warned or preempted:
        print(f"Requeueing job {job}, which is {'pre-empted' if preempted else 'near its time limit'}.")
        sys.exit(subprocess.call(["scontrol", "requeue", job]))
