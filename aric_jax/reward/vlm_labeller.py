"""Has a VLM answer the projection questions (PRISM, section IV-B), after it has shown that it can."""

import functools
from collections.abc import Sequence
from typing import Annotated, Literal

import jax
import numpy as np
import pydantic

from aric_jax.formats.errors import InputError
from aric_jax.formats.schema import ANY_CASE, Count, Section
from aric_jax.formats.skills import SkillTask
from aric_jax.formats.vlm import Vlm
from aric_jax.reward import views
from aric_jax.reward.labeller import Labeller, Query
from aric_jax.sim import scenery
from aric_jax.sim.cast import Cast
from aric_jax.sim.hand import Hand, Snapshot
from aric_jax.sim.scenery import Scenery

_SIDE = 256
_WHERE_FROM = {"scene": "obliquely from above", "bird": "from straight above"}


class LabellerConfig(Section):
    kind: Annotated[Literal["geometric", "vlm"], ANY_CASE] = "geometric"
    budget: Count = 10_000
    """The most questions that one invocation puts to a VLM, one view each."""
    least_accuracy: Annotated[float, pydantic.Field(ge=0.5, le=1)] = 0.85
    """On frames of the replayed demonstrations, whose answers are known."""
    projection: bool = True
    """If false, it is asked directly whether the task is done, as in the paper's ablation."""


class VlmLabeller(Labeller):
    def __init__(self, config: LabellerConfig, vlm: Vlm, task: SkillTask, hand: Hand, cast: Cast):
        self.name, self.asked, self._config, self._vlm, self._task = f"VLM {vlm.name}", 0, config, vlm, task
        self._framings = [views.framing(task, hand, cast, step) for step in task.skills]
        self._scenery = Scenery.of(hand, cast, 0.95 * views.span(task, cast) / _SIDE, scenery.HAND)
        self._draw = jax.jit(lambda drawn, now, camera: drawn.picture(now, camera, (_SIDE, _SIDE)))
        self.thresholds: dict[tuple[Query, str], float] = {}

    @property
    def affordable(self) -> int:
        """How many more states can have all their questions answered, at worst."""
        return (self._config.budget - self.asked) // (
            len(views.USUAL) * (len(self._task.skills) + len(self._task.goals))
        )

    def picture(self, step: int, view: str, now: Snapshot) -> np.ndarray:
        camera = self._framings[step].camera(self._framings[step].turns([view])[0], jax.device_put(now), _SIDE)
        return np.asarray(self._draw(self._scenery, now, camera))

    def evidence(self, query: Query, view: str, now: Snapshot) -> float:
        """Is positive for yes. A local model gives its logit."""
        if self.asked >= self._config.budget:
            raise InputError(
                f"the {self.name} has been asked {self.asked:,} questions. Raise --config.labeller.budget."
            )
        question, step = query.question(self._task), self._task.skills[query.step]
        text = question.ask if self._config.projection or not question.direct else question.direct
        text = text.replace("{object}", step.object).replace("{target}", step.target or "")
        where = _WHERE_FROM.get(view, "from the side")
        prompt = f"A black robot gripper over a table, seen {where}. {text} Answer yes or no."
        self.asked, reply = self.asked + 1, self._vlm.ask([self.picture(query.step, view, now)], prompt, 4)
        return reply.yes if reply.yes is not None else 1.0 if "yes" in reply.text.lower() else -1.0

    def _says(self, query: Query, moments: Snapshot, index: int, view: str) -> bool:
        now = jax.tree.map(lambda leaf: leaf[index], moments)
        return self.evidence(query, view, now) > self.thresholds.get((query, view), 0)

    def answers(self, query: Query, moments: Snapshot, names: Sequence[str] = views.USUAL) -> np.ndarray:
        return np.array(
            [[self._says(query, moments, index, view) for view in names] for index in range(len(moments.angle))]
        )

    def label(self, query: Query, moments: Snapshot) -> np.ndarray:
        """The first no spares the other views."""
        says = functools.partial(self._says, query, moments)
        return np.array([all(says(index, view) for view in views.USUAL) for index in range(len(moments.angle))])

    def calibrate(self, query: Query, yes: Snapshot, no: Snapshot, names: Sequence[str] = views.USUAL) -> None:
        """Sets each view's threshold just under what it says of frames that are known to be true."""
        for view in names:
            true, false = (
                np.array([self.evidence(query, view, Snapshot(*each)) for each in zip(*moments, strict=True)])
                for moments in (yes, no)
            )
            if not np.isin([*true, *false], (-1, 1)).all():  # a plain yes or no leaves nothing to calibrate
                self.thresholds[query, view] = true.min() - max(true.std(), (true.min() - false.max()) / 2, 1e-3)

    def check(self, known: dict[Query, tuple[Snapshot, Snapshot]]) -> float:
        """Calibrates on every other of the true and the false frames, and returns its accuracy on the rest."""
        rights = []
        for query, pair in known.items():
            yes, no = (jax.tree.map(lambda leaf: leaf[::2], each) for each in pair)
            self.calibrate(query, yes, no)
            yes, no = (jax.tree.map(lambda leaf: leaf[len(leaf) > 1 :: 2], each) for each in pair)
            true, false = self.label(query, yes).mean(), (~self.label(query, no)).mean()
            rights.append((true + false) / 2)
            if rights[-1] < self._config.least_accuracy:
                step = self._task.skills[query.step]
                raise InputError(
                    f"the {self.name} cannot be trusted with the {query.stage}-task question of `{step.skill}`. In "
                    f"the replayed demonstrations it said yes to {true:.0%} of the true frames, and no to {false:.0%} "
                    "of the false ones. Use a stronger model, or --config.labeller.kind=geometric."
                )
        return float(np.mean(rights))
