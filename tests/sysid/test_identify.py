import os
import shutil
from pathlib import Path

import jax
import numpy as np
import pytest
import trimesh
from PIL import Image

from aric_jax import InputError, identify, import_mesh, load_asset, make_env, predict, update_asset
from aric_jax.formats.push_log import PushLog, write_push_log
from aric_jax.sysid.replay import Replayer, Values

HEADER = "x0,y0,theta0,x1,y1,theta1,tip_x0,tip_y0,tip_x1,tip_y1"
CENTRE = np.array([0.2, 0.1])  # of the slab in its mesh's frame


@pytest.fixture(scope="module")
def imported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("slab")
    trimesh.creation.box([0.11, 0.08, 0.02]).apply_translation([*CENTRE, 0.01]).export(folder / "slab.stl")
    return import_mesh(folder / "slab.stl", folder / "slab", mass=0.3).path


@pytest.fixture
def slab(imported, tmp_path):
    return shutil.copytree(imported, tmp_path / "slab")


def pushes(count, spread):
    """Pushes from 8 cm out that aim within `spread` radians of the slab's centre."""
    random = np.random.default_rng(0)
    theta, centre = random.uniform(-7, 7, count), random.uniform(-0.3, 0.3, count) + 0.4j
    approach = np.exp(1j * (theta + (random.uniform(0, 7, count) if spread else np.pi / 2 * np.arange(count))))
    origin, start = centre - CENTRE @ [1, 1j] * np.exp(1j * theta), centre - 0.08 * approach
    end = start + 0.075 * approach * np.exp(1j * random.uniform(-spread, spread, count))
    tip = np.column_stack([start.real, start.imag, end.real, end.imag]).reshape(-1, 2, 2)
    return PushLog(np.column_stack([origin.real, origin.imag, theta]), None, tip)


def write_log(path, log, after):
    np.savetxt(path, np.hstack([log.before, after, log.tip.reshape(-1, 4)]), delimiter=",", header=HEADER, comments="")
    return path


def test_square_pushes_are_predicted_by_geometry_alone(aric, slab, tmp_path):
    log = pushes(8, spread=0)
    direction = (log.tip[:, 1] - log.tip[:, 0]) / 0.075
    travel = 0.075 - (0.08 - 0.005 - np.tile([0.055, 0.04], 4))
    after = log.before + np.column_stack([direction * travel[:, None], np.zeros(8)])
    write_log(tmp_path / "log.csv", log, after)
    result = aric(
        "predict", f"--object={slab}", "--pushes=log.csv", "--pusher_radius=0.005", "--out=out.csv", cwd=tmp_path
    )
    assert result["pushes"] == 8 and result["rotation_error"] < 0.02 and result["position_error"] < 0.004
    assert np.loadtxt(tmp_path / "out.csv", delimiter=",", skiprows=1) == pytest.approx(after, abs=0.03)
    assert np.asarray(Image.open(result["plot"])).std() > 5

    # A fit to them can say nothing of friction, for nothing ever slides.
    assert {"mass", "table_friction", "pusher_friction", "support"} <= set(
        identify(slab, tmp_path / "log.csv", 0.005).undetermined
    )


def test_hidden_values_are_recovered_and_training_stays_near_them(slab, tmp_path):
    log = pushes(60, spread=0.45)
    hidden = Values(np.array([0.45]), np.array([0.7]), np.array([[0.006, 0, 0]]), np.array([0.5]))
    after = Replayer(load_asset(slab), 0.005, 0.02, "native", on_pads=True)(log, hidden)[0]
    result = identify(slab, write_log(tmp_path / "log.csv", log, after), 0.005)
    assert (result.pusher_friction["value"], result.support["value"]) == pytest.approx((0.45, 0.7), rel=0.15)
    assert result.friction_centre == pytest.approx([0.006, 0, 0], abs=0.0015)
    assert result.rotation_error < result.rotation_error_before / 4
    assert result.undetermined == ("mass", "table_friction")
    assert predict(slab, tmp_path / "log.csv", 0.005, tmp_path / "out.csv").position_error == result.position_error

    objects = jax.jit(jax.vmap(make_env(objects=[slab]).reset))(jax.random.split(jax.random.key(0), 300)).objects
    assert 0.3 < objects.pusher_friction.min() < 0.45 < objects.pusher_friction.max() < 0.65
    assert np.ptp(objects.pad_grip, axis=-1).max() > 0.3


def test_a_log_in_another_frame_changes_nothing(slab, tmp_path):
    log, before = pushes(20, spread=0.3), (slab / "asset.json").read_text()
    moved = log._replace(before=log.before + np.array([0.4, 0, 0]))
    with pytest.raises(InputError, match="same frame"):
        identify(slab, write_log(tmp_path / "log.csv", moved, moved.before), 0.005)
    with pytest.raises(InputError, match="does not fit"):
        identify(slab, write_log(tmp_path / "log.csv", log, log.before), 0.005)
    with pytest.raises(InputError, match="in metres"):
        identify(slab, tmp_path / "log.csv", 4.75)
    with pytest.raises(InputError, match="other than the log"):
        predict(slab, tmp_path / "log.csv", 0.005, tmp_path / "log.csv")
    assert (slab / "asset.json").read_text() == before


@pytest.mark.skipif("ARIC_DATA" not in os.environ, reason="ARIC_DATA is not set")
def test_a_fit_to_real_pushes_predicts_others_better(tmp_path):
    data = Path(os.environ["ARIC_DATA"], "pushes")
    header, *rows = (data / "rect2_abs.csv").read_text().splitlines()
    (tmp_path / "known.csv").write_text("\n".join([header, *rows[::16]]))
    (tmp_path / "new.csv").write_text("\n".join([header, *rows[1::4]]))
    shape = import_mesh(data / "rect2.stl", tmp_path / "rect2", mass=1).path
    before = predict(shape, tmp_path / "new.csv", 0.00475, tmp_path / "out.csv")
    identify(shape, tmp_path / "known.csv", 0.00475)
    after = predict(shape, tmp_path / "new.csv", 0.00475, tmp_path / "out.csv")
    assert after.position_error < min(0.0035, before.position_error) and after.rotation_error < before.rotation_error


def test_a_slippery_table_shows_in_how_far_quick_pushes_glide(slab, tmp_path):
    log = pushes(30, spread=0.3)
    hidden = Values(np.array([0.3]), np.array([1.0]), np.zeros((1, 3)), np.array([0.02]))
    after = Replayer(load_asset(slab), 0.005, 0.1, "native", on_pads=True)(log, hidden)[0]
    write_push_log(tmp_path / "log.csv", np.hstack([log.before, after, log.tip.reshape(-1, 4)]), pusher_speed=0.1)
    result = identify(slab, tmp_path / "log.csv", 0.005)
    assert (
        result.table_friction["value"] == pytest.approx(0.02, rel=0.2) and "table_friction" not in result.undetermined
    )

    objects = jax.jit(jax.vmap(make_env(objects=[slab]).reset))(jax.random.split(jax.random.key(0), 100)).objects
    assert objects.table_friction.max() < 0.035
    assert update_asset(slab, friction=0.4).properties.fit.table_friction is None
