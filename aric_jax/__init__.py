"""Simulation and learning. These names are the documented Python API; each loads its libraries on first use."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from aric_jax.assets.importer import import_mesh
    from aric_jax.formats.asset import load_asset, update_asset
    from aric_jax.formats.errors import InputError
    from aric_jax.learn.config import make_env
    from aric_jax.learn.policy import evaluate, export, load_policy
    from aric_jax.learn.training import train
    from aric_jax.sysid.commands import identify, predict
    from aric_jax.tasks.brax_env import BraxEnv
    from aric_jax.tasks.gym_env import GymEnv

_HOMES = {
    "assets.importer": ("import_mesh",),
    "formats.asset": ("load_asset", "update_asset"),
    "formats.errors": ("InputError",),
    "sysid.commands": ("identify", "predict"),
    "learn.config": ("make_env",),
    "learn.policy": ("evaluate", "export", "load_policy"),
    "learn.training": ("train",),
    "tasks.brax_env": ("BraxEnv",),
    "tasks.gym_env": ("GymEnv",),
}
__all__ = [
    "BraxEnv",
    "GymEnv",
    "InputError",
    "evaluate",
    "export",
    "identify",
    "import_mesh",
    "load_asset",
    "load_policy",
    "make_env",
    "predict",
    "train",
    "update_asset",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
