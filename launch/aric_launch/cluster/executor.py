"""submitit's Slurm executor, with a script that can be shown where there is no Slurm, and plain errors."""

import contextlib
import io
import shutil
from collections.abc import Callable, Sequence
from typing import Any

from submitit.core.utils import FailedJobError, FailedSubmissionError
from submitit.slurm import slurm

from aric_jax.formats.errors import InputError


class Executor(slurm.SlurmExecutor):
    @classmethod
    def affinity(cls) -> int:
        """Below 1, submitit refuses to make an executor."""
        return 1

    def script(self, jobs: int) -> str:
        """Returns what `queue` hands to sbatch. submitit has no public way to ask."""
        array: dict[str, Any] = {"map_count": jobs} if jobs > 1 else {}
        return slurm._make_sbatch_string(self._submitit_command_str, self.folder, **(array | self.parameters))

    def queue(self, tasks: Sequence[Callable[[], None]]) -> list[str]:
        """Submits one job for each task, and returns their ids."""
        if not (shutil.which("sbatch") and shutil.which("srun")):
            raise InputError("Slurm's sbatch and srun are not on PATH. Submit from a login node, or pass --dry_run.")
        new = [folder for folder in (self.folder, *self.folder.parents) if not folder.exists()]
        try:
            with contextlib.redirect_stderr(io.StringIO()):  # submitit prints what it then raises
                return [job.job_id for job in self.submit_array(tasks)]
        except FailedSubmissionError as error:
            raise InputError(f"{error}\nLook in squeue before submitting again.") from None
        except FailedJobError as error:
            if new:
                shutil.rmtree(self.folder)
            for folder in new[1:]:
                with contextlib.suppress(OSError):  # another submission may be using it
                    folder.rmdir()
            raise InputError(f"Slurm refused the job: {error}") from None
