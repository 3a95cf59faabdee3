import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from aric_jax import InputError, predict, train
from aric_jax.formats.cell import cell_path
from aric_jax.formats.schema import read_values
from aric_robot import RobotFault, deploy

CAMERAS = read_values(cell_path("virtual"))["cameras"]


def events(out, kind):
    return [event for event in map(json.loads, (out / "log.jsonl").read_text().splitlines()) if event["event"] == kind]


def test_a_policy_pushes_the_named_object_among_others_and_logs_its_pushes(aric, bundle, tmp_path):
    flags = "--episodes=4", "--object=Banana", "--others=can,cube", "--goal=0.05,-0.55", "--out=out"
    result = aric("deploy", f"--policy={bundle}", "--cell=virtual", *flags, cwd=tmp_path)
    assert result["episodes"] == 4 and result["success_rate"] >= 0.75 and result["scored_by"] == "virtual cell"
    out = Path(result["report"]).parent
    assert all(event["success"] == event["camera_success"] for event in events(out, "result"))

    # What the camera made of the scene is what training's renderer draws at the pose that was estimated.
    overlaps = []
    for plan in (plan for plan in events(out, "plan") if plan["pose"]):
        names = plan["observation"], plan["observation"].replace("observation", "training")
        seen, trained = (np.asarray(Image.open(out / name)).any(axis=2) for name in names)
        overlaps.append((seen & trained).sum() / (seen | trained).sum())
    assert len(overlaps) > 6 and np.median(overlaps) > 0.8

    # And the other simulator, given the logged poses, agrees with where the pushes ended.
    replayed = predict(bundle / "objects" / "1", result["push_logs"][0], 0.0075, tmp_path / "predicted.csv")
    assert replayed.pushes == result["logged_pushes"] >= 3 and replayed.position_error < 0.015


def test_a_dry_run_draws_a_push_and_moves_nothing(aric, outside_cell, bundle, tmp_path):
    virtual, cell = outside_cell()
    flags = f"--policy={bundle}", f"--cell={cell}", "--dry_run"
    assert "Pass --goal" in aric("deploy", *flags, input="\n", fails=True, cwd=tmp_path)
    result = aric("deploy", *flags, "--goal=0.1,-0.4", input="\n", cwd=tmp_path)
    assert (result["success_rate"], result["episodes"], result["scored_by"]) == (None, 0, None)
    arrow = np.abs(np.asarray(Image.open(result["planned"]), int) - [30, 140, 255]).max(axis=2) < 40
    assert arrow.sum() > 50 and virtual.record()["events"] == []


@pytest.mark.slow
def test_a_plain_colour_camera_will_do(cell_file, tmp_path):
    cell = cell_file(cameras={"top": CAMERAS["top"] | {"depth": False}})
    run = train("push_to_goal", tmp_path / "run", ["brick"], cell, overrides={"training.steps": 6000})
    assert deploy(run.workdir, cell, episodes=3, out=tmp_path / "out").success_rate > 0.5


@pytest.mark.slow
def test_a_tool_is_gripped_and_weighed_in_and_a_drop_fails_its_episode(cell_file, tmp_path):
    run = train("scrubbing", tmp_path / "run", overrides={"training.steps": 3000, "training.validation_episodes": 64})
    result = deploy(run.workdir, cell_file(virtual={"fault": "dropped_tool"}), episodes=3, out=tmp_path / "out")
    assert [event["success"] for event in events(tmp_path / "out", "result")] == [False, True, True]
    assert result.mishaps == 1 and "dropped" in events(tmp_path / "out", "fault")[0]["message"]
    with pytest.raises(InputError, match="its tool is 'brush', and the cell's is 'broom'"):
        deploy(run.workdir, cell_file(tool="broom"))


def test_a_camera_that_is_bumped_stops_the_run(bundle, cell_file, tmp_path):
    with pytest.raises(RobotFault, match="aric calibrate"):
        deploy(bundle, cell_file(virtual={"fault": "bumped_camera"}), episodes=2, out=tmp_path / "out")


@pytest.mark.parametrize(
    ("sections", "arguments", "cause"),
    [
        ({"workspace": {"centre": [0, -0.5], "size": [0.3, 0.4]}}, {}, "its workspace is"),
        ({"table": {"height": -0.1}}, {}, "its camera looked"),
        ({"fingertips": {"thickness": 0.03}}, {}, "its fingertips"),
        ({"cameras": {"top": CAMERAS["top"] | {"depth": False}}}, {}, "had depth"),
        ({"tallest_object": 0.05}, {}, "tallest_object"),
        ({"cameras": CAMERAS | {"wrist": {"mount": "wrist"}}}, {}, "sits on the wrist is unknown"),
        ({}, {"goal": (0.1, 0.1)}, "y from -0.7 to -0.3"),
        ({}, {"object": "bananna"}, "Did you mean 'banana'"),
    ],
)
def test_what_does_not_fit_is_refused_before_anything_starts(bundle, cell_file, tmp_path, sections, arguments, cause):
    with pytest.raises(InputError, match=cause):
        deploy(bundle, cell_file(**sections), out=tmp_path / "out", **arguments)
    assert not (tmp_path / "out").exists()


def test_a_bundle_from_before_robots_runs_and_names_stay_text(tmp_path):
    stored = shutil.copytree(Path(__file__).parents[1] / "learn" / "stored" / "bundle-1", tmp_path / "policy")
    properties = json.loads((stored / "objects/0/asset.json").read_text())
    (stored / "objects/0/asset.json").write_text(json.dumps(properties | {"name": "../<script>x</script>"}))
    result = deploy(stored, "virtual", episodes=1, out=tmp_path / "out")
    assert result.episodes == 1 and "<script>" not in result.report.read_text()
    assert all(path.parent == tmp_path / "out" / "pushes" for path in result.push_logs)
