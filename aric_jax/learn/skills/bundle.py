"""A skill policy on disk: in a bundle, or in the workdir that it is being trained in."""

import dataclasses
from pathlib import Path
from typing import Any, Literal

import jax

from aric_jax.formats.asset import copy_asset
from aric_jax.formats.cell import Cell
from aric_jax.formats.errors import InputError
from aric_jax.formats.schema import Section, read_document, read_values, to_json
from aric_jax.formats.skills import RATE
from aric_jax.learn import workdir
from aric_jax.learn.bundle import MARKER, read_weights, write_weights
from aric_jax.learn.checkpoints import Checkpoints
from aric_jax.learn.skills.config import SkillConfig
from aric_jax.learn.skills.setting import Part, Setting
from aric_jax.tasks.batch import zeros

RUN = workdir.SKILL_MARKER


class Validation(Section):
    round: int
    after_rl: bool
    episodes: int
    success_rate: float
    steps_per_episode: float

    @property
    def merit(self) -> float:
        return self.success_rate - 0.001 * self.steps_per_episode


class Progress(Section):
    format_version: Literal[1] = 1
    rounds: int = 0
    env_steps: int = 0
    updates: int = 0
    seconds: float = 0.0
    validations: tuple[Validation, ...] = ()
    curves: tuple[dict[str, float], ...] = ()
    labeller: str = ""

    @property
    def best(self) -> Validation | None:
        return max(self.validations, key=lambda validation: validation.merit, default=None)

    @property
    def success(self) -> float | None:
        return self.best.success_rate if self.best else None

    @property
    def rl_improved(self) -> bool | None:
        """Whether the policy that is kept came from RL, and not from the cloning that it started with."""
        return self.best.after_rl if self.best and any(each.after_rl for each in self.validations) else None


class Run(Section):
    """What a run was started with."""

    format_version: Literal[1] = 1
    kind: Literal["skills"] = "skills"
    network_version: Literal[1] = 1
    """Rises whenever a network's inputs or layers change their meaning."""
    config: SkillConfig
    cell: Cell
    parts: tuple[Part, ...]

    def setting(self, folder: Path) -> Setting:
        return Setting(self.config, self.cell, self.parts, folder)


class Manifest(Run):
    contract: str = (
        f"At {RATE} Hz: the scene camera's RGB, the hand and its opening, to a change of x, y, z, yaw, pitch and roll "
        "in the table frame and whether to close. The feasibility predictor also takes depth."
    )
    labeller: str
    env_steps: int
    validation_success: float | None


@dataclasses.dataclass(frozen=True)
class SkillBundle:
    setting: Setting
    weights: dict[str, Any]
    labeller: str
    env_steps: int
    validation_success: float | None


def is_skill_policy(folder: Path) -> bool:
    return (folder / RUN).is_file() or (
        (folder / MARKER).is_file() and read_values(folder / MARKER).get("kind") == "skills"
    )


def blank_weights(setting: Setting) -> dict[str, Any]:
    return zeros(jax.eval_shape(setting.new_weights, jax.random.key(0)))


def write_bundle(bundle: SkillBundle, folder: Path) -> None:
    setting = bundle.setting
    origin: dict[str, Any] = {
        "labeller": bundle.labeller,
        "env_steps": bundle.env_steps,
        "validation_success": bundle.validation_success,
    }
    manifest = Manifest(config=setting.config, cell=setting.cell, parts=tuple(setting.parts), **origin)
    (folder / MARKER).write_text(to_json(manifest), encoding="utf-8")
    write_weights(folder, bundle.weights)
    for index, asset in enumerate(setting.cast.wholes):
        copy_asset(asset, folder / "objects" / str(index))


def read_policy(folder: Path) -> SkillBundle:
    """Returns the best policy of a workdir, or the policy of a bundle."""
    if (folder / MARKER).is_file():
        manifest = read_document(Manifest, folder / MARKER)
        setting = manifest.setting(folder)
        weights = read_weights(folder, blank_weights(setting))
        return SkillBundle(setting, weights, manifest.labeller, manifest.env_steps, manifest.validation_success)
    setting = read_document(Run, folder / RUN).setting(folder)
    if (restored := Checkpoints(folder / "checkpoints", Progress).restore(policy=blank_weights(setting))) is None:
        raise InputError(f"{folder} has no checkpoint yet. Run `aric train` on it for longer.")
    items, progress = restored
    return SkillBundle(setting, items["policy"], progress.labeller, progress.env_steps, progress.success)
