"""Push the object to the far edge of the workspace, without pushing it over.

aric train --config=examples/to_the_edge.py --workdir=runs/edge
"""

import jax.numpy as jnp

from aric_jax.tasks.task import Scene, Step

EDGE = 0.16  # metres along y of the table frame; the workspace ends at 0.2

config = {"training.steps": 20_000}


def shortfall(scene: Scene):
    return jnp.maximum(EDGE - scene.position[0, 1], 0)


def termination(scene: Scene):
    """Returns success and failure."""
    return shortfall(scene) == 0, ~scene.in_workspace[0]


def reward(step: Step):
    """Returns a number, or named terms that are summed and each logged."""
    return {
        "success": 1.0 * step.verdict.success,
        "progress": 3 * (shortfall(step.before) - shortfall(step.after)),
        "fell_off": -1.0 * step.verdict.failure,
        "refused": -0.1 * step.refused,
    }
