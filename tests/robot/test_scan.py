import json

import numpy as np
import pytest
import trimesh

from aric_benchmarks.photographs import standing
from aric_benchmarks.scanning import scanned
from aric_jax import InputError, import_mesh, train
from aric_jax.assets.library import load_objects, write_built_in_mesh
from aric_jax.formats import transforms
from aric_jax.formats.cell import load_cell
from aric_jax.sim import kinematics
from aric_perception.geometry.meshes import Mesh
from aric_robot import RobotFault, reprocess, scan
from aric_robot.faults import Unsafe
from aric_robot.safety.body import Body
from aric_robot.safety.envelope import Envelope
from aric_robot.safety.heights import Clearing
from aric_robot.scanning import tipping, viewpoints
from aric_robot.scanning.history import History

CELL, NOTHING = load_cell("virtual"), np.zeros((0, 3))


def box(sides, x=0.0):
    solid = trimesh.creation.box(sides).subdivide().subdivide().subdivide()
    return Mesh(solid.vertices + np.array([x, 0, sides[2] / 2]), solid.faces)


def test_only_what_can_fall_safely_is_tipped():
    slab = [0.03, 0.08, 0.12]
    assert sorted(round(np.cos(tip.push[2])) for tip in tipping.tips(box(slab), NOTHING, CELL)) == [-1, 1]
    assert [round(np.cos(tip.push[2])) for tip in tipping.tips(box(slab, 0.12), NOTHING, CELL)] == [-1]
    assert not list(tipping.tips(box(slab, 0.12), np.array([[0.03, 0, 0.02]]), CELL))
    mug, can = (Mesh(*standing(each)[:2]) for each in load_objects(["mug", "can"]))
    vase = Mesh(mug.vertices * [0.4, 0.7, 1.5], mug.faces)
    assert not any(map(tipping.may_tip, [vase, can, box([0.08, 0.1, 0.05]), box([0.05, 0.1, 0.3])]))


def test_the_arm_goes_below_the_tallest_object_only_where_it_was_seen_clear():
    envelope, body, lens = Envelope(CELL), Body(CELL, [0]), CELL.top_camera.lens
    high, low = (
        envelope.reach(transforms.rigid(np.diag([1, -1, -1]), (0, -0.5, z)), kinematics.TOOL_DOWN) for z in (0.32, 0.16)
    )
    clear = Clearing(0.1, transforms.inverse(CELL.table_from_camera), lens, np.full((lens.h, lens.w), 0.7))
    envelope.viewing(clear).swing(body, CELL.limits.pushing, high, low)
    for unseen in (None, clear._replace(lowest=0.2), clear._replace(free=0 * clear.free)):
        with pytest.raises(Unsafe, match="not seen it clear"):
            envelope.viewing(unseen).swing(body, CELL.limits.pushing, high, low)


def test_views_go_where_the_missing_surface_faces():
    aims = [transforms.turned("z", angle) @ transforms.turned("x", -2.2) for angle in np.arange(24) * np.pi / 12]
    candidates = [viewpoints.Viewpoint(np.zeros(6), aim @ transforms.rigid(position=(0, 0, -0.4))) for aim in aims]
    cloud = (mesh := box([0.05, 0.05, 0.05])).sample(600)

    def from_the_right(missing):
        return sum(view.table_from_camera[0, 3] > 0.15 for view in viewpoints.choose(candidates, 5, missing))

    assert from_the_right(viewpoints.Missing(cloud.only(cloud.normals[:, 0] > 0.9), [mesh])) > from_the_right(None)


def test_an_empty_table_and_a_dry_run(tmp_path):
    assert scan("virtual", tmp_path / "scan", objects=["can"], dry_run=True).planned.is_file()
    assert scan("virtual", tmp_path / "scan", objects=[], pushes=0).objects == []
    assert reprocess(tmp_path / "scan", tmp_path / "again").rounds == 1
    with pytest.raises(InputError, match="holds other files"):
        scan("virtual", tmp_path)


def test_a_box_is_scanned_tipped_and_merged_across_a_fault(tmp_path, monkeypatch):
    overrides = {"training.steps": 64, "training.validation_episodes": 8, "task.most_objects": 1}
    policy = train("repose", tmp_path / "policy", ["brick"], overrides=overrides).workdir
    process, faults = History._process, [1]

    def failing(self, number):
        if number in faults:
            raise RobotFault(f"in round {faults.pop()}")
        return process(self, number)

    def scan_twice(*arguments, **options):
        with pytest.raises(RobotFault, match="in round 1"):
            scan(*arguments, **options)
        return scan(*arguments, **options)

    monkeypatch.setattr(History, "_process", failing)
    monkeypatch.setattr("aric_benchmarks.scanning.scan", scan_twice)
    options = {"upright": True, "policy": policy, "reposings": 1, "views": 12, "threshold": 1}
    trimesh.load_mesh(write_built_in_mesh("cereal_box", tmp_path / "mesh")).apply_scale(0.55).export(
        tmp_path / "box.glb"
    )
    row = scanned(tmp_path / "cell", [import_mesh(tmp_path / "box.glb", tmp_path / "box", mass=0.1)], 0, **options)
    first, second = row["objects"]["box"]
    assert json.loads((tmp_path / "cell/scan/scan.json").read_text())["rounds"][1]["pushes"][0]["tipping"]
    assert second["news"] == "merged" and second["true_coverage"] > max(first["true_coverage"], 0.97)
    assert second["whole_chamfer"] < 0.001 and row["struck"] == [] and len(row["assets"]) == 1
