"""Everything that defines a training run, and how presets, files and flags set it."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal

import pydantic

from aric_jax.assets.library import load_objects
from aric_jax.formats.cell import CONFIGS, Cell, load_cell
from aric_jax.formats.errors import InputError, suggestion
from aric_jax.formats.files import PathLike, absolute
from aric_jax.formats.schema import Count, Positive, Section, read_values, validate
from aric_jax.learn.candidate_head import CandidateConfig, CandidateHead
from aric_jax.learn.direct_head import DirectConfig, DirectHead
from aric_jax.learn.head import Head
from aric_jax.learn.tac import TacConfig
from aric_jax.tasks.env import EnvConfig, PushEnv


class TrainingConfig(Section):
    steps: Count = 120_000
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


def _default_kind(values: Any) -> Any:
    return {"kind": "candidates"} | values if isinstance(values, dict) else values


class RunConfig(EnvConfig):
    format_version: Literal[1] = 1
    seed: Annotated[int, pydantic.Field(ge=0, lt=2**31)] = 0
    head: Annotated[
        CandidateConfig | DirectConfig, pydantic.Field(discriminator="kind"), pydantic.BeforeValidator(_default_kind)
    ] = CandidateConfig()
    tac: TacConfig = TacConfig()
    training: TrainingConfig = TrainingConfig()

    def make_head(self, cell: Cell) -> Head:
        if isinstance(self.head, DirectConfig):
            return DirectHead(self.head, self.pushing(cell))
        return CandidateHead(self.head, self.pushing(cell))


def presets() -> list[str]:
    return sorted(path.stem for path in (CONFIGS / "tasks").glob("*.yaml"))


def load_config(config: PathLike = "push_to_goal", overrides: Mapping[str, Any] | None = None) -> RunConfig:
    """Reads a preset or a YAML file, and applies overrides such as `{"tac.entropic_index": 1.0}`."""
    path = CONFIGS / "tasks" / f"{config}.yaml" if config in presets() else absolute(config)
    if not path.suffix and not path.is_file():
        raise InputError(f"--config={config} is neither a file nor a preset. {suggestion(str(config), presets())}")
    values = read_values(path)
    for dotted, value in (overrides or {}).items():
        *sections, name = dotted.split(".")
        section = values
        for key in sections:
            section = section.setdefault(key, {})
            if not isinstance(section, dict):
                raise InputError(f"--config.{dotted}: '{key}' is a single value, not a section.")
        section[name] = value
    return validate(RunConfig, values, f"--config={config}")


def make_env(
    config: PathLike = "push_to_goal",
    objects: Sequence[PathLike] | None = None,
    cell: PathLike = "virtual",
    physics: str = "auto",
    overrides: Mapping[str, Any] | None = None,
) -> PushEnv:
    """Builds the environment that `train` would, from the same arguments."""
    return PushEnv(load_config(config, overrides), load_cell(cell), load_objects(objects), physics)
