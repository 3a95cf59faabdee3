"""The replay of BC-SAC. Recorded demonstrations share it with simulated experience, and keep the first rows."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from aric_jax.formats.skills import SkillTask
from aric_jax.learn.skills.episodes import Row
from aric_jax.learn.tac import Batch, Guidance, Situation
from aric_jax.reward import feasibility

_UNTIMELY = 0.02  # the cost of closing or opening when the pre-task question says no


class Steps(NamedTuple):
    """A step leads to the row after it."""

    percept: np.ndarray
    truth: np.ndarray
    action: np.ndarray
    shown: np.ndarray
    was_closed: np.ndarray
    ruined: np.ndarray
    continues: np.ndarray  # whether the next row is of the same episode, and the critics may learn from the step
    clonable: np.ndarray

    @classmethod
    def of(cls, rows: Row, clonable: bool) -> "Steps":
        valid = np.asarray(rows.valid)
        following = np.append(valid[1:], np.zeros_like(valid[:1]), axis=0)
        fields = rows.percept, rows.truth, rows.action, rows.shown, rows.moment.last.closed, rows.ruined
        return cls(*(np.swapaxes(each, 0, 1)[valid.T] for each in (*fields, following, ~rows.ruined & clonable)))


class Experience(NamedTuple):
    steps: Steps
    size: np.ndarray
    recorded: np.ndarray

    def added(self, new: Steps) -> "Experience":
        for store, values in zip(self.steps, new, strict=True):
            store[self.size : self.size + len(values)] = values
        return self._replace(size=np.array(self.size + len(new.action)))

    def rewards(self, task: SkillTask, discount: float, logits: jax.Array) -> jax.Array:
        """Relabels every step by the reward model's logits of every row. Staying done for ever is worth 1."""
        may = feasibility.targets(task, jax.nn.sigmoid(logits)) > 0.5
        closes = self.steps.action[:, 6] > 0
        untimely = (closes != self.steps.was_closed) & ~jnp.where(
            closes, may[:, feasibility.CLOSE], may[:, feasibility.OPEN]
        )
        return (1 - discount) * jnp.roll(may[:, feasibility.FINISH] & ~self.steps.ruined, -1) - _UNTIMELY * untimely

    def draw(self, usable: np.ndarray, share: float, shape: tuple[int, int], random: np.random.Generator) -> np.ndarray:
        """Returns (updates, batch) rows, of which a share are recorded."""
        rows = np.flatnonzero(usable[: self.size])
        recorded, simulated = rows[rows < self.recorded], rows[rows >= self.recorded]
        drawn = random.choice(simulated, shape)
        return np.where(random.random(shape) < share, random.choice(recorded, shape), drawn) if len(recorded) else drawn


def batch(steps: Steps, rewards: jax.Array, rows: jax.Array) -> Batch:
    before, after = (Situation(steps.percept[each], steps.truth[each]) for each in (rows, rows + 1))
    return Batch(before, jnp.asarray(steps.action[rows]), rewards[rows], jnp.asarray(steps.ruined[rows + 1]), after)


def guidance(steps: Steps, rows: jax.Array, improvement: jax.Array) -> Guidance:
    return Guidance(steps.percept[rows], jnp.asarray(steps.shown[rows]), improvement)
