"""A task that is made of skills (PRISM, section IV-B), and the questions by which each skill is judged."""

import functools
from typing import Annotated, Literal, Self

import pydantic

from aric_jax.formats.cell import CONFIGS
from aric_jax.formats.errors import suggestion
from aric_jax.formats.schema import ANY_CASE, Count, NonNegative, Section, Vector2, metres, read_values, validate

RATE = 10
"""Steps a second, in demonstrations, in simulation and on the robot."""

Skill = Annotated[Literal["pick", "place", "insert", "stack", "press"], ANY_CASE]
Actor = Annotated[Literal["object", "target", "fingers", "table"], ANY_CASE]
RoleName = Annotated[str, pydantic.Field(pattern=r"^\w[\w -]{0,39}$")]
Share = Annotated[float, pydantic.Field(gt=0, le=1)]

_DISTANCES = {"pick": 0.1, "insert": 0.03, "press": 0.005}
_MOST_ROLES = 6


class Relation(Section):
    """One thing that a view must show. `aric_jax.reward.relations` defines each."""

    relation: Annotated[
        Literal["between_fingers", "centred", "above", "down_on", "sunk_into", "hidden_by", "upright", "released"],
        ANY_CASE,
    ]
    a: Actor = "object"
    b: Actor = "target"
    by: NonNegative | None = None
    """A length or a share. By default the step's `within` for `centred`, and otherwise its `distance`."""


class Question(Section):
    ask: str
    """What a VLM is asked of each view. {object} and {target} stand for the roles' names."""
    direct: str | None = None
    """The same without any word of projections, as in the paper's ablation."""
    holds: Annotated[tuple[Relation, ...], pydantic.Field(min_length=1)]
    """What the geometric labeller checks instead."""


class Template(Section):
    pre: Question
    """May the skill's decisive action be taken now?"""
    post: Question
    """Is the skill done?"""


class _Templates(Section):
    templates: dict[str, Template]


@functools.cache
def built_in_templates() -> dict[str, Template]:
    path = CONFIGS / "skills" / "templates.yaml"
    return validate(_Templates, read_values(path), path).templates


class Spring(Section):
    """Makes the top of a rigid mesh a button's cap."""

    cap_height: Annotated[float, metres(0.002, 0.1)] = 0.018
    travel: Annotated[float, metres(0.001, 0.1)] = 0.014
    force: Annotated[float, pydantic.Field(gt=0, le=30)] = 5.0
    """At the end of its travel."""


class Role(Section):
    object: str | None = None
    """A built-in name or an asset folder. A virtual cell lays it out, and `aric scene` adds it to its library."""
    retrieve: bool = True
    """If false, `aric scene` takes `object` without looking for a better match."""
    centre: Vector2 | None = None
    """Of where it may stand, from the workspace's centre. By default, where it stood in the demonstrations."""
    spread: tuple[NonNegative, NonNegative] = (0.1, 0.1)
    turn: NonNegative = 0.7854
    """How far it may be turned from having its narrowest side between the fingers."""
    rest: Annotated[Literal["upright", "tallest", "lowest"], ANY_CASE] = "upright"
    """How a virtual cell lays it down: with its mesh's z axis up, or as tall or as low as it stands."""
    spring: Spring = Spring()
    """Used only if it is pressed."""


class Step(Section):
    skill: Skill
    object: RoleName
    target: RoleName | None = None
    distance: Annotated[float, metres(0.001, 0.4)] | None = None
    """How high to lift (0.1), how deep to insert (0.03), or how far to press (0.005)."""
    within: Share = 0.6
    """How near the object's centre must be to the target's, in half-widths of the target."""
    upright: bool | None = None
    """Whether it must still stand as it stood. By default, only for `stack`."""
    template: str | None = None
    """By default, the skill's own."""

    @pydantic.model_validator(mode="after")
    def _complete(self) -> Self:
        if (self.target is not None) != self.releases:
            raise ValueError(f"`{self.skill}` {'needs a' if self.releases else 'takes no'} `target`")
        if self.target == self.object:
            raise ValueError("`object` and `target` must differ")
        return self

    @property
    def releases(self) -> bool:
        return self.skill in ("place", "insert", "stack")

    @property
    def length(self) -> float:
        return self.distance or _DISTANCES.get(self.skill, 0.0)

    @property
    def stays_upright(self) -> bool:
        return self.skill == "stack" if self.upright is None else self.upright


class Control(Section):
    steps: Annotated[int, pydantic.Field(ge=10, le=3000)] = 150
    shift: Annotated[float, metres(0.002, 0.04)] = 0.012
    """The most that one action moves the hand along each axis."""
    turn: Annotated[float, pydantic.Field(gt=0, le=0.3)] = 0.06
    """And about each."""
    grip_force: Annotated[float, pydantic.Field(ge=10, le=125)] = 20.0
    start_height: Annotated[float, metres(0.05, 0.7)] = 0.25
    start_spread: Annotated[float, metres(0, 0.2)] = 0.05
    """Of the fingertips, along each axis, from above the workspace's centre."""


class VlmSettings(Section):
    model: str
    """Its name at `url`. Without one, a `transformers` model's name on Hugging Face, or its folder."""
    url: Annotated[str, pydantic.Field(pattern=r"^https?://[^@?#\s]+$")] | None = None
    """Of an OpenAI-compatible API, up to `/chat/completions`. Its key is read from `ARIC_VLM_KEY`."""
    timeout: Annotated[float, pydantic.Field(gt=0)] = 120.0
    retries: Annotated[int, pydantic.Field(ge=0, le=10)] = 3


class SkillTask(Section):
    name: Annotated[str, pydantic.Field(min_length=1, max_length=200)] = "task"
    sentence: Annotated[str, pydantic.Field(max_length=2000)] = ""
    roles: Annotated[dict[RoleName, Role], pydantic.Field(max_length=_MOST_ROLES)] = pydantic.Field(
        default_factory=dict
    )
    skills: Annotated[tuple[Step, ...], pydantic.Field(max_length=2 * _MOST_ROLES)] = ()
    """If there are none, a VLM takes them from the sentence."""
    templates: dict[str, Template] = pydantic.Field(default_factory=dict)
    control: Control = Control()
    hold_steps: Count = 5
    """For how long the true success test must hold."""

    @pydantic.model_validator(mode="after")
    def _consistent(self) -> Self:
        if not self.skills and not self.sentence:
            raise ValueError("give `skills`, or a `sentence` for a VLM to split into skills")
        held, known = None, built_in_templates() | self.templates
        for number, step in enumerate(self.skills, start=1):
            if step.template is not None and step.template not in known:
                raise ValueError(f"there is no template '{step.template}'. {suggestion(step.template, known)}")
            for name in filter(None, (step.object, step.target)):
                if self.roles and name not in self.roles:
                    raise ValueError(f"skill {number} names no role: '{name}'. {suggestion(name, self.roles)}")
            if held != (step.object if step.releases else None):
                state = f"holds '{held}'" if held else "is empty; `pick` must come first"
                raise ValueError(f"skill {number} cannot {step.skill} '{step.object}' while the hand {state}")
            if step.skill == "press" and number < len(self.skills):
                raise ValueError("`press` must be the last skill")
            held = step.object if step.skill == "pick" else None
        if self.skills and (idle := self.roles.keys() - set(self.cast)):
            raise ValueError(f"no skill uses the role '{min(idle)}'")
        if len(self.cast) > _MOST_ROLES:
            raise ValueError(f"a task may have {_MOST_ROLES} objects")
        return self

    @property
    def cast(self) -> list[str]:
        """The roles' names, in the order in which the skills name them."""
        return list(dict.fromkeys(name for step in self.skills for name in (step.object, step.target) if name))

    def role(self, name: str) -> Role:
        return self.roles.get(name, Role())

    def template(self, step: Step) -> Template:
        return (built_in_templates() | self.templates)[step.template or step.skill]

    @property
    def goals(self) -> list[int]:
        """The steps whose outcome must hold at the end: the last that concerns each object."""
        return sorted({step.object: index for index, step in enumerate(self.skills)}.values())
