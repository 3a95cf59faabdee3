"""Everything that defines a run on a skill task."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

import pydantic

from aric_jax.formats.errors import InputError
from aric_jax.formats.files import PathLike
from aric_jax.formats.presets import config_path, is_skill_config, overridden
from aric_jax.formats.schema import Count, NonNegative, Positive, Section, read_values, validate, with_defaults
from aric_jax.formats.skills import SkillTask, VlmSettings
from aric_jax.learn.tac import TacConfig
from aric_jax.reward.model import RewardConfig
from aric_jax.reward.vlm_labeller import LabellerConfig
from aric_jax.sim.randomise import Randomisation


class SkillRandomisation(Randomisation):
    delay: Annotated[float, pydantic.Field(ge=0, le=0.1)] = 0.1
    """The most, in seconds. It is shared at random between commands and images."""


class SkillTraining(Section):
    environments: Annotated[int, pydantic.Field(ge=8, le=8192)] = 128
    """Episodes in a round."""
    retargeting_rounds: Annotated[int, pydantic.Field(ge=0)] = 6
    """Of the teacher alone. With 0, only the demonstrations themselves are cloned."""
    eye_updates: Count = 3000
    eye_batch_size: Count = 32
    cloning_rounds: Count = 4
    rl_rounds: Annotated[int, pydantic.Field(ge=0)] = 2
    updates_per_round: Count = 1500
    improvement: NonNegative = 5.0
    """The weight of value beside cloning in BC-SAC's actor loss."""
    recorded_share: Annotated[float, pydantic.Field(ge=0, le=0.5)] = 0.0625
    """Of each batch: co-training. With 0, nothing of the recorded images is used."""
    image: bool = True
    feasibility: bool = True
    actor_hidden: tuple[Count, ...] = (128, 128)
    critic_hidden: tuple[Count, ...] = (96, 96)
    checkpoint_seconds: Positive = 45.0


_SAC = {"entropic_index": 1, "discount": 0.97, "initial_temperature": 1e-4, "temperature_learning_rate": 1e-3}
_SAC |= {"learning_rate": 1.5e-3, "target_rate": 0.05, "averaging_rate": 0.005, "actor_batch_size": 64}


class SkillConfig(Section):
    format_version: Literal[1] = 1
    task: SkillTask
    vlm: VlmSettings | None = None
    labeller: LabellerConfig = LabellerConfig()
    seed: Annotated[int, pydantic.Field(ge=0, lt=2**31)] = 0
    randomisation: SkillRandomisation = SkillRandomisation()
    reward: RewardConfig = RewardConfig()
    tac: Annotated[TacConfig, with_defaults(**_SAC)] = TacConfig.model_validate(_SAC)
    training: SkillTraining = SkillTraining()

    @pydantic.model_validator(mode="after")
    def _has_vlm(self) -> Self:
        if self.labeller.kind == "vlm" and self.vlm is None:
            raise ValueError("labeller.kind is `vlm`, so `vlm.model` must be given")
        return self


def load_skill_config(config: PathLike, overrides: Mapping[str, Any] | None = None) -> SkillConfig:
    """Reads a preset or a YAML file. A role's `object` that is a folder may be relative to that file."""
    path = config_path(config)
    if not is_skill_config(config):
        raise InputError(f"--config={config} is no task of skills: its `task` has no `skills` and no `sentence`.")
    settings = validate(SkillConfig, overridden(read_values(path), overrides or {}), f"--config={config}")
    roles = {
        name: role.model_copy(update={"object": str((path.parent / role.object).resolve())})
        for name, role in settings.task.roles.items()
        if role.object and (path.parent / role.object / "asset.json").is_file()
    }
    return settings.model_copy(update={"task": settings.task.model_copy(update={"roles": settings.task.roles | roles})})
