"""Everything that defines a training run, and how presets, files and flags set it."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal

import pydantic

from aric_jax.assets.library import load_objects
from aric_jax.formats.cell import load_cell
from aric_jax.formats.errors import InputError
from aric_jax.formats.files import PathLike
from aric_jax.formats.presets import config_path, is_skill_config, overridden
from aric_jax.formats.schema import Count, Positive, Section, read_values, validate, with_defaults
from aric_jax.learn.candidate_head import CandidateConfig, CandidateHead
from aric_jax.learn.clues import make_clues
from aric_jax.learn.direct_head import DirectConfig, DirectHead
from aric_jax.learn.head import Head
from aric_jax.learn.tac import TacConfig
from aric_jax.tasks.custom import CustomTask, TaskFile
from aric_jax.tasks.env import EnvConfig, PushEnv, Setup
from aric_jax.tasks.pushing import Pushing


class TrainingConfig(Section):
    steps: Count = 60_000
    """Pushes to simulate in all. The one setting that may change when a run is resumed."""
    environments: Annotated[int, pydantic.Field(gt=0, le=65536)] = 128
    updates_per_step: Count = 8
    """Gradient steps after each push in all environments."""
    replay_size: Annotated[int, pydantic.Field(gt=0, le=2**24)] = 100_000
    critic_hidden: tuple[Count, ...] = (64, 64)
    validate_every: Count = 16_000
    """Pushes between validations. Early in a run they come more often."""
    validation_episodes: Count = 512
    checkpoint_seconds: Positive = 20.0


class RunConfig(EnvConfig):
    format_version: Literal[1] = 1
    seed: Annotated[int, pydantic.Field(ge=0, lt=2**31)] = 0
    head: Annotated[
        CandidateConfig | DirectConfig, pydantic.Field(discriminator="kind"), with_defaults(kind="candidates")
    ] = CandidateConfig()
    tac: TacConfig = TacConfig()
    training: TrainingConfig = TrainingConfig()

    def make_head(self, pushing: Pushing) -> Head:
        if isinstance(self.head, DirectConfig):
            return DirectHead(self.head, pushing)
        return CandidateHead(self.head, make_clues(self.task, pushing))


def load_config(config: PathLike = "push_to_goal", overrides: Mapping[str, Any] | None = None) -> RunConfig:
    """Reads a preset, a YAML file or a Python task file, and applies overrides such as `{"tac.discount": 0.8}`."""
    path = config_path(config)
    if is_skill_config(config):
        raise InputError(f"--config={config} is learned from demonstrations, and has no pushing environment.")
    code = TaskFile(path) if path.suffix.lower() == ".py" else None
    values = {} if code else read_values(path)
    own = {**code.config, "task.name": "custom", "task.file": path.name, "task.digest": code.digest} if code else {}
    settings = validate(RunConfig, overridden(values, own | dict(overrides or {})), f"--config={config}")
    return with_code(settings, code) if code else settings


def with_code(config: RunConfig, code: TaskFile) -> RunConfig:
    if not isinstance(config.task, CustomTask):
        raise InputError(f"--config={code.path} is a task file, but this is a run of the preset {config.task.name}.")
    return config.model_copy(update={"task": config.task.bound_to(code)})


def load_setup(config: RunConfig, cell: PathLike, objects: Sequence[PathLike] | None) -> Setup:
    grip = config.task.grip()
    assets = load_objects(config.task.default_objects if objects is None else objects)
    return Setup(load_cell(cell), assets, load_objects([grip.object])[0] if grip else None)


def make_env(
    config: PathLike = "push_to_goal",
    objects: Sequence[PathLike] | None = None,
    cell: PathLike = "virtual",
    physics: str = "auto",
    overrides: Mapping[str, Any] | None = None,
) -> PushEnv:
    """Builds the environment that `train` would, from the same arguments."""
    settings = load_config(config, overrides)
    return PushEnv(settings, load_setup(settings, cell, objects), physics)
