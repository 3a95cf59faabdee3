"""A deployment's `report.html`, which sets what the policy saw beside what it would have seen in training."""

from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from aric_jax.formats.pages import write_page
from aric_jax.learn.bundle import Bundle
from aric_jax.learn.film import inset
from aric_jax.tasks.env import PushEnv
from aric_robot.deployment.log import Log


def _add_training_images(log: Log, bundle: Bundle, plans: list[dict[str, Any]]) -> None:
    """An object whose pose is known is drawn there. Otherwise the picture is of any start in training."""
    env = PushEnv(bundle.config, bundle.setup, "native")

    @jax.jit
    def render(number: jax.Array, asset: jax.Array, pose: jax.Array) -> jax.Array:
        state = env.reset(jax.random.key(number))
        alone = state.objects._replace(
            asset=jnp.full(env.task.slots, -1).at[0].set(asset), pose=state.objects.pose.at[0].set(pose)
        )
        objects = jax.tree.map(lambda known, drawn: jnp.where(asset >= 0, known, drawn), alone, state.objects)
        look = state.look._replace(camera_shift=jnp.zeros(3), camera_turn=jnp.eye(3))
        return env.observe(state._replace(objects=objects, look=look)).image

    for number, plan in enumerate(plans):
        asset, pose = (-1, np.eye(7)[3]) if plan["pose"] is None else (plan["object"], np.array(plan["pose"]))
        name = plan["observation"].replace("observation", "training")
        plan["training"] = log.picture(name, inset(np.asarray(render(number, asset, pose))))


def write_report(log: Log, bundle: Bundle, summary: dict[str, Any]) -> Path:
    episodes: list[dict[str, Any]] = []
    for event in map(dict, log.events):
        if event["event"] == "episode" or (event["event"] == "plan" and not episodes):
            episodes.append({"plans": []})
        if event["event"] == "plan":
            episodes[-1]["plans"].append(event)
        elif event["event"] == "push":
            episodes[-1]["plans"][-1] |= event
        elif episodes and event["event"] in ("episode", "last look", "result"):
            episodes[-1] |= event
    if plans := [plan for episode in episodes for plan in episode["plans"]]:
        _add_training_images(log, bundle, plans)
    faults = [event["message"] for event in log.events if event["event"] == "fault"]
    values = {"task": bundle.config.task.name, "episodes": episodes, "faults": faults, "summary": summary}
    return write_page(Path(__file__).with_suffix(".html"), log.folder / "report.html", **values)
