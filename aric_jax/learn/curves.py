"""Turns the trainer's sums into points of curves, and writes them as TensorBoard events."""

import contextlib
from pathlib import Path

import jax
import numpy as np
from tensorboardX import SummaryWriter

from aric_jax.learn.checkpoints import Validation
from aric_jax.learn.trainer import Tally

_EPISODES_PER_POINT = 200


class Curves(contextlib.AbstractContextManager["Curves"]):
    def __init__(self, folder: Path, resumed_from: int, written: bool = True):
        # TensorBoard drops what a killed run logged after its last checkpoint.
        self._writer = SummaryWriter(str(folder), purge_step=resumed_from + 1, flush_secs=10, write_to_disk=written)
        self._pending: list[Tally] = []

    def __exit__(self, *_: object) -> None:
        self._writer.close()

    def add(self, tally: Tally, env_steps: int, flush: bool) -> dict[str, float] | None:
        """Returns a point once enough episodes have ended for one."""
        self._pending.append(tally)
        counts, updates, metrics = jax.tree.map(lambda *leaves: float(np.sum(leaves)), *self._pending)
        if counts.episodes < (1 if flush else _EPISODES_PER_POINT):
            return None
        self._pending.clear()
        point = {
            "exploring/success_rate": counts.successes / counts.episodes,
            "exploring/pushes_per_episode": counts.pushes / counts.episodes,
            "exploring/refused_share": counts.refused / counts.pushes,
            "exploring/diverged": counts.diverged,
            **{f"reward/{name}": total / counts.episodes for name, total in counts.terms.items()},
            **{f"learner/{name}": total / max(updates, 1) for name, total in metrics._asdict().items()},
        }
        for name, value in point.items():
            self._writer.add_scalar(name, value, env_steps)
        return point | {"env_steps": env_steps}

    def add_validation(self, validation: Validation) -> None:
        self._writer.add_scalar("validation/success_rate", validation.success_rate, validation.env_steps)
        self._writer.add_scalar("validation/pushes_per_episode", validation.mean_pushes, validation.env_steps)
