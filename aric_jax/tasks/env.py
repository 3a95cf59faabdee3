"""The pushing environment: pure functions of one scene, on either side of one batched call to the engine."""

from collections.abc import Sequence
from typing import Annotated, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pydantic

from aric_jax.formats.asset import Asset
from aric_jax.formats.cell import Cell
from aric_jax.formats.errors import InputError
from aric_jax.formats.schema import NonNegative, Section
from aric_jax.sim import randomise, render, rotations
from aric_jax.sim.catalogue import body_visual, make_catalogue, standing_heights
from aric_jax.sim.engine import Objects, Outcome, Physics, Stroke
from aric_jax.sim.engines import make_engine
from aric_jax.sim.mapping import stored
from aric_jax.sim.surfels import make_surfels, stack_surfels
from aric_jax.sim.top_view import TopView
from aric_jax.tasks.push_to_goal import PushToGoal
from aric_jax.tasks.pushing import LastPush, Observation, Pushing, PushSettings, no_push
from aric_jax.tasks.task import Scene, Step, Task, Verdict

MAX_OBJECTS = 256

_DRAWS = 128
_POINT_GAP = 0.003  # how far the surface may reach beyond its nearest sample point


class ViewSettings(Section):
    size: Annotated[int, pydantic.Field(ge=16, le=256, multiple_of=16)] = 64
    margin: NonNegative = 0.06
    """How far the top view reaches beyond the workspace."""


class EnvConfig(Section):
    task: PushToGoal = PushToGoal()
    push: PushSettings = PushSettings()
    view: ViewSettings = ViewSettings()
    physics: Physics = Physics()
    randomisation: randomise.Randomisation = randomise.Randomisation()

    def pushing(self, cell: Cell) -> Pushing:
        return Pushing(self.push, TopView(cell, self.view.size, self.view.margin))


class State(NamedTuple):
    objects: Objects
    goal: jax.Array
    look: randomise.Look
    last: LastPush


class Plan(NamedTuple):
    push: jax.Array
    refused: jax.Array
    stroke: Stroke


class Result(NamedTuple):
    reward: jax.Array
    terms: dict[str, jax.Array]
    success: jax.Array
    refused: jax.Array
    terminated: jax.Array  # the task is over, so nothing follows
    timed_out: jax.Array  # the pushes ran out, which says nothing about the state's value
    diverged: jax.Array  # the simulation blew up; the state is that before the push

    @property
    def done(self) -> jax.Array:
        return self.terminated | self.timed_out | self.diverged


class PushEnv:
    """A task on a set of objects in a cell."""

    def __init__(self, config: EnvConfig, cell: Cell, assets: Sequence[Asset], physics: str = "auto"):
        self.config, self.assets = config, list(assets)
        self.task: Task = config.task
        self.pushing = config.pushing(cell)
        self.workspace = np.array(cell.workspace.size, np.float32)
        self.task.check(self.workspace)
        _check_objects(assets, cell, self.pushing)
        self.catalogue = make_catalogue(assets)
        self.camera, self._frame_shape = self.pushing.view.camera()
        self._surfels = stack_surfels([make_surfels(body_visual(asset), self._spacing(asset)) for asset in assets])
        self.legs = config.physics.legs(config.push.length)
        self.engine = make_engine(physics, assets, config.physics, self.pushing.rod, self.task.slots, self.legs)

    def _spacing(self, asset: Asset) -> float:
        nearest = self.camera.position[2] - standing_heights(asset).max()
        return float(render.SPACING_IN_PIXELS * nearest / self.camera.focal[0])

    def reset(self, key: jax.Array) -> State:
        dice, slots = randomise.Dice(key, _DRAWS * self.task.slots), self.task.slots
        asset, position, goal = self.task.layout(dice, len(self.assets), self.workspace)
        rest = dice.below(jnp.asarray(self.catalogue.rest_count)[asset], (slots,))
        yaw = dice.uniform(-np.pi, np.pi, (slots,))
        pose = rotations.move(jnp.asarray(self.catalogue.rests)[asset, rest], position, yaw)
        materials = randomise.draw_materials(dice, self.config.randomisation, self.assets, asset)
        look = randomise.draw_look(dice, self.config.randomisation, slots)
        return State(Objects(asset, pose, *materials), goal, look, no_push())

    def observe(self, state: State) -> Observation:
        """Renders through the camera where it truly is, and makes the top view by its calibration."""
        bodies = render.Bodies(state.objects.asset, state.objects.pose, state.look.tint)
        frame = render.render(
            self._surfels, bodies, state.look.camera(self.camera), state.look.light, self._frame_shape
        )
        return Observation(self.pushing.view(frame, self.camera), state.goal, state.last)

    def surface_points(self, objects: Objects, count: int | None = None) -> list[jax.Array]:
        """Returns x, y and z, each (slots, count), of points spread over the objects where they lie."""
        points = [jnp.asarray(self.catalogue.points[:, i, :count])[objects.asset] for i in range(3)]
        return stored(rotations.place(objects.pose, stored(points)))

    def plan(self, state: State, observation: Observation, push: jax.Array) -> Plan:
        """Turns a push into a stroke for the engine. A refused push, or one that touches nothing, has no legs."""
        rod, length = self.pushing.rod, self.config.push.length
        refused = self.pushing.refuses(observation.image, push)
        push = jnp.nan_to_num(push, posinf=0, neginf=0)
        pose = rotations.move(state.objects.pose, -rotations.turn(push[:2], -push[2]), -push[2])
        objects = state.objects._replace(pose=pose)
        x, y, z = self.surface_points(objects)
        reachable, reach = z > rod.bottom, rod.radius + _POINT_GAP
        # The image misplaces an object when the calibration is off. The fingertips then meet it on the way down.
        refused |= jnp.any(reachable & (self.pushing.distance_to_fingertips(jnp.zeros(3), x, y) < rod.radius))
        in_lane = (z > rod.bottom - _POINT_GAP) & (jnp.abs(y) < reach) & (x > -reach)
        free = jnp.clip(jnp.min(jnp.where(in_lane, x, jnp.inf)) - reach, 0, length)
        legs = jnp.where(refused, 0, self.legs - jnp.floor(free / length * self.legs + 1e-4)).astype(jnp.int32)
        speed = length / (self.legs * self.config.physics.leg_seconds)
        return Plan(push, refused, Stroke(objects, jnp.float32(length), jnp.float32(speed), legs))

    def finish(self, state: State, plan: Plan, outcome: Outcome) -> tuple[State, Result]:
        moved = (plan.stroke.legs > 0) & ~outcome.diverged
        pose = jnp.where(moved, rotations.move(outcome.pose, plan.push[:2], plan.push[2]), state.objects.pose)
        last = LastPush(plan.push, plan.refused, state.last.number + 1)
        after = state._replace(objects=state.objects._replace(pose=pose), last=last)
        success, failure = self.task.judge(self.scene(after))
        # A scene that never came to rest is frozen where it was; only a later push that moves it can succeed.
        verdict = Verdict(success & ~failure & moved & outcome.at_rest, failure)
        terms = self.task.reward(Step(self.scene(state), self.scene(after), verdict, plan.refused))
        terms = {name: jnp.where(outcome.diverged, 0, term) for name, term in terms.items()}
        terminated = verdict.success | verdict.failure
        return after, Result(
            reward=sum(terms.values(), jnp.float32(0)),
            terms=terms,
            success=verdict.success,
            refused=plan.refused,
            terminated=terminated,
            timed_out=~terminated & (last.number >= self.config.push.limit),
            diverged=outcome.diverged,
        )

    def scene(self, state: State) -> Scene:
        pose = state.objects.pose
        return Scene(pose[:, :3], pose[:, 3:], state.goal, jnp.all(jnp.abs(pose[:, :2]) <= self.workspace / 2, axis=1))


def _check_objects(assets: Sequence[Asset], cell: Cell, pushing: Pushing) -> None:
    if not 0 < len(assets) <= MAX_OBJECTS:
        raise InputError(f"a run takes 1 to {MAX_OBJECTS} objects, not {len(assets)}.")
    for asset in assets:
        heights, name = standing_heights(asset), f"'{asset.properties.name}' ({asset.path})"
        if heights.max() > cell.tallest_object:
            raise InputError(
                f"{name} can stand {heights.max():.3f} m tall, but the cell's tallest_object is "
                f"{cell.tallest_object} m. Raise it in a cell file, and pass that as --cell."
            )
        if heights.min() <= pushing.rod.bottom:
            raise InputError(
                f"{name} can lie {heights.min():.4f} m high, so the fingertips would pass over it. "
                "Lower them with --config.push.height."
            )
