"""What matters in each kind of task, described from a push's point of view.

The candidate head and the critics are the same for every task. A task's clues tell the head which part of the image to
push and add to what it knows of each candidate; separately, they describe the true state to the critics.
"""

from aric_jax.learn.clues.crowd import CrowdClues
from aric_jax.learn.clues.goal import FreeClues, GoalClues
from aric_jax.learn.clues.square import SquareClues
from aric_jax.tasks.custom import CustomTask
from aric_jax.tasks.pushing import Pushing
from aric_jax.tasks.repose import Repose
from aric_jax.tasks.scrubbing import Scrubbing
from aric_jax.tasks.task import Task


def make_clues(task: Task, pushing: Pushing) -> GoalClues:
    if isinstance(task, Scrubbing):
        return SquareClues(pushing, task.side / 2)
    if isinstance(task, Repose):
        return CrowdClues(pushing, task.distance, task.rotation)
    return FreeClues(pushing) if isinstance(task, CustomTask) else GoalClues(pushing)
