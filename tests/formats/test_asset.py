import shutil

import mujoco
import numpy as np
import pytest
import trimesh

from aric_jax import InputError, load_asset, update_asset
from aric_jax.assets.library import built_in
from aric_jax.formats.files import atomic_folder


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(built_in("mug").path, tmp_path / "tasse à café")


def test_plain_mujoco_opens_the_model_and_it_stands_still(folder):
    spec = mujoco.MjSpec.from_file(str(folder / "model.xml"))
    spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=[1, 1, 1])
    model = spec.compile()
    data = mujoco.MjData(model)
    mujoco.mj_step(model, data, 500)
    assert model.body("object").mass == pytest.approx(0.25)
    assert data.qpos == pytest.approx(model.qpos0, abs=0.01)
    assert data.xipos[1] == pytest.approx([0, 0, load_asset(folder).properties.resting_poses[0].height], abs=0.001)


def test_another_reader_sees_the_same_visual_mesh(folder):
    ours, theirs = load_asset(folder).visual, trimesh.load_mesh(folder / "visual.obj", process=False)
    assert ours.vertices[ours.faces] == pytest.approx(theirs.triangles)
    assert ours.uv == pytest.approx(theirs.visual.uv[theirs.faces])


def test_a_new_mass_scales_the_inertia_and_reaches_the_model(folder):
    before = load_asset(folder).properties
    name = '<b>"mug" & co</b>'
    update_asset(folder, name=name, mass=3 * before.mass, friction=0.3)
    after = load_asset(folder).properties
    model = mujoco.MjModel.from_xml_path(str(folder / "model.xml"))
    assert np.array(after.inertia) == pytest.approx(3 * np.array(before.inertia))
    assert (after.sources.friction, model.geom_friction[-1, 0]) == ("given", 0.3)
    assert model.body_mass[1] == pytest.approx(0.75)
    assert model.names.startswith(name.encode())


@pytest.mark.parametrize("values", [{"mass": 0}, {"mass": 118}, {"mass": float("nan")}, {"friction": -1}, {"name": ""}])
def test_a_bad_value_changes_nothing(folder, values):
    before = (folder / "asset.json").read_bytes()
    with pytest.raises(InputError, match=next(iter(values))):
        update_asset(folder, **values)
    assert (folder / "asset.json").read_bytes() == before


@pytest.mark.parametrize("name", ["asset.json", "collision.npz", "visual.obj", "texture.png"])
def test_a_truncated_file_is_named(folder, name):
    (folder / name).write_bytes((folder / name).read_bytes()[:300])
    with pytest.raises(InputError, match=name):
        asset = load_asset(folder)
        _ = asset.collision, asset.visual


def test_a_failed_write_leaves_the_old_folder_alone(folder):
    with pytest.raises(OSError, match="disk full"), atomic_folder(folder) as scratch:
        (scratch / "asset.json").write_text("half")
        raise OSError("disk full")
    assert list(folder.parent.iterdir()) == [folder]
    assert load_asset(folder).properties.name == "mug"
