"""The key moments of a demonstration (PRISM, section IV-A), found from what the robot did."""

from typing import NamedTuple

import numpy as np

from aric_jax.formats.errors import InputError
from aric_jax.formats.skills import RATE, SkillTask
from aric_jax.sim import robot_shapes

_HOLDING, _STILL = 0.003, 0.001


class Track(NamedTuple):
    """What the robot did in one demonstration. A command follows the state in its row."""

    hands: np.ndarray  # (steps, 6)
    widths: np.ndarray  # (steps,)
    targets: np.ndarray  # (steps, 6)
    closed: np.ndarray  # (steps,)


class Key(NamedTuple):
    """One skill's decisive action."""

    start: int  # the step at which the fingers are told to close or to open, or at which a press is deepest
    end: int  # at which they have closed on the object; otherwise the same


def find_keys(task: SkillTask, track: Track) -> list[Key]:
    """Closings that caught nothing are passed over. If there are too many grasps, the longest count."""
    edges = np.flatnonzero(np.diff(np.r_[0, track.closed, 0])).reshape(-1, 2)
    grasps = []
    for start, stop in edges:
        widths = track.widths[start:stop]
        if len(widths) > 2 and widths.min() > _HOLDING and (still := widths < widths[-1] + _STILL).sum() > 2:
            # A recording that fell behind its rate shows the fingers closing in fewer steps than a replay does.
            steps = max(still.argmax(), int((widths[0] - widths[-1]) / robot_shapes.GRIP_SPEED * RATE)) + 2
            grasps.append((int(start), int(min(start + steps, stop - 1)), int(stop)))
    picks = sum(step.skill == "pick" for step in task.skills)
    if len(grasps) < picks:
        raise InputError(f"the fingers close on something {len(grasps)} times, and the task has {picks} picks")
    chosen, keys, stop = iter(sorted(sorted(grasps, key=lambda each: each[0] - each[2])[:picks])), [], 0
    for step in task.skills:
        if step.skill == "pick":
            start, end, stop = next(chosen)
            keys.append(Key(start, end))
        elif step.releases:
            if stop == len(track.closed):
                raise InputError(f"the fingers never let go of '{step.object}'")
            keys.append(Key(stop, stop))
        else:
            deepest = stop + int(track.hands[stop:, 2].argmin())
            keys.append(Key(deepest, deepest))
    return keys


def places(task: SkillTask, track: Track) -> np.ndarray:
    """Returns (roles, 2): where the hand was when each role first mattered."""
    found: dict[str, np.ndarray] = {}
    for step, key in zip(task.skills, find_keys(task, track), strict=True):
        found.setdefault(step.target or step.object, track.hands[key.end, :2])
    return np.array([found[name] for name in task.cast])
