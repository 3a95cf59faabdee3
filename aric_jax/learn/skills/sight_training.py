"""Trains the eyes and the feasibility predictor, on freshly drawn images of the simulation and on recorded frames."""

import math
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from aric_jax.learn.devices import ROWS, WHOLE, Devices
from aric_jax.learn.skills.setting import Setting
from aric_jax.reward import feasibility
from aric_jax.sim import robot_shapes
from aric_jax.sim.hand import Snapshot
from aric_jax.sim.looks import Painter, draw_appearance
from aric_jax.sim.mapping import each_scene
from aric_jax.sim.randomise import Dice
from aric_jax.sim.windows import Images, project

UPDATES_PER_ROUND = 250

_CHUNK = 10
_LAG = 0.006  # between the hand in an image and the one that is reported
_RECORDED_SLACK = 0.008  # a replay's poses share the camera's calibration error
_FALSE_END = 3.0  # how much worse it is to end an episode early than late


class Sight(NamedTuple):
    images: Images
    hand: jax.Array
    width: jax.Array
    pixels: jax.Array  # where the eyes' points appear
    yaws: jax.Array
    slack: jax.Array
    feasible: jax.Array


class SightTrainer:
    def __init__(self, setting: Setting, devices: Devices):
        self._setting, self._devices, training = setting, devices, setting.config.training
        rate = optax.warmup_cosine_decay_schedule(
            0, 6e-3, training.eye_updates // 25 + 1, training.eye_updates + 2, 5e-5
        )
        self.optimiser = optax.chain(optax.clip_by_global_norm(3), optax.adamw(rate, b2=0.99, weight_decay=0.02))
        self._draw = devices.compile(self._drawn, (WHOLE, ROWS, ROWS, WHOLE), ROWS)
        self._learn = devices.compile(self._learned, (WHOLE, WHOLE, ROWS, ROWS), WHOLE)
        self.recorded = jax.jit(jax.vmap(self._recorded))

    def _sight(
        self, images: Images, now: Snapshot, felt: jax.Array, camera: Any, slack: float, feasible: jax.Array
    ) -> Sight:
        pixels, yaws = project(camera, self._setting.eyes.points(now)), self._setting.layout.yaws(now.poses)
        return Sight(images, felt, robot_shapes.width_of(now.angle), pixels, yaws, jnp.float32(slack), feasible)

    def _recorded(self, images: Images, now: Snapshot, feasible: jax.Array) -> Sight:
        return self._sight(images, now, now.hand, self._setting.view.camera, _RECORDED_SLACK, feasible)

    def _drawn(self, painter: Painter, moments: Snapshot, feasible: jax.Array, key: jax.Array) -> Sight:
        setting, keys = self._setting, self._devices.own(jax.random.split(key, len(feasible) * self._devices.count))

        def style(key: jax.Array) -> tuple[Any, jax.Array]:
            dice = Dice(key, 128)
            lag = dice.uniform(-_LAG, _LAG, (6,)) * dice.uniform(0, 1)
            return draw_appearance(dice, setting.config.randomisation, len(setting.cast.bodies)), lag

        def draw(now: Snapshot, feasible: jax.Array, drawn: Any, key: jax.Array) -> Sight:
            (look, lag), nominal = drawn, setting.view.camera
            return self._sight(
                painter(now, now.hand + lag, look, key), now, now.hand + lag, look.look.camera(nominal), 0, feasible
            )

        return each_scene(draw, moments, feasible, jax.vmap(style)(keys), keys)

    def _loss(self, weights: Any, sights: Sight) -> tuple[jax.Array, dict[str, jax.Array]]:
        setting, total, metrics = self._setting, jnp.zeros(()), {}
        if setting.config.training.image:

            def one(sight: Sight) -> tuple[jax.Array, jax.Array]:
                return setting.eyes.loss(
                    setting.eyes.votes(weights["eyes"], sight.images, sight.hand), sight.pixels, sight.yaws, sight.slack
                )

            losses, errors = jax.vmap(one)(sights)
            total, metrics = losses.mean(), {"eyes/error_mm": 1000 * jnp.exp(jnp.nanmean(jnp.log(errors)))}
        if setting.config.training.feasibility:
            inputs = jax.vmap(lambda each: feasibility.inputs(setting.view, each.images, each.hand, each.width))(sights)
            logits = jnp.asarray(feasibility.Predictor().apply(weights["predictor"], *inputs))
            care = 1 + (_FALSE_END - 1) * (1 - sights.feasible) * np.eye(3)[feasibility.FINISH]
            total += (care * optax.sigmoid_binary_cross_entropy(logits, sights.feasible)).mean()
            metrics["predictor/accuracy"] = ((logits > 0) == (sights.feasible > 0.5)).mean()
        return total, metrics

    def _learned(self, weights: Any, state: Any, drawn: Sight, recorded: Sight | None) -> tuple[Any, Any, Any]:
        def update(carry: tuple[Any, Any], sights: Sight) -> tuple[tuple[Any, Any], Any]:
            gradient, metrics = self._devices.mean(jax.grad(self._loss, has_aux=True)(carry[0], sights))
            change, state = self.optimiser.update(gradient, carry[1], carry[0])
            return (optax.apply_updates(carry[0], change), state), metrics

        parts = jax.tree.map(
            lambda leaf: leaf.reshape(_CHUNK, -1, *leaf.shape[1:]), [drawn, *([recorded] if recorded else [])]
        )
        (weights, state), metrics = jax.lax.scan(
            update, (weights, state), jax.tree.map(lambda *leaves: jnp.hstack(leaves), *parts)
        )
        return weights, state, jax.tree.map(jnp.mean, metrics)

    def round(
        self,
        weights: Any,
        state: Any,
        painter: Painter,
        pool: Snapshot,
        feasible: np.ndarray,
        recorded: Sight | None,
        random: np.random.Generator,
    ) -> tuple[Any, Any, dict[str, float]]:
        """One core draws the next batches while another learns. Moments near a change of `feasible` come more often."""
        training, count, painter = self._setting.config.training, self._devices.count, self._devices.put(painter, WHOLE)
        each = training.eye_batch_size // count
        shown = count * min(math.ceil(training.recorded_share * each), each - 1) if recorded else 0
        change = np.abs(np.diff(feasible > 0.5, axis=0, append=feasible[-1:] > 0.5)).any(axis=1)
        odds = np.cumsum(1 + np.convolve(change, np.ones(9), "same").clip(0, 1))

        def batch() -> tuple[Sight, Sight | None]:
            rows = np.searchsorted(odds, random.uniform(0, odds[-1], _CHUNK * (training.eye_batch_size - shown)))
            key = random.integers(2**32, size=2, dtype=np.uint32)
            drawn = self._draw(painter, jax.tree.map(lambda leaf: leaf[rows], pool), feasible[rows], key)
            frames = random.integers(len(recorded.hand), size=_CHUNK * shown) if recorded and shown else None
            return jax.block_until_ready(drawn), None if frames is None else jax.tree.map(
                lambda leaf: leaf[frames], recorded
            )

        chunks, tallies = -(-min(UPDATES_PER_ROUND, training.eye_updates) // _CHUNK), []
        with ThreadPoolExecutor(1) as drawer:
            coming = drawer.submit(batch)
            for left in reversed(range(chunks)):
                sights = coming.result()
                coming = drawer.submit(batch) if left else coming
                weights, state, metrics = self._learn(weights, state, *sights)
                tallies.append(jax.device_get(metrics))
        return *jax.device_get((weights, state)), jax.tree.map(lambda *each: float(np.mean(each)), *tallies)
