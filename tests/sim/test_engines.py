import jax
import mujoco
import numpy as np
import pytest
from aric_benchmarks import plain_scene
from aric_benchmarks.workload import make_workload, median_error

from aric_jax.assets.library import load_objects
from aric_jax.sim import scene
from aric_jax.sim.catalogue import starting_poses
from aric_jax.sim.engine import Objects, Physics, Rod, Stroke
from aric_jax.sim.engines import make_engine

ROD = Rod(0.0075, 0.01, 0.14)


def pusher(name, assets, physics=None):
    engine = make_engine(name, assets, physics or Physics(), ROD, slots=1, legs=20)
    push = jax.jit(engine.push) if engine.traceable else engine.push
    return lambda stroke: jax.device_get(push(stroke))


@pytest.fixture(scope="module")
def engines(assets):
    return {name: pusher(name, assets) for name in ("native", "mjx")}


@pytest.fixture(scope="module")
def stroke(env):
    return make_workload(env, 90).plans.stroke


def strokes(poses, asset=0, friction=0.5, end=0.08, speed=0.1, legs=10):
    def column(value, dtype=np.float32):
        return np.broadcast_to(value, len(poses)).astype(dtype)

    fields = column(asset, np.int32), np.float32(poses), column(0.2), column(friction), column(0.5)
    return Stroke(Objects(*(field[:, None] for field in fields)), column(end), column(speed), column(legs, np.int32))


@pytest.mark.parametrize("name", ["native", "mjx"])
def test_a_mixed_batch_agrees_with_finely_stepped_mujoco(engines, assets, stroke, name):
    outcome, reference = engines[name](stroke), plain_scene.reference_poses(assets, ROD, stroke.objects)
    assert median_error(reference, stroke.objects.pose[:, 0]) > 0.04
    for index in range(3):
        mine = stroke.objects.asset[:, 0] == index
        assert median_error(outcome.pose[mine, 0], reference[mine]) < 0.004
    turn = 2 * np.arccos(np.minimum(np.abs((outcome.pose[:, 0, 3:] * reference[:, 3:]).sum(axis=1)), 1))
    assert np.degrees(np.median(turn)) < 5
    assert outcome.at_rest.mean() > 0.97 and not outcome.diverged.any()


def test_the_three_engines_agree(engines, assets, stroke):
    pytest.importorskip("warp")
    few = jax.tree.map(lambda leaf: leaf[:8], stroke)
    native, mjx = (engines[name](stroke).pose[:, 0] for name in ("native", "mjx"))
    assert median_error(mjx, native) < 0.0015
    assert median_error(pusher("warp", assets)(few).pose[:, 0], mjx[:8]) < 0.0015


def test_a_scene_does_not_depend_on_what_its_batch_held_before(engines, stroke):
    first = engines["native"](stroke).pose
    reversed_batch = engines["native"](jax.tree.map(lambda leaf: leaf[::-1], stroke)).pose
    assert np.array_equal(first, reversed_batch[::-1])


def test_a_square_push_leaves_a_cube_against_the_rod():
    (cube,) = load_objects(["cube"])
    start = starting_poses(cube)[0] + [0.05, 0, 0, 0, 0, 0, 0]
    outcome = pusher("native", [cube])(strokes([start] * 2, legs=[10, 0]))
    assert outcome.pose[0, 0, :3] == pytest.approx([0.08 + 0.0075 + 0.0285, 0, 0.0285], abs=0.003)
    assert outcome.pose[1, 0] == pytest.approx(start)


def test_a_released_brick_slides_as_far_as_coulomb_says():
    (sponge,) = load_objects(["sponge"])
    start, frictions, speed = starting_poses(sponge)[0] + [0.08, 0, 0, 0, 0, 0, 0], np.array([0.2, 0.4]), 0.4
    physics = Physics(timestep=0.001, steps_per_leg=80, pusher_speed=speed)
    outcome = pusher("native", [sponge], physics)(
        strokes([start] * 2, friction=frictions, end=0.16, speed=speed, legs=5)
    )
    assert outcome.pose[:, 0, 0] - outcome.path[:, 4, 0, 0] == pytest.approx(speed**2 / (2 * frictions * 9.81), rel=0.2)


def test_a_ball_rolls_on_and_then_stops():
    (ball,) = load_objects(["ball"])
    outcome = pusher("native", [ball])(strokes([starting_poses(ball)[0] + [0.05, 0, 0, 0, 0, 0, 0]], friction=0.8))
    assert 0.01 < outcome.pose[0, 0, 0] - (0.08 + 0.0075 + 0.032) < 0.1
    assert outcome.at_rest[0]


@pytest.mark.parametrize("name", ["native", "mjx"])
def test_a_scene_that_blows_up_is_flagged_and_harms_no_other(engines, stroke, name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    broken = jax.tree.map(np.copy, stroke)
    broken.objects.pose[0, 0, 0], broken.objects.pose[1, 0, 2], broken.speed[2] = np.nan, -0.5, 1e12
    outcome = engines[name](broken)
    assert np.flatnonzero(outcome.diverged).tolist() == [0, 1, 2]
    assert np.array_equal(outcome.pose[3:], engines[name](stroke).pose[3:])
    assert not engines[name](stroke).diverged.any()
    assert not list(tmp_path.iterdir())


def test_inertial_fields_are_what_mujoco_derives():
    mass, inertia = np.array([0.3, 0.05]), np.array([[1e-3, 2e-3, 2.5e-3], [4e-4, 3e-4, 2e-4]])
    fields = scene.inertial_fields(Physics(), mass, inertia)
    model = scene.make_spec(Physics(), ROD, slots=2).compile()
    model.body_mass[:], model.body_inertia[:] = fields["body_mass"], fields["body_inertia"]
    mujoco.mj_setConst(model, mujoco.MjData(model))
    for name in ("body_subtreemass", "body_invweight0", "dof_M0", "dof_invweight0"):
        assert fields[name] == pytest.approx(getattr(model, name)), name
