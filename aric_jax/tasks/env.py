"""The pushing environment: pure functions of one scene, on either side of one batched call to the engine."""

from typing import Annotated, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pydantic

from aric_jax.formats.asset import Asset
from aric_jax.formats.cell import Cell
from aric_jax.formats.errors import InputError
from aric_jax.formats.schema import NonNegative, Section, with_defaults
from aric_jax.sim import randomise, render, rotations
from aric_jax.sim.catalogue import body_visual, make_catalogue
from aric_jax.sim.engine import Objects, Outcome, Physics, Stroke
from aric_jax.sim.engines import make_engine
from aric_jax.sim.mapping import stored
from aric_jax.sim.pusher import Rod, hold
from aric_jax.sim.surfels import Surfels, make_surfels, stack_surfels
from aric_jax.sim.top_view import TopView
from aric_jax.tasks.custom import CustomTask
from aric_jax.tasks.push_to_goal import PushToGoal
from aric_jax.tasks.push_with_stick import PushWithStick
from aric_jax.tasks.pushing import LastPush, Observation, Pushing, PushSettings, no_push
from aric_jax.tasks.repose import Repose
from aric_jax.tasks.scrubbing import Scrubbing
from aric_jax.tasks.task import Scene, Step, Task, Verdict, make_scene

MAX_OBJECTS = 256

_DRAWS = 32  # for each slot's materials and look
_POINT_GAP = 0.003  # how far the surface may reach beyond its nearest sample point


class ViewSettings(Section):
    size: Annotated[int, pydantic.Field(ge=16, le=256, multiple_of=16)] = 64
    margin: NonNegative = 0.06
    """How far the top view reaches beyond the workspace."""


class EnvConfig(Section):
    task: Annotated[
        PushToGoal | PushWithStick | Scrubbing | Repose | CustomTask,
        pydantic.Field(discriminator="name"),
        with_defaults(name="push_to_goal"),
    ] = PushToGoal()
    push: PushSettings = PushSettings()
    view: ViewSettings = ViewSettings()
    physics: Physics = Physics()
    randomisation: randomise.Randomisation = randomise.Randomisation()

    def pushing(self, cell: Cell, tool: Asset | None) -> Pushing:
        """`tool` is the asset that the task's grip names, if it has one."""
        tips, grip = cell.fingertips, self.task.grip()
        rod = Rod(tips.thickness / 2, self.push.height, tips.length, max(tips.width - tips.thickness, 0))
        pusher = hold(tool, grip, self.push.height) if tool and grip else rod
        return Pushing(self.push, TopView(cell, self.view.size, self.view.margin), pusher, self.task.marks_target)


class Setup(NamedTuple):
    """The things that a run is made of, besides its config."""

    cell: Cell
    assets: list[Asset]
    tool: Asset | None = None


class State(NamedTuple):
    objects: Objects
    start_pose: jax.Array
    goal: jax.Array
    look: randomise.Look
    last: LastPush
    first_mask: jax.Array  # (size, size, 0 or 1) the target's at the start, once the first push has been made


class Plan(NamedTuple):
    push: jax.Array
    refused: jax.Array
    stroke: Stroke
    first_mask: jax.Array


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

    def __init__(self, config: EnvConfig, setup: Setup, physics: str = "auto"):
        self.config, self.setup, self.assets = config, setup, setup.assets
        self.task: Task = config.task
        self.pushing = config.pushing(setup.cell, setup.tool)
        self.workspace = np.array(setup.cell.workspace.size, np.float32)
        if not 0 < len(self.assets) <= MAX_OBJECTS:
            raise InputError(f"a run takes 1 to {MAX_OBJECTS} objects, not {len(self.assets)}.")
        self.catalogue = make_catalogue(self.assets, on_pads=None if config.physics.even_support else False)
        self.task.check(self.catalogue, self.workspace)
        self.camera, self._frame_shape = self.pushing.view.camera()
        self._surfels = stack_surfels(list(map(self._cut, self.assets, self.catalogue.rests.height)))
        self.legs = config.physics.legs(config.push.length)
        self.frames = self.legs + config.physics.settle_legs
        self.engine = make_engine(
            physics, self.assets, config.physics, self.pushing.pusher, self.task.slots, self.frames
        )

    def _cut(self, asset: Asset, heights: np.ndarray) -> Surfels:
        """Returns an object's surfels, once it is known to suit the cell in all its starting poses."""
        name, tallest = f"'{asset.properties.name}' ({asset.path})", self.setup.cell.tallest_object
        if heights.max() > tallest:
            raise InputError(
                f"{name} can stand {heights.max():.3f} m tall, but the cell's tallest_object is {tallest} m. "
                "Raise it in a cell file, and pass that as --cell."
            )
        if heights.min() <= self.pushing.pusher.bottom:
            raise InputError(
                f"{name} can lie {heights.min():.4f} m high, so the pusher would pass over it. "
                "Lower that with --config.push.height."
            )
        nearest = self.camera.position[2] - heights.max()
        return make_surfels(body_visual(asset), float(render.SPACING_IN_PIXELS * nearest / self.camera.focal[0]))

    def reset(self, key: jax.Array) -> State:
        dice, slots = randomise.Dice(key, self.task.draws + _DRAWS * self.task.slots), self.task.slots
        layout = self.task.layout(dice, self.catalogue, self.workspace)
        pose = layout.poses(self.catalogue)
        materials = randomise.draw_materials(
            dice, self.config.randomisation, self.assets, layout.asset, layout.rests(self.catalogue)
        )
        look = randomise.draw_look(dice, self.config.randomisation, slots)
        first_mask = jnp.zeros(self.pushing.image_shape, jnp.uint8)[..., 4:]
        return State(Objects(layout.asset, pose, *materials), pose, layout.goal, look, no_push(), first_mask)

    def observe(self, state: State) -> Observation:
        """Renders through the camera where it truly is, and makes the top view by its calibration."""
        bodies = render.Bodies(state.objects.asset, state.objects.pose, state.look.tint)
        frame = render.render(
            self._surfels, bodies, state.look.camera(self.camera), state.look.light, self._frame_shape
        )
        return Observation(self.pushing.image(frame, self.camera, state.first_mask), state.goal, state.last)

    def surface_points(self, objects: Objects, count: int | None = None) -> list[jax.Array]:
        """Returns x, y and z, each (slots, count), of points spread over the objects where they lie."""
        points = [jnp.asarray(self.catalogue.points[:, i, :count])[objects.asset] for i in range(3)]
        return stored(rotations.place(objects.pose, stored(points)))

    def plan(self, state: State, observation: Observation, push: jax.Array) -> Plan:
        """Turns a push into a stroke for the engine. A refused push, or one that touches nothing, has no legs."""
        pusher, length = self.pushing.pusher, self.config.push.length
        refused = self.pushing.refuses(observation.image, push)
        push = jnp.nan_to_num(push, posinf=0, neginf=0)
        pose = rotations.move(state.objects.pose, -rotations.turn(push[:2], -push[2]), -push[2])
        objects = state.objects._replace(pose=pose)
        x, y, z = self.surface_points(objects)
        footprint = pusher.footprint
        # The image misplaces an object when the calibration is off. The pusher then meets it on the way down.
        refused |= jnp.any((z > pusher.bottom) & (footprint.squared_distance(x, y) <= footprint.radius**2))
        reach = footprint.radius + _POINT_GAP
        in_lane = (z > pusher.bottom - _POINT_GAP) & (jnp.abs(y) < footprint.half_width + reach) & (x > -reach)
        free = jnp.clip(jnp.min(jnp.where(in_lane, x, jnp.inf)) - reach, 0, length)
        legs = jnp.where(refused, 0, self.legs - jnp.floor(free / length * self.legs + 1e-4)).astype(jnp.int32)
        speed = length / (self.legs * self.config.physics.leg_seconds)
        return Plan(
            push, refused, Stroke(objects, jnp.float32(length), jnp.float32(speed), legs), observation.image[..., 4:]
        )

    def finish(self, state: State, plan: Plan, outcome: Outcome) -> tuple[State, Result]:
        moved = (plan.stroke.legs > 0) & ~outcome.diverged
        pose = jnp.where(
            moved & (state.objects.asset[:, None] >= 0),
            rotations.move(outcome.pose, plan.push[:2], plan.push[2]),
            state.objects.pose,
        )
        last = LastPush(plan.push, plan.refused, state.last.number + 1)
        after = state._replace(objects=state.objects._replace(pose=pose), last=last, first_mask=plan.first_mask)
        success, failure = self.task.judge(self.scene(after))
        failure |= outcome.dropped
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
        return make_scene(state.objects.asset, state.objects.pose, state.start_pose, state.goal, self.workspace)
