"""A user's own task: one Python file with `termination(scene)`, `reward(step)` and, if wished, `config`."""

import contextlib
import hashlib
import runpy
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, Self

import jax
import jax.numpy as jnp
import numpy as np
import pydantic

from aric_jax.formats.errors import InputError
from aric_jax.sim.catalogue import Catalogue
from aric_jax.sim.pusher import Grip
from aric_jax.sim.randomise import Dice
from aric_jax.tasks.layout import Layout
from aric_jax.tasks.push_to_goal import OneObjectTask
from aric_jax.tasks.task import Scene, Step, Verdict, make_scene

_TRIES = 16
_TRIAL_SCENES = 512


class TaskFile:
    """Runs a task file, and turns whatever goes wrong in it into a message."""

    def __init__(self, path: Path):
        if not path.is_file():
            raise InputError(f"{path}: no such file.")
        self.path, self.digest = path, hashlib.sha256(path.read_bytes().replace(b"\r", b"")).hexdigest()[:16]
        with self._blamed("running it"):
            self._names = runpy.run_path(str(path))
        for name in ("termination", "reward"):
            if not callable(self._names.get(name)):
                raise InputError(f"{path} must define a function `{name}`.")
        self.config = self._names.get("config", {})
        if not isinstance(self.config, dict):
            raise InputError(f"{path}: `config` must be a dict of settings, such as {{'push.limit': 6}}.")

    def termination(self, scene: Scene) -> Verdict:
        with self._blamed("`termination`"):
            verdict = self._names["termination"](scene)
        if not isinstance(verdict, tuple | list) or len(verdict) != 2:
            raise InputError(f"{self.path}: `termination` must return two values: success and failure.")
        verdict = Verdict(self._scalar("success", verdict[0]), self._scalar("failure", verdict[1]))
        if any(value.dtype != bool for value in verdict):
            raise InputError(f"{self.path}: `termination` must return two booleans, such as `distance < 0.04`.")
        return verdict

    def reward(self, step: Step) -> dict[str, jax.Array]:
        with self._blamed("`reward`"):
            reward = self._names["reward"](step)
        terms = reward if isinstance(reward, dict) else {"total": reward}
        return {str(name): jnp.float32(self._scalar(f"the reward term '{name}'", term)) for name, term in terms.items()}

    def _scalar(self, what: str, value: Any) -> jax.Array:
        if not isinstance(value, jax.Array | np.ndarray | np.generic | float | int):
            raise InputError(f"{self.path}: {what} is {type(value).__name__}, not a number.")
        if np.shape(value) != ():
            raise InputError(f"{self.path}: {what} has shape {np.shape(value)}; it must be a scalar.")
        return jnp.asarray(value)

    @contextlib.contextmanager
    def _blamed(self, what: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            lines = [
                frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(self.path)
            ]
            where = f"{self.path}, line {lines[-1]}" if lines else str(self.path)
            if isinstance(error, jax.errors.JAXTypeError | jax.errors.JAXIndexError):
                raise InputError(
                    f"{where}: JAX cannot trace {what}. Use jax.numpy for NumPy and math, jnp.where for `if`, and "
                    "&, | and ~ for `and`, `or` and `not`."
                ) from None
            raise InputError(f"{where}: {what} raised {type(error).__name__}: {error}") from None


class CustomTask(OneObjectTask):
    """One object and a goal start as in `push_to_goal`, but never in a state that already ends the episode."""

    name: Literal["custom"] = "custom"
    file: str
    """Its name, for messages. The code is never stored, and runs only when `--config` names it."""
    digest: str
    tool: Grip | None = None
    _code: TaskFile | None = pydantic.PrivateAttr(None)

    def bound_to(self, code: TaskFile) -> Self:
        task = self.model_copy()
        task._code = code
        return task

    @property
    def code(self) -> TaskFile:
        if self._code is None:
            raise InputError(f"this policy was trained on your own task. Name its file with --config={self.file}.")
        return self._code

    @property
    def draws(self) -> int:
        return _TRIES * super().draws

    def grip(self) -> Grip | None:
        return self.tool

    def judge(self, scene: Scene) -> Verdict:
        return self.code.termination(scene)

    def reward(self, step: Step) -> dict[str, jax.Array]:
        return self.code.reward(step)

    def layout(self, dice: Dice, catalogue: Catalogue, workspace: np.ndarray) -> Layout:
        tries = self.layouts(dice, catalogue, workspace, _TRIES)
        verdicts = jax.vmap(lambda layout: self.judge(_scene(layout, layout, catalogue, workspace)))(tries)
        return jax.tree.map(lambda field: field[jnp.argmin(verdicts.success | verdicts.failure)], tries)

    def check(self, catalogue: Catalogue, workspace: np.ndarray) -> None:
        """Tries the user's functions on made-up steps. Some end exactly where they began, or at the goal."""
        super().check(catalogue, workspace)

        def trial(start: Layout, end: Layout, number: jax.Array) -> tuple[Verdict, dict[str, jax.Array]]:
            position = jnp.where(number % 4 == 1, start.goal, end.position * 1.6)
            end = start._replace(position=position, yaw=end.yaw)
            end = jax.tree.map(lambda a, b: jnp.where(number % 4 == 0, a, b), start, end)
            before, after = _scene(start, start, catalogue, workspace), _scene(end, start, catalogue, workspace)
            return self.judge(before), self.reward(Step(before, after, self.judge(after), number % 8 == 0))

        def trials() -> Any:
            dice = Dice(jax.random.key(0), 2 * _TRIAL_SCENES * self.draws // _TRIES)
            starts, ends = (self.layouts(dice, catalogue, workspace, _TRIAL_SCENES) for _ in range(2))
            return jax.vmap(trial)(starts, ends, jnp.arange(_TRIAL_SCENES))

        at_start, terms = jax.device_get(jax.jit(trials)())
        if (ended := np.mean(at_start.success | at_start.failure)) > 0.5:
            raise InputError(f"{self.code.path}: `termination` ends {ended:.0%} of episodes before their first push.")
        for name, values in terms.items():
            if not np.isfinite(values).all():
                case = ["stays where it is", "reaches the goal", "moves", "moves"][np.argmin(np.isfinite(values)) % 4]
                raise InputError(
                    f"{self.code.path}: the reward term '{name}' is NaN or infinite when the object {case}."
                )


def _scene(layout: Layout, start: Layout, catalogue: Catalogue, workspace: np.ndarray) -> Scene:
    return make_scene(layout.asset, layout.poses(catalogue), start.poses(catalogue), layout.goal, workspace)
