"""On ray-traced frames of objects whose poses are known."""

import numpy as np
import pytest

from aric_jax.assets.library import load_objects
from aric_jax.formats import transforms
from aric_jax.formats.cell import load_cell
from aric_robot.calibration.bump import BumpCheck, TablePicture
from aric_robot.deployment import tracking
from aric_robot.deployment.planar_pose import GOOD_FIT, Model
from aric_robot.deployment.push_record import push_row
from aric_robot.deployment.views import Look
from aric_robot.drivers.interfaces import Lens, Shot
from aric_robot.sight import CameraMoved, Empty, survey
from aric_robot.virtual.raytracer import Floor, RayTracer, Solid, patterned_floor

CELL = load_cell()
LENS, NO_ROBOT = CELL.top_camera.lens, np.zeros((480, 640), bool)


@pytest.fixture(scope="module")
def tracer():
    return RayTracer(Lens(LENS, ()), patterned_floor(3), np.array([0.4, 0.2, 1]))


def lying(name, x, y, yaw, rest=0):
    model = Model.resting(load_objects([name])[0])
    return model, transforms.rigid(position=(x, y, 0)) @ transforms.turned("z", yaw) @ model.rests[rest]


def see(tracer, *things, camera=CELL.table_from_camera, empty=None):
    """Returns the sight, and which thing each pixel truly shows."""
    picture = tracer(camera, [(Solid(model.asset.visual), pose) for model, pose in things])
    random = np.random.default_rng(0)
    depth = (picture.depth + random.normal(0, 0.0015, picture.depth.shape)) * (
        random.random(picture.depth.shape) > 0.05
    )
    shot = Shot(picture.rgb, None if empty else depth.astype(np.float32), 0)
    return survey(shot, CELL, "top", CELL.table_from_camera, NO_ROBOT, empty), picture.solid


def overlap(a, b):
    return (a & b).sum() / (a | b).sum()


@pytest.mark.parametrize("with_depth", [True, False])
@pytest.mark.parametrize("name", ["mug", "l_block", "shoe"])
def test_an_object_is_cut_out_of_a_patterned_table_and_located(tracer, name, with_depth):
    empty = None if with_depth else Empty(tracer(CELL.table_from_camera, []).rgb, NO_ROBOT)
    for x, y, yaw in np.random.default_rng(1).uniform([-0.15, -0.15, -3], [0.15, 0.15, 3], (3, 3)):
        model, pose = lying(name, x, y, yaw)
        sight, truth = see(tracer, (model, pose), empty=empty)
        assert overlap(sight.mask, truth == 1) > (0.93 if with_depth else 0.75)
        errors = [transforms.separation(match.table_from_asset, pose) for match in model.matches(sight, sight.mask)]
        assert any(distance < 0.002 and angle < 0.04 for distance, angle in errors[: 1 if with_depth else None])


def test_another_object_is_not_taken_for_the_one_that_is_sought(tracer):
    sight, _ = see(tracer, lying("t_block", 0, 0, 1))
    assert lying("l_block", 0, 0, 0)[0].matches(sight, sight.mask)[0].misfit > GOOD_FIT


def test_the_target_keeps_its_identity_when_it_is_pushed_into_another(tracer):
    before, truth = see(tracer, lying("brick", -0.1, 0, 0), lying("cube", 0.01, 0, 0))
    after, later = see(tracer, lying("brick", -0.04, 0.005, 0.1), lying("cube", 0.027, 0, 0.1))
    assert len(tracking.blobs(after, after.mask)) == 1
    assert overlap(tracking.follow(before, before.mask & (truth == 1), after, np.array([0.08, 0])), later == 1) > 0.85


@pytest.mark.parametrize(
    ("name", "turn", "rest", "verdict"),
    [
        ("wedge", 0.5, 0, 0.5),
        ("brick", -0.4, 0, -0.4),
        ("hex_nut", 0.5, 0, "ambiguous turn"),
        ("can", 0.1, 0, "ambiguous turn"),
        ("mug", 0, 2, "toppled"),
    ],
)
def test_only_pushes_with_a_sure_turn_are_logged(tracer, name, turn, rest, verdict):
    looks = []
    for model, pose in (lying(name, 0, 0, 1), lying(name, 0.05, 0.01, 1 + turn, rest)):
        sight, _ = see(tracer, (model, pose))
        looks.append(Look(sight, sight.mask, model.asset, model.matches(sight, sight.mask)))
    row = push_row(*looks, np.array([-0.06, 0, 0]), 0.08)
    assert row == verdict if isinstance(verdict, str) else row[5] - row[2] == pytest.approx(verdict, abs=0.04)


def test_a_camera_that_slid_or_tilted_is_noticed(tracer, tmp_path):
    def picture(camera, *things):
        sight, _ = see(tracer, *things, camera=camera)
        return TablePicture.of(sight.rgb, sight.mask, LENS, CELL.top_camera.mount_from_camera, CELL)

    picture(CELL.table_from_camera).write(tmp_path / "table.png")
    check = BumpCheck("top", tmp_path / "table.png")
    assert check.shift(picture(CELL.table_from_camera, lying("pan", 0, 0, 0))) < 0.001
    with pytest.raises(CameraMoved, match="10 mm from where they were"):
        check(picture(transforms.rigid(position=(0.01, 0, 0)) @ CELL.table_from_camera))
    with pytest.raises(CameraMoved, match=r"2\.0 degrees"):
        picture(CELL.table_from_camera @ transforms.turned("x", np.radians(2)))
    plain = RayTracer(Lens(LENS, ()), Floor(np.full((8, 8, 3), 150, np.uint8), 0.001), np.ones(3))
    assert (
        check.shift(TablePicture.of(see(plain)[0].rgb, NO_ROBOT, LENS, CELL.top_camera.mount_from_camera, CELL)) is None
    )
