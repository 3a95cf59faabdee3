"""Push one object into a circular goal with a held stick (ARIC, section V-C)."""

from typing import Annotated, Literal

from aric_jax.formats.schema import with_defaults
from aric_jax.sim.pusher import Grip
from aric_jax.tasks.push_to_goal import GoalTask


class PushWithStick(GoalTask):
    name: Literal["push_with_stick"] = "push_with_stick"
    tool: Annotated[Grip, with_defaults(object="stick")] = Grip(object="stick")
    """The paper's stick is 20 cm long. It is held in the middle, across the push."""

    def grip(self) -> Grip:
        return self.tool
