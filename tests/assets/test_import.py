import itertools
import os

import mujoco
import numpy as np
import pytest
import trimesh
from PIL import Image
from scipy import spatial

from aric_jax import InputError, import_mesh
from aric_jax.assets.library import BUILT_IN, built_in, load_objects, write_built_in_mesh
from aric_jax.assets.resting import resting_poses


def inside_parts(asset, points):
    frame = asset.collision.asset_from_body
    local = (np.asarray(points) - frame[:3, 3]) @ frame[:3, :3]
    return np.any([spatial.Delaunay(part).find_simplex(local) >= 0 for part in asset.collision.parts()], axis=0)


def test_a_box_in_millimetres_far_from_its_origin(aric, tmp_path):
    trimesh.creation.box([100, 60, 40]).apply_translation([5e5, -2e5, 3e4]).export(tmp_path / "ma boîte.obj")
    result = aric("import", "--mesh=ma boîte.obj", "--out=box", "--units=mm", cwd=tmp_path)
    assert result["extents"] == pytest.approx([0.1, 0.06, 0.04])
    assert (result["mass_source"], result["steady_poses"], result["path"]) == ("guessed", 6, str(tmp_path / "box"))
    assert 0.03 < result["mass"] < 0.5
    assert np.asarray(Image.open(result["preview"])).std() > 10

    model = mujoco.MjModel.from_xml_path(str(tmp_path / "box" / "model.xml"))
    assert model.body_ipos[1] == pytest.approx([500, -200, 30], abs=2e-4)
    assert aric("asset", f"--object={tmp_path / 'box'}", "--mass=0.4")["mass_source"] == "given"
    assert "already exists" in aric(
        "import", "--mesh=ma boîte.obj", "--out=box", "--units=mm", cwd=tmp_path, fails=True
    )
    assert aric("asset", f"--object={tmp_path / 'box'}")["mass"] == 0.4


def test_a_mug_keeps_its_cavity_and_its_handle_open(tmp_path):
    mug = import_mesh(write_built_in_mesh("mug", tmp_path / "scan"), tmp_path / "mug", mass=0.3)
    angles = np.linspace(0, 2 * np.pi, 24)

    def ring(radius, z):
        return np.column_stack([radius * np.cos(angles), radius * np.sin(angles), np.full(24, z)])

    air = [*ring(0.024, 0.03), *ring(0.024, 0.07), [0, 0, 0.02], [0.049, 0, 0.046]]
    assert not inside_parts(mug, air).any()
    assert inside_parts(mug, [*ring(0.0368, 0.045), [0, 0, 0.003], [0.062, 0, 0.046]]).all()


def test_a_real_scan(ycb, tmp_path):
    can = import_mesh(ycb / "tuna_fish_can" / "textured.obj", tmp_path / "can")
    assert sorted(can.properties.extents) == pytest.approx([0.033, 0.085, 0.085], abs=0.002)
    steady = [pose.down[2] for pose in can.properties.resting_poses if not pose.rolls]
    assert sorted(steady) == pytest.approx([-1, 1], abs=0.01)


def test_a_native_crash_becomes_a_message(tmp_path, monkeypatch):
    trimesh.creation.box([0.1, 0.1, 0.1]).export(tmp_path / "cube.stl")
    (tmp_path / "coacd.py").write_text("import ctypes\nctypes.string_at(0)\n")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    with pytest.raises(InputError, match=r"cube\.stl.*crashed.*SIGSEGV"):
        import_mesh(tmp_path / "cube.stl", tmp_path / "out" / "cube")
    assert not list((tmp_path / "out").iterdir())


def test_a_folder_of_other_files_is_never_replaced(tmp_path):
    trimesh.creation.box([0.1, 0.1, 0.1]).export(tmp_path / "cube.stl")
    with pytest.raises(InputError, match="other files"):
        import_mesh(tmp_path / "cube.stl", tmp_path, overwrite=True)


def test_a_box_rests_on_its_six_faces():
    corners = np.array(list(itertools.product((-0.05, 0.05), (-0.03, 0.03), (-0.02, 0.02))))
    poses = resting_poses(corners, corners)
    assert [pose.height for pose in poses] == pytest.approx([0.02, 0.02, 0.03, 0.03, 0.05, 0.05])
    assert not any(pose.rolls for pose in poses)


def test_a_can_rolls_on_its_side_and_a_ball_always():
    assert [pose.rolls for pose in built_in("can").properties.resting_poses] == [
        abs(pose.down[2]) < 0.5 for pose in built_in("can").properties.resting_poses
    ]
    assert all(pose.rolls for pose in built_in("ball").properties.resting_poses)


def test_the_library_is_varied_and_textured():
    objects = load_objects()
    assert len({tuple(np.round(sorted(asset.properties.extents), 3)) for asset in objects}) == len(BUILT_IN) >= 25
    assert all(asset.visual.texture.std(axis=(0, 1)).max() > 10 for asset in objects)
    assert built_in("can").properties.volume == pytest.approx(np.pi * 0.033**2 * 0.102, rel=0.02)


def test_feet_follow_the_hull_whichever_way_is_down():
    directions = trimesh.util.unitize(np.random.default_rng(0).normal(size=(500, 3)))
    for asset in load_objects():
        feet, hull = asset.collision.feet, asset.collision.part_vertices
        gap = (directions @ hull.T).max(axis=1) - (directions @ feet[:, :3].T + feet[:, 3]).max(axis=1)
        assert np.abs(gap).max() < 0.003, asset.properties.name
