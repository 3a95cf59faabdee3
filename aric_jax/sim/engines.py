"""Chooses a physics engine by name."""

import importlib.util
from collections.abc import Sequence

import jax

from aric_jax.formats.asset import Asset
from aric_jax.formats.errors import InputError, suggestion
from aric_jax.sim.cast import Cast
from aric_jax.sim.engine import Engine, Physics
from aric_jax.sim.grasp_scene import GraspEngine
from aric_jax.sim.hand import Hand
from aric_jax.sim.pusher import Pusher

ENGINES = ("auto", "native", "mjx", "warp")


def resolved(name: str) -> str:
    if name not in ENGINES:
        raise InputError(f"unknown --physics={name}. {suggestion(name, ENGINES)}")
    if name == "warp" and importlib.util.find_spec("warp") is None:
        raise InputError('--physics=warp needs an extra. In a clone of aric, run: pip install ".[warp]"')
    return name if name != "auto" else "native" if jax.default_backend() == "cpu" else "mjx"


def make_engine(
    name: str, assets: Sequence[Asset], physics: Physics, pusher: Pusher, slots: int, frames: int
) -> Engine:
    """Returns an engine for scenes of `slots` objects that records `frames` poses of each push."""
    # Each engine's libraries are slow to load, so only the chosen one is imported.
    if resolved(name) == "native":
        from aric_jax.sim.native import NativeEngine

        return NativeEngine(assets, physics, pusher, slots, frames)
    from aric_jax.sim.mjx_engine import MjxEngine

    return MjxEngine(assets, physics, pusher, slots, frames, warp=name == "warp")


def make_grasp_engine(name: str, hand: Hand, cast: Cast) -> GraspEngine:
    if resolved(name) == "native":
        from aric_jax.sim.grasp_native import NativeGrasping

        return NativeGrasping(hand, cast)
    from aric_jax.sim.grasp_mjx import MjxGrasping

    return MjxGrasping(hand, cast, warp=name == "warp")
