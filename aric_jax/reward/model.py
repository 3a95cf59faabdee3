"""The reward model (PRISM, section IV-D): DINO over the views, and a small head that also sees the action.

It answers the pre-task question of every skill, and whether the task is done. Drawing and encoding four views is too
slow for every step of RL, so it is distilled into a network of the simulator's state.
"""

import functools
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pydantic

from aric_jax.formats.schema import Count, Section
from aric_jax.reward import dino, views
from aric_jax.reward.labeller import Labeller, Query, is_done
from aric_jax.sim import robot_shapes, rotations, scenery
from aric_jax.sim.hand import Snapshot
from aric_jax.sim.mapping import each_scene, in_batches, on_all_cores
from aric_jax.sim.scenery import Scenery
from aric_jax.tasks.skill_env import Command, SkillEnv

_BATCH, _LEARNING_BATCH = 32, 128
_KEPT = 24  # principal components of each patch's features


class RewardConfig(Section):
    encoder: str = dino.NAME
    layers: Count = 3
    """How many of the encoder's are used. The early ones say where things are, which is what the questions ask."""
    side: Count = 84
    labels: Annotated[int, pydantic.Field(ge=64, le=100_000)] = 2048
    """States that are labelled before any learning."""
    more_labels: Annotated[int, pydantic.Field(ge=0, le=10_000)] = 128
    """In each round of RL, where the policy may be exploiting the model."""


class Moment(NamedTuple):
    now: Snapshot
    last: Command
    """The action that led to it."""


def truth(env: SkillEnv, moment: Moment) -> jax.Array:
    """Describes a moment by the simulator's state: for the critics, and for the distilled reward."""
    now, last = moment
    ups = (rotations.matrix(now.poses[:, 3:]) * env.cast.ups[:, None]).sum(axis=-1)
    parts = [now.hand[:3] / 0.1, 2 * now.hand[3:], (last.target - now.hand)[:3] / 0.01, 3 * ups[:, :2].ravel()]
    parts += [jnp.stack([robot_shapes.width_of(now.angle) / 0.04, 2.0 * last.closed - 1]), now.poses[:, 2] / 0.04]
    across = jnp.array([jnp.cos(now.hand[3]), jnp.sin(now.hand[3]), 0])
    for own, target in dict.fromkeys(map(env.cast.actors, env.task.skills)):
        offset = now.poses[own, :3] - (now.hand[:3] if target < 0 else now.poses[target, :3])
        offset = offset.at[:2].set(rotations.turn(offset[:2], -now.hand[3]))
        aside = jnp.linalg.norm(offset[:2])[None]
        parts += [offset / 0.05, jnp.tanh(offset[:2] / 0.015), jnp.tanh(aside / 0.02), jnp.tanh(aside / 0.06)]
        parts.append(jnp.abs(rotations.compose(across, rotations.matrix(now.poses[own, 3:]))))
    if cap := env.cast.cap:
        parts += [(now.poses[-1, 2:3] - now.poses[cap.housing, 2:3]) / 0.004, (now.hand[:3] - now.poses[-1, :3]) / 0.03]
    return jnp.concatenate(parts)


def labels(labeller: Labeller, env: SkillEnv, moments: Snapshot) -> np.ndarray:
    """Returns (moments, skills + 1): each skill's pre-task answer, and whether the task is done."""
    ready = [labeller.label(Query(step, "pre"), moments) for step in range(len(env.task.skills))]
    return np.column_stack([*ready, is_done(labeller, env.task, moments)])


class _Head(nn.Module):
    outputs: int

    @nn.compact
    def __call__(self, inputs: tuple[jax.Array, jax.Array], learning: bool = False) -> jax.Array:
        features, action = inputs
        seen = nn.Dropout(0.25, deterministic=not learning)(nn.gelu(nn.Dense(8)(nn.gelu(nn.Dense(32)(features)))))
        x = jnp.concatenate([nn.Dense(48)(seen.reshape(len(seen), -1)), 3 * nn.Dense(16)(action)], axis=1)
        return nn.Dense(self.outputs)(nn.gelu(nn.Dense(64)(nn.gelu(x))))


class _Student(nn.Module):
    outputs: int

    @nn.compact
    def __call__(self, x: jax.Array, learning: bool = False) -> jax.Array:
        for _ in range(2):
            x = nn.gelu(nn.Dense(96)(x))
        return nn.Dense(self.outputs)(x)


@functools.partial(jax.jit, static_argnums=(0, 1))
def _fit(
    network: nn.Module, steps: int, params: Any, inputs: Any, targets: jax.Array, count: int, key: jax.Array
) -> Any:
    """Minimises binary cross-entropy on the first `count` rows."""
    optimiser = optax.adamw(optax.warmup_cosine_decay_schedule(0, 4e-3, steps // 20 + 1, steps + 2), weight_decay=0.03)

    def update(carry: tuple[Any, Any], key: jax.Array) -> tuple[tuple[Any, Any], None]:
        rows = jax.random.randint(key, (_LEARNING_BATCH,), 0, count)

        def loss(params: Any) -> jax.Array:
            logits = network.apply(params, jax.tree.map(lambda leaf: leaf[rows], inputs), True, rngs={"dropout": key})
            return optax.sigmoid_binary_cross_entropy(logits, targets[rows]).mean()

        change, state = optimiser.update(jax.grad(loss)(carry[0]), carry[1], carry[0])
        return (optax.apply_updates(carry[0], change), state), None

    return jax.lax.scan(update, (params, optimiser.init(params)), jax.random.split(key, steps))[0][0]


class Knowledge(NamedTuple):
    """The labelled states, and all that has been learned from them."""

    features: np.ndarray  # (capacity, patches of all views, components)
    actions: np.ndarray
    truths: np.ndarray
    labels: np.ndarray
    labelled: np.ndarray
    basis: np.ndarray  # (1 + encoder's width, components): an offset, and then a projection
    head: Any
    student: Any


class RewardModel:
    def __init__(self, config: RewardConfig, env: SkillEnv, encoder: dino.Pretrained | None = None):
        self._config, self._env, outputs = config, env, len(env.task.skills) + 1
        self._head, self._student = _Head(outputs), _Student(outputs)
        self._dino = encoder or dino.load(config.encoder, config.side, config.layers)
        self._framings = [
            views.framing(env.task, env.hand, env.cast, env.task.skills[index]) for index in env.task.goals
        ]
        self._encode, self._describe = jax.jit(self._encode_batch), jax.jit(jax.vmap(self._description))
        self._ask_head, self.distilled = jax.jit(self._head.apply), jax.jit(self._student.apply)

    @functools.cached_property
    def _scenery(self) -> Scenery:
        return Scenery.of(
            self._env.hand, self._env.cast, 0.95 * self._framings[0].span / self._config.side, scenery.HAND
        )

    def _description(self, moment: Moment) -> tuple[jax.Array, jax.Array]:
        return jnp.append(moment.last.target[2:] / np.array([0.05, 1, 1, 1]), 2.0 * moment.last.closed - 1), truth(
            self._env, moment
        )

    def _encode_batch(self, drawn: Scenery, params: Any, moments: Snapshot) -> jax.Array:
        side = self._config.side

        def pictures(now: Snapshot) -> jax.Array:
            cameras = [
                jax.vmap(each.camera, (0, None, None))(each.turns(views.USUAL), now, side) for each in self._framings
            ]
            every = jax.tree.map(lambda *leaves: jnp.concatenate(leaves), *cameras)
            return jax.lax.map(lambda camera: drawn.picture(now, camera, (side, side)), every)

        tokens = jnp.asarray(self._dino.network.apply(params, each_scene(pictures, moments).reshape(-1, side, side, 3)))
        return tokens[:, 1:].reshape(len(moments.angle), -1, tokens.shape[-1])

    def _tokens(self, moments: Snapshot) -> np.ndarray:
        return np.asarray(on_all_cores(self._encode, (self._scenery, self._dino.params), moments))

    def _inputs(self, basis: np.ndarray, moments: Moment) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        def one_batch(some: Moment) -> tuple[Any, ...]:
            return self._tokens(some.now) @ basis[1:] - basis[0], *self._describe(some)

        return in_batches(one_batch, moments, _BATCH if jax.default_backend() == "cpu" else 8 * _BATCH)

    def blank(self, example: Moment, capacity: int) -> Knowledge:
        patches = len(self._framings) * len(views.USUAL) * (self._config.side // self._dino.network.patch) ** 2
        action, state = (
            np.zeros((capacity, *each.shape), np.float32) for each in jax.eval_shape(self._description, example)
        )
        features, key = np.zeros((capacity, patches, _KEPT), np.float32), jax.random.key(0)
        head = jax.jit(self._head.init)(key, (features[:1], action[:1]))
        student = jax.jit(self._student.init)(key, state[:1])
        marks = np.zeros((capacity, self._head.outputs), np.float32)
        basis = np.zeros((1 + self._dino.network.width, _KEPT), np.float32)
        return Knowledge(features, action, state, marks, np.zeros((), int), basis, head, student)

    def taught(self, known: Knowledge, moments: Moment, ask: Callable[[Snapshot], np.ndarray], seed: int) -> Knowledge:
        """Has more moments labelled, learns from all that are, and distils the result."""
        if not known.basis.any():
            sample = np.random.default_rng(0).integers(len(moments.now.angle), size=_BATCH)
            tokens = self._tokens(jax.tree.map(lambda leaf: leaf[sample], moments.now))
            # What a patch always shows, such as its own place, says nothing.
            spreads, axes = np.linalg.eigh(np.cov((tokens - tokens.mean(axis=0)).reshape(-1, tokens.shape[-1]).T))
            projection = axes[:, -_KEPT:] / (spreads[-_KEPT:] * spreads[-_KEPT:].mean()) ** 0.25
            known.basis[:] = np.vstack([tokens.mean(axis=(0, 1)) @ projection, projection])
        first, new = int(known.labelled), (*self._inputs(known.basis, moments), ask(moments.now))
        for store, values in zip(known[:4], new, strict=True):
            store[first : first + len(values)] = values
        count, key = first + len(new[0]), jax.random.key(seed)
        head = _fit(self._head, 500, known.head, (known.features, known.actions), known.labels, count, key)
        beliefs = jax.nn.sigmoid(self._ask_head(head, (known.features, known.actions)))
        student = _fit(self._student, 3000, known.student, known.truths, beliefs, count, key)
        return known._replace(labelled=np.array(count), head=head, student=student)

    def logits(self, known: Knowledge, moments: Moment) -> tuple[np.ndarray, np.ndarray]:
        """Returns what the model says of moments, and what its distilled form does."""
        features, actions, truths = self._inputs(known.basis, moments)
        return np.asarray(self._ask_head(known.head, (features, actions))), np.asarray(
            self.distilled(known.student, truths)
        )
