"""Run by test_devices.py in a process of its own, since JAX fixes its number of devices when it starts."""

import json
import re
import sys
from unittest import mock

import jax
import numpy as np

from aric_jax.learn.config import load_config, make_env
from aric_jax.learn.devices import ONE, Devices
from aric_jax.learn.trainer import Trainer

CONFIG = load_config(
    overrides={"training.environments": 32, "training.updates_per_step": 1, "training.replay_size": 256}
)


def difference(first, second):
    pairs = zip(jax.tree.leaves(first), jax.tree.leaves(second), strict=True)
    return max(float(np.abs(np.float64(one) - np.float64(other)).max(initial=0)) for one, other in pairs)


def compared(physics):
    """One round: a reset, three steps and two updates."""
    env, results = make_env(objects=["brick"], physics=physics), []
    for devices in (ONE, Devices.all()):
        trainer = Trainer(CONFIG, env, devices)
        start = jax.device_get(fresh := trainer.fresh()).agent.weights
        learning, collecting, tally = trainer.round(fresh, trainer.start(0))
        results.append(jax.device_get((learning, collecting.runner.episodes.state.objects.pose, tally)))
    (one, poses, tally), (many, other_poses, other_tally) = results
    return {
        "shares": len({str(shard.index) for shard in learning.replay.entries.reward.addressable_shards}),
        "updates": [int(tally.updates), int(other_tally.updates)],
        "pushes": [int(tally.counts.pushes), int(other_tally.counts.pushes)],
        "poses": difference(poses, other_poses),
        "actions": difference(one.replay.entries.action, many.replay.entries.action),
        "gradients": difference(one.agent.optimiser.mu, many.agent.optimiser.mu),
        "gradient_size": difference(one.agent.optimiser.mu, jax.tree.map(np.zeros_like, start)),
    }


def lowered():
    """The program that an accelerator would get."""
    with mock.patch("jax.default_backend", return_value="gpu"):
        trainer = Trainer(CONFIG, make_env(objects=["brick"], physics="mjx"), Devices.all())
        traced = trainer.fused.trace(trainer.blank(), trainer.start(0))
    texts = {name: traced.lower(lowering_platforms=(name,)).as_text() for name in ("cuda", "tpu")}
    return {
        name: sorted({*re.findall(r"stablehlo\.(\w+)", text), *re.findall(r"custom_call @([\w.]+)", text)})
        for name, text in texts.items()
    }


if __name__ == "__main__":
    print(json.dumps(lowered() if sys.argv[1] == "lowered" else compared(sys.argv[1])))
