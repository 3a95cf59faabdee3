"""The skill tasks on the `mjx` and `warp` engines. Contacts are spheres, seated before every step as in `proxies`."""

import itertools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from aric_jax.sim import grasp_scene, proxies, robot_model, robot_shapes, rotations
from aric_jax.sim.cast import Cast
from aric_jax.sim.fields import make_fields
from aric_jax.sim.grasp_scene import Answer, Motion, Order
from aric_jax.sim.hand import Hand
from aric_jax.sim.mapping import each_scene
from aric_jax.sim.mjx_engine import blank_data, mjx
from aric_jax.sim.scene import TABLE
from aric_jax.sim.surfels import sample_evenly

_SAMPLES = 512
_PAD_PROBES, _PROBES, _APART = 4, 3, 0.007


def _spread(shapes: list[robot_shapes.Shape]) -> np.ndarray:
    mesh = robot_model.plain_mesh(shapes)
    return sample_evenly(mesh.vertices[mesh.faces], _SAMPLES).interpolate(mesh.vertices[mesh.faces]).T


class MjxGrasping:
    """Solids are numbered: the flange and the fingers as `Hand.finger_poses` has them, and then the cast."""

    traceable = True

    def __init__(self, hand: Hand, cast: Cast, warp: bool = False):
        self.name, self._hand, self._cast = "warp" if warp else "mjx", hand, cast
        spec, finger = grasp_scene.make_spec(hand, cast), robot_shapes.finger(hand.cell)
        parts = dict(list(robot_model.robot_parts(hand.cell).items())[6:])
        bodies = [*map(spec.body, parts), *(spec.body(f"body{index}") for index in range(len(cast.bodies)))]
        self._fields, self._feet = make_fields(cast.bodies), proxies.padded_feet(cast.bodies[: len(cast.names)])
        # Half of a fingertip's samples are on its gripping face, edges included.
        low, high = finger.pad.corners[[0, 7]]
        face = np.stack(np.meshgrid(low[0], np.linspace(low[1], high[1], 13), np.linspace(low[2], high[2], 20)))
        tip = np.hstack([face.reshape(3, -1), _spread(parts["tip0"])[:, ::2]])[:, :_SAMPLES]
        solids = [tip if name.startswith("tip") else _spread(shapes) for name, shapes in parts.items()]
        self._samples = np.stack([*solids, *cast.points[..., :_SAMPLES]]).astype(np.float32)

        things, joined = range(len(cast.bodies)), {cast.cap.housing, len(cast.names)} if cast.cap else set()
        self._grips = np.array([(solid, thing) for solid in (2, 4) for thing in things])
        self._knocks = np.array([(solid, thing) for solid in (0, 1, 3) for thing in things])
        pairs = [
            (5 + first, second) for first, second in itertools.permutations(things, 2) if {first, second} != joined
        ]
        self._groups = [(self._grips, _PAD_PROBES), (self._knocks, 1), *([(np.array(pairs), _PROBES)] if pairs else [])]
        spheres = proxies.Spheres(spec, bodies)
        for role, _ in itertools.product(range(len(cast.names)), range(proxies.SOLES)):
            spheres.add(5 + role, TABLE)
        for group, probes in self._groups:
            for first, second in np.repeat(group, probes, axis=0):
                spheres.add_pair(first, 5 + second)
        if warp:  # its line search ends early by itself, and warns at every step if it cannot
            spec.option.ls_iterations = 50
        self._source = spec.compile()
        self.layout = grasp_scene.Layout(self._source, cast)
        self._geoms, firsts = spheres.geoms(self._source), spheres.paired(self._source)
        self._is_grip = firsts < len(cast.names) * proxies.SOLES + 2 * _PAD_PROBES * len(self._grips)
        self._model = mjx.put_model(self._source, impl="warp" if warp else "jax")

    def step(self, orders: Order) -> Answer:
        with jax.ensure_compile_time_eval():
            data = blank_data(self._source, self.name, len(orders.active))

        def one(order: Order) -> Answer:
            return self._step_one(data, order)

        with jax.default_matmul_precision("highest"):
            return jax.vmap(one)(orders) if self.name == "warp" else each_scene(one, orders)

    def _seats(self, qpos: jax.Array) -> jax.Array:
        now = self.layout.snapshot(qpos)
        poses = jnp.vstack([self._hand.finger_poses(now.hand, now.angle), now.poses])
        turns, roles = rotations.matrix(poses[:, 3:]), len(self._cast.names)
        seats = [jax.vmap(proxies.soles)(jnp.asarray(self._feet), turns[5 : 5 + roles, 2])[0]]
        for group, probes in self._groups:

            def seat(first: jax.Array, second: jax.Array, probes: int = probes) -> jax.Array:
                frames = [(turns[solid], poses[solid, :3]) for solid in (first, 5 + second)]
                return proxies.seat_pair(
                    jnp.asarray(self._samples)[first], self._fields, second, frames, probes, _APART
                )

            seats.append(jax.vmap(seat)(*group.T))
        return jnp.concatenate([each.reshape(-1, 3) for each in seats])

    def _step_one(self, data: Any, order: Order) -> Answer:
        matter, source = order.matter, self._source
        fields = self.layout.inertial_fields(matter.mass_scale)
        sliding = jnp.where(self._is_grip, matter.pad_friction, matter.friction)
        model = self._model.replace(
            geom_friction=jnp.zeros((source.ngeom, 3)).at[:, 0].set(matter.table_friction),
            pair_friction=jnp.zeros((source.npair, 5)).at[:, :2].set(sliding[:, None]),
            **{name: value for name, value in fields.items() if hasattr(self._model, name)},
        )

        def substep(_: int, carry: tuple[Motion, jax.Array]) -> tuple[Motion, jax.Array]:
            seated = jnp.asarray(source.geom_pos, jnp.float32).at[self._geoms].set(self._seats(carry[0].qpos))
            after = mjx.step(model.replace(geom_pos=seated), data.replace(ctrl=order.ctrl, **carry[0]._asdict()))
            return Motion(*(getattr(after, name) for name in Motion._fields)), after.qfrc_constraint[:3]

        count = grasp_scene.SUBSTEPS if self.name == "warp" else grasp_scene.SUBSTEPS * order.active
        motion, force = jax.lax.fori_loop(0, count, substep, (order.motion, jnp.zeros(3)))
        return Answer(motion, jnp.linalg.norm(force), grasp_scene.has_diverged(motion) & order.active)
