import jax
import mujoco
import numpy as np
import pytest

from aric_benchmarks import plain_scene
from aric_benchmarks.workload import clutter_workload, make_workload, median_error, push_env
from aric_jax.assets.library import load_objects
from aric_jax.sim import scene
from aric_jax.sim.catalogue import starting_rests
from aric_jax.sim.engine import Objects, Physics, Stroke, parked
from aric_jax.sim.engines import make_engine
from aric_jax.sim.pusher import Grip, Rod, hold

ROD = Rod(0.0075, 0.01, 0.14)


def pusher(name, assets, physics=None, held=ROD, slots=1):
    engine = make_engine(name, assets, physics or Physics(), held, slots, frames=20)
    push = jax.jit(engine.push) if engine.traceable else engine.push
    return lambda stroke: jax.device_get(push(stroke))


@pytest.fixture(scope="module")
def engines(assets):
    return {name: pusher(name, assets) for name in ("native", "mjx")}


@pytest.fixture(scope="module")
def stroke(assets):
    return make_workload(push_env(assets, "native"), 90).plans.stroke


def lying(asset, x, y=0):
    return starting_rests(asset, on_pads=False)[0].pose + np.array([x, y, 0, 0, 0, 0, 0])


def strokes(poses, asset=0, friction=0.5, end=0.08, speed=0.1, legs=10):
    def column(value, dtype=np.float32):
        return np.broadcast_to(value, len(poses)).astype(dtype)

    fields = column(asset, np.int32), np.float32(poses), column(0.2), column(friction), column(0.5)
    fields += np.zeros((len(poses), 4, 3), np.float32), np.ones((len(poses), 4), np.float32)
    return Stroke(Objects(*(field[:, None] for field in fields)), column(end), column(speed), column(legs, np.int32))


@pytest.mark.parametrize("name", ["native", "mjx"])
def test_a_mixed_batch_agrees_with_finely_stepped_mujoco(engines, assets, stroke, name):
    outcome, reference = engines[name](stroke), plain_scene.reference_poses(assets, ROD, stroke.objects)
    assert median_error(reference, stroke.objects.pose) > 0.04
    for index in range(3):
        mine = stroke.objects.asset[:, 0] == index
        assert median_error(outcome.pose[mine], reference[mine]) < 0.004
    turn = 2 * np.arccos(np.minimum(np.abs((outcome.pose[:, 0, 3:] * reference[:, 0, 3:]).sum(axis=1)), 1))
    assert np.degrees(np.median(turn)) < 5
    assert outcome.at_rest.mean() > 0.97 and not outcome.diverged.any()


def test_the_three_engines_agree(engines, assets, stroke):
    few = jax.tree.map(lambda leaf: leaf[:8], stroke)
    native, mjx = (engines[name](stroke).pose for name in ("native", "mjx"))
    assert median_error(mjx, native) < 0.0015
    assert median_error(pusher("warp", assets)(few).pose, mjx[:8]) < 0.0015


def test_a_scene_does_not_depend_on_what_its_batch_held_before(engines, stroke):
    first = engines["native"](stroke).pose
    reversed_batch = engines["native"](jax.tree.map(lambda leaf: leaf[::-1], stroke)).pose
    assert np.array_equal(first, reversed_batch[::-1])


def test_a_square_push_leaves_a_cube_against_the_rod():
    (cube,) = load_objects(["cube"])
    start = lying(cube, 0.05)
    outcome = pusher("native", [cube])(strokes([start] * 2, legs=[10, 0]))
    assert outcome.pose[0, 0, :3] == pytest.approx([0.08 + 0.0075 + 0.0285, 0, 0.0285], abs=0.003)
    assert outcome.pose[1, 0] == pytest.approx(start)


def test_a_released_brick_slides_as_far_as_coulomb_says():
    (sponge,) = load_objects(["sponge"])
    start, frictions, speed = lying(sponge, 0.08), np.array([0.2, 0.4]), 0.4
    physics = Physics(timestep=0.001, steps_per_leg=80, pusher_speed=speed)
    outcome = pusher("native", [sponge], physics)(
        strokes([start] * 2, friction=frictions, end=0.16, speed=speed, legs=5)
    )
    assert outcome.pose[:, 0, 0] - outcome.path[:, 4, 0, 0] == pytest.approx(speed**2 / (2 * frictions * 9.81), rel=0.2)


def test_a_ball_rolls_on_and_then_stops():
    (ball,) = load_objects(["ball"])
    outcome = pusher("native", [ball])(strokes([lying(ball, 0.05)], friction=0.8))
    assert 0.01 < outcome.pose[0, 0, 0] - (0.08 + 0.0075 + 0.032) < 0.1
    assert outcome.at_rest[0]


@pytest.mark.parametrize("name", ["native", "mjx"])
def test_a_scene_that_blows_up_is_flagged_and_harms_no_other(engines, stroke, name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    broken = jax.tree.map(np.copy, stroke)
    broken.objects.pose[0, 0, 0], broken.objects.pose[1, 0, 2] = np.nan, -0.5
    outcome = engines[name](broken)
    assert np.flatnonzero(outcome.diverged).tolist() == [0, 1]
    assert np.array_equal(outcome.pose[2:], engines[name](stroke).pose[2:])
    assert not engines[name](stroke).diverged.any()
    assert not list(tmp_path.iterdir())


def test_inertial_fields_are_what_mujoco_derives():
    mass, inertia = np.array([0.3, 0.05]), np.array([[1e-3, 2e-3, 2.5e-3], [4e-4, 3e-4, 2e-4]])
    fields = scene.inertial_fields(Physics(), 1, mass, inertia)
    model = scene.make_spec(Physics(), ROD, slots=2).compile()
    model.body_mass[:], model.body_inertia[:] = fields["body_mass"], fields["body_inertia"]
    mujoco.mj_setConst(model, mujoco.MjData(model))
    for name in ("body_subtreemass", "body_invweight0", "dof_M0", "dof_invweight0"):
        assert fields[name] == pytest.approx(getattr(model, name)), name


@pytest.mark.parametrize(("name", "limit"), [("native", 0.005), ("mjx", 0.007)])
def test_clutter_agrees_with_finely_stepped_mujoco(name, limit):
    assets = load_objects(["brick", "can", "l_block"])
    stroke = clutter_workload(assets, "native", 40)[1]
    reference = plain_scene.reference_poses(assets, ROD, stroke.objects)
    assert np.mean((np.linalg.norm(reference - stroke.objects.pose, axis=-1) > 0.01).sum(axis=1) > 1) > 0.5
    assert median_error(pusher(name, assets, slots=3)(stroke).pose, reference) < limit


@pytest.mark.parametrize("name", ["native", "mjx", "warp"])
def test_a_tool_pushes_with_its_shape_and_is_dropped_when_overloaded(name):
    cube, stick = load_objects(["cube", "stick"])
    push = pusher(name, [cube], held=hold(stick, Grip(object="stick"), 0.01), slots=2)
    # Friction is 0.5, so 0.2 kg takes 1 N, 4 kg takes 20 N and 8 kg takes 39 N; the limits are 30 N and 0.8 N m.
    sides, masses = [0.07, 0.14, 0, 0.07, 0], [0.2, 0.2, 4, 4, 8]
    stroke = strokes([lying(cube, 0.05, y) for y in sides])
    objects = jax.tree.map(lambda field: np.repeat(field, 2, axis=1), stroke.objects)
    objects.asset[:, 1], objects.pose[:, 1], objects.mass[:, 0] = -1, parked(1), masses
    outcome = push(stroke._replace(objects=objects))
    assert outcome.dropped.tolist() == [False, False, False, True, True]
    assert outcome.pose[:3, 0, 0] == pytest.approx([0.08 + 0.0285, 0.05, 0.08 + 0.0285], abs=0.004)
    assert (outcome.pose[3:, 0, 0] < 0.08).all()
    assert (outcome.pose[:, 1] == parked(1)).all() and outcome.at_rest.all()


def test_a_tool_is_held_level_across_the_push_unless_told_otherwise():
    (stick,) = load_objects(["stick"])
    assert hold(stick, Grip(object=""), 0.01).footprint == pytest.approx((0.018, 0.1, 0), abs=1e-3)
    assert hold(stick, Grip(object="", forward=(0, 1, 0)), 0.01).footprint == pytest.approx((0.2, 0.009, 0), abs=1e-3)
    assert hold(stick, Grip(object="", down=(0, 1, 0)), 0.01).pose[2] == pytest.approx(0.11, abs=1e-3)


def test_pads_spread_as_an_even_pressure_does():
    (sponge,) = load_objects(["sponge"])
    assert np.linalg.norm(starting_rests(sponge)[0].base[1:], axis=1) == pytest.approx(
        [0.031 / 3**0.5, 0.051 / 3**0.5], rel=0.1
    )
    assert not starting_rests(load_objects(["banana"])[0])[0].base.any()
