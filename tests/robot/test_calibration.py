import os
from pathlib import Path

import numpy as np
import pytest
import yaml
from scipy.spatial.transform import Rotation

from aric_benchmarks.deployment import SECOND_CELL
from aric_jax import InputError
from aric_jax.formats import transforms
from aric_jax.formats.cell import load_cell, read_cell
from aric_robot import calibrate, doctor, write_cell

FLANGE_FROM_CAMERA = transforms.from_vector([0.03, -0.08, 0.05, 0.2, -0.1, 1.5])


def test_a_new_cell_is_calibrated_to_a_millimetre_and_a_fifth_of_a_degree(aric, tmp_path):
    (tmp_path / "truth.yaml").write_text(yaml.safe_dump(SECOND_CELL))
    cell = Path(aric("cell", "--out=lab.yaml", "--address=virtual", "--truth=truth.yaml", cwd=tmp_path)["path"])
    comments = [line.split("#", 1)[1] for line in cell.read_text().splitlines() if "#" in line]
    assert "0.88" not in cell.read_text()
    with pytest.raises(InputError, match="aric calibrate --camera=top"):
        load_cell(cell)
    assert {"cell file", "camera top"} <= {each.check for each in doctor(cell).findings if each.status == "fault"}

    for name in ("top", "wrist"):
        result = aric("calibrate", f"--cell={cell}", f"--camera={name}", "--poses=16")
        assert (
            result["residual"] < 0.001 and result["true_error"][0] < 0.001 and result["true_error"][1] < np.radians(0.2)
        )
    found = load_cell(cell)
    assert found.table.height == pytest.approx(0.06, abs=0.001) and found.table.normal[0] == pytest.approx(
        0.01, abs=0.002
    )
    assert found.cameras["wrist"].lens.fl_x == pytest.approx(580, rel=0.003)
    assert found.cameras["wrist"].distortion[0] == pytest.approx(0.1, abs=0.02)
    assert all(comment in cell.read_text() for comment in comments)
    assert Path(result["board"]).read_bytes().startswith(b"%PDF") and aric("doctor", f"--cell={cell}")["ok"]

    moved = yaml.safe_load((tmp_path / "truth.yaml").read_text())
    moved["cameras"]["top"]["world_from_camera"][1][3] += 0.012
    (tmp_path / "truth.yaml").write_text(yaml.safe_dump(moved))
    assert ["bumped" in each.detail for each in doctor(cell).findings if each.status == "fault"] == [True]


def logs(folder, turns, delay=None):
    """Writes what a wrist camera would record, as the hand turns by `turns` about each of its axes."""

    def hand(times):
        waves = np.sin(np.outer(times, [0.5, 0.7, 0.9, 1.1, 0.8, 1.7]) + np.arange(6) + 0.02 * times[:, None] ** 2)
        return transforms.from_vector([0.1, -0.5, 0.4, np.pi, 0, 0]) @ transforms.from_vector(
            waves * [0.1, 0.1, 0.1, *turns]
        )

    hand_times, camera_times = (
        (np.arange(20.0),) * 2 if delay is None else (np.arange(0, 30, 0.02), np.arange(1, 28, 0.033))
    )
    noise = transforms.from_vector(np.random.default_rng(0).normal(0, 3e-4, (len(camera_times), 6)))
    camera = transforms.from_vector([0, 0.4, 0, 0, 0, 1]) @ hand(camera_times) @ FLANGE_FROM_CAMERA @ noise
    for name, times, poses in (("hand", hand_times, hand(hand_times)), ("camera", camera_times + (delay or 0), camera)):
        rows = np.column_stack([times + 1.7e9, poses[:, :3, 3], Rotation.from_matrix(poses[:, :3, :3]).as_quat()])
        np.savetxt(folder / f"{name}.csv", rows, delimiter=",")
    return {"hand_poses": folder / "hand.csv", "camera_poses": folder / "camera.csv"}


@pytest.mark.parametrize("delay", [None, 4321.234])
def test_recorded_poses_give_the_camera_whether_or_not_their_clocks_agree(cell_file, tmp_path, delay):
    cell = cell_file(robot={})
    before = cell.read_text()
    result = calibrate(cell, "wrist", **logs(tmp_path, (0.4, 0.4, 0.6), delay))
    distance, angle = transforms.separation(read_cell(cell).cameras["wrist"].mount_from_camera, FLANGE_FROM_CAMERA)
    assert distance < 0.001 and angle < 0.002 and 1e-4 < result.residual < 0.002
    assert result.time_offset == (delay and pytest.approx(-delay, abs=0.003))
    assert (tmp_path / "cell.previous.yaml").read_text() == before


@pytest.mark.parametrize(
    ("camera", "turns", "cause"),
    [
        ("wrist", (0, 0, 0), "barely turns"),
        ("wrist", (0.01, 0, 0.8), "one axis only"),
        ("top", (0.4, 0.4, 0.6), "`mount` is not fixed"),
    ],
)
def test_poses_that_cannot_be_trusted_change_nothing(cell_file, tmp_path, camera, turns, cause):
    cell = cell_file()
    before = cell.read_text()
    with pytest.raises(InputError, match=cause):
        calibrate(cell, camera, **logs(tmp_path, turns))
    assert cell.read_text() == before


@pytest.mark.skipif("ARIC_DATA" not in os.environ, reason="ARIC_DATA is not set")
def test_real_recordings_are_explained_to_a_few_millimetres():
    data = Path(os.environ["ARIC_DATA"], "handeye")
    result = calibrate(
        "virtual", "wrist", hand_poses=data / "hand_in_base.csv", camera_poses=data / "camera_in_target.csv"
    )
    assert result.residual < 0.006 and result.residual_angle < np.radians(1) and result.path is None


def test_a_new_cell_file_has_no_address_and_replaces_nothing(tmp_path):
    assert read_cell(write_cell(tmp_path / "lab.yaml", centre=(0.5, 0))).robot.address is None
    with pytest.raises(InputError, match="new file"):
        write_cell(tmp_path / "lab.yaml")


def test_the_doctor_names_each_fault_and_moves_nothing(outside_cell):
    virtual, cell = outside_cell()
    assert doctor(cell).ok
    for fault in ("protective_stop", "gripper_fault", "frozen_camera"):
        virtual.inject(fault)
    faults = {each.check: each.detail for each in doctor(cell).findings if each.status == "fault"}
    assert "unlock" in faults["arm"] and "activate it again" in faults["gripper"] and "frozen" in faults["camera top"]
    assert all(event["event"].startswith("fault") for event in virtual.record()["events"])
