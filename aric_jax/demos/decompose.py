"""Has a VLM split a task's sentence into skills and objects (PRISM, section IV-A)."""

import re

import numpy as np

from aric_jax.formats.errors import InputError
from aric_jax.formats.schema import validate
from aric_jax.formats.skills import SkillTask
from aric_jax.formats.vlm import Vlm

_PROMPT = """A robot arm faces the objects in this image. It has five skills:
pick(object), place(object, target), insert(object, target), stack(object, target), press(object).
It must pick an object before it can place, insert or stack it. Write the skills that do the task, in order.
{names}
Task: Lift the cup.
Skills: pick(cup)

Task: Put the lemon on the plate.
Skills: pick(lemon), place(lemon, plate)

Task: Push the switch.
Skills: press(switch)

Task: {sentence}
Skills:"""
_CALL = re.compile(r"\b(pick|place|insert|stack|press)\s*\(\s*([\w -]+?)\s*(?:,\s*([\w -]+?)\s*)?\)", re.IGNORECASE)


def decompose(task: SkillTask, image: np.ndarray, vlm: Vlm) -> SkillTask:
    """Returns the task with its skills. Any roles that it has are the only objects that may be named."""
    names = f"Call the objects: {', '.join(task.roles)}.\n" if task.roles else ""
    text = vlm.ask([image], _PROMPT.format(names=names, sentence=task.sentence), 64).text
    spelled, steps = {name.lower(): name for name in task.roles}, []
    for skill, *objects in _CALL.findall(text.split("Task:")[0].replace('"', "").replace("'", "")):
        own, target = (spelled.get(name.lower(), name.lower()) or None for name in objects)
        steps.append({"skill": skill, "object": own, "target": target})
    try:
        if not steps:
            raise InputError("it names no skill")
        return validate(SkillTask, task.model_dump() | {"skills": steps}, "its plan")
    except InputError as error:
        raise InputError(
            f"the VLM {vlm.name} answered {text.strip()[:200]!r}, and {error}. Give `skills` in the config."
        ) from None
