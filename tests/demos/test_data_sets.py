import json
import os
import socket
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
import requests
import yaml

from aric_jax import InputError
from aric_jax.demos.keys import find_keys
from aric_jax.demos.recorded import open_recording
from aric_jax.formats import lerobot
from aric_jax.formats.skills import VlmSettings
from aric_jax.learn.skills.config import load_skill_config
from aric_jax.reward.vlm_client import RemoteVlm

SMALL_VLM = "HuggingFaceTB/SmolVLM2-256M-Video-Instruct"
DEPTH = np.random.default_rng(0).integers(300, 3000, (60, 48, 64), dtype=np.uint16)
RGB = np.broadcast_to(np.arange(60, dtype=np.uint8)[:, None, None, None] * 4, (60, 48, 64, 3))


def foreign(root, episodes=2):
    """Two seconds at 30 Hz, as a UR controller gives them: the flange in millimetres, and the gripper in counts."""
    height, counts = np.linspace(400, 341, 60), np.interp(np.arange(60), [15, 24, 45, 54], [0, 140, 140, 0])
    state = np.column_stack([np.tile([100, -500], (60, 1)), height, np.tile([np.pi, 0, 0], (60, 1)), counts])
    for _ in range(episodes):
        vectors = {"state": lerobot.Vectors(["x", "y", "z", "rx", "ry", "rz", "grip"], state)}
        lerobot.append_episode(root, 30, "Lift <it>", vectors, ("front", RGB), ("front_depth", DEPTH))
    motion = {
        "position": {"column": "state", "at": ["x", "y", "z"], "scale": 0.001},
        "rotation": {"column": "state", "at": [3, 4, 5]},
        "rotation_kind": "RotVec",
        "gripper": {"column": "state", "at": ["grip"], "open": 0, "closed": 280},
    }
    (root / "columns.yaml").write_text(
        yaml.safe_dump({"rgb": "front", "depth": "front_depth", "tcp": 0, "state": motion})
    )
    return root


@pytest.fixture(scope="module")
def outside():
    if "ARIC_OUTSIDE" not in os.environ:
        pytest.skip("ARIC_OUTSIDE names no environment with lerobot and transformers[serving]; see `make test-outside`")
    return Path(os.environ["ARIC_OUTSIDE"], "bin")


def test_a_data_set_from_elsewhere_is_read_by_its_columns(tmp_path):
    recording = open_recording(foreign(tmp_path), "virtual", tmp_path / "columns.yaml")
    track = recording.track(1)
    assert track.hands[:, 2] == pytest.approx(0.4 - 0.2448 - 0.003 * np.arange(20), abs=1e-6)
    assert track.hands[0, [0, 1, 3, 4, 5]] == pytest.approx([0.1, 0, 0, 0, 0], abs=1e-6)
    assert track.targets[:-1] == pytest.approx(track.hands[1:]) and track.widths.min() == pytest.approx(0.07)
    assert [tuple(key) for key in find_keys(load_skill_config("stack_cans").task, track)] == [(5, 13), (15, 15)]
    depths = np.array(list(recording.dataset.images("front_depth", 1, depth=True)))
    assert np.array_equal(np.round(1000 * depths), DEPTH)
    assert np.abs(np.array(list(recording.dataset.images("front", 1)), int) - RGB).max() <= 3


def test_what_is_wrong_with_a_data_set_is_named(tmp_path):
    columns = foreign(tmp_path, 1) / "columns.yaml"
    good = columns.read_text()
    with pytest.raises(InputError, match="--columns"):
        open_recording(tmp_path)
    for old, new, cause in [("0.001", "1.0", "metres from it"), ("grip\n", "gripp\n", "Did you mean 'grip'")]:
        columns.write_text(good.replace(old, new))
        with pytest.raises(InputError, match=cause):
            open_recording(tmp_path, "virtual", columns).track(0)
    columns.write_text(good)
    with pytest.raises(InputError, match="was calibrated at 480 rows"):
        next(open_recording(tmp_path, "virtual", columns).frames(0))
    table = next(tmp_path.glob("data/*/*.parquet"))
    table.write_bytes(table.read_bytes()[:999])
    with pytest.raises(InputError, match="episode 0 cannot be read"):
        open_recording(tmp_path, "virtual", columns).track(0)


@pytest.mark.parametrize(
    ("task", "cause"),
    [
        ({"skills": [{"skill": "place", "object": "a", "target": "b"}]}, "`pick` must come first"),
        ({"skills": [{"skill": "pick", "object": "mugg"}], "roles": {"mug": {}}}, "Did you mean 'mug'"),
        ({"skills": [{"skill": "pick", "object": "a", "template": "pik"}]}, "Did you mean 'pick'"),
        ({"skills": [{"skill": "pick", "object": "a", "distance": 10}]}, "lengths are in metres"),
    ],
)
def test_a_task_file_that_cannot_work_is_refused(tmp_path, task, cause):
    (tmp_path / "task.yaml").write_text(yaml.safe_dump({"task": task}))
    with pytest.raises(InputError, match=cause):
        load_skill_config(tmp_path / "task.yaml")


def test_lerobot_reads_ours_and_we_read_what_it_writes(outside, tmp_path):
    script = """if True:
        import json, sys, numpy as np
        from lerobot.datasets.lerobot_dataset import LeRobotDataset
        ours = LeRobotDataset("a/b", root=sys.argv[1], video_backend="pyav")
        row = ours[67]
        values = row["front"].mean(), row["front_depth"][0], row["state"]
        print(json.dumps([len(ours), row["task"], *(each.tolist() for each in values)]))
        axes, marks = ["height", "width", "channels"], {"is_depth_map": True}
        features = {
            "observation.images.c": {"dtype": "video", "shape": (64, 64, 3), "names": axes},
            "observation.images.d": {"dtype": "video", "shape": (64, 64, 1), "names": axes, "info": marks},
            "action": {"dtype": "float32", "shape": (2,), "names": ["a", "b"]},
        }
        theirs = LeRobotDataset.create("a/c", 10, features=features, root=sys.argv[2])
        for step in range(24):
            images = np.full((64, 64, 3), 10 * step, np.uint8), np.full((64, 64, 1), 500 + 20 * step, np.uint16)
            theirs.add_frame(dict(zip(features, [*images, np.float32([step, 1])]), task="t"))
            if step % 12 == 11:
                theirs.save_episode(parallel_encoding=False)
        theirs.finalize()
    """
    command = [outside / "python", "-c", script, foreign(tmp_path / "ours"), tmp_path / "theirs"]
    printed = subprocess.run(
        command, stdout=subprocess.PIPE, check=True, env=os.environ | {"HF_HUB_OFFLINE": "1"}
    ).stdout
    count, task, brightness, depth, state = json.loads(printed.splitlines()[0])
    assert (count, task) == (120, "Lift <it>") and np.array_equal(depth, DEPTH[7]) and state[2] == pytest.approx(393)
    assert brightness == pytest.approx(28 / 255, abs=0.01)
    theirs, steps = lerobot.Dataset(tmp_path / "theirs"), np.arange(12, 24)
    assert theirs.numbers("action", 1)[:, 0].tolist() == steps.tolist()
    assert [each.mean() for each in theirs.images("observation.images.c", 1)] == pytest.approx(10 * steps, abs=4)
    assert [each.mean() for each in theirs.images("observation.images.d", 1, depth=True)] == pytest.approx(
        0.5 + 0.02 * steps, abs=0.002
    )


def test_a_real_vlm_answers_alike_through_its_server_and_locally(outside):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    prompt, red = "What colour is this image? Answer with one word.", np.full((64, 64, 3), (220, 20, 20), np.uint8)
    script = (
        "import numpy as np; from aric_perception.vlm import LocalVlm\n"
        f"print(LocalVlm({SMALL_VLM!r}).ask([np.full((64, 64, 3), (220, 20, 20), np.uint8)], {prompt!r}, 4).text)"
    )
    root = Path(__file__).parents[2]
    local = subprocess.check_output(
        [outside / "python", "-c", script], text=True, env=os.environ | {"PYTHONPATH": f"{root}:{root}/perception"}
    )
    with subprocess.Popen([outside / "transformers", "serve", "--host=127.0.0.1", f"--port={port}"]) as server:
        try:
            while server.poll() is None:
                try:
                    requests.get(f"http://127.0.0.1:{port}/health", timeout=5)
                    break
                except requests.ConnectionError:
                    time.sleep(0.5)
            served = (
                RemoteVlm(VlmSettings(model=SMALL_VLM, url=f"http://127.0.0.1:{port}/v1")).ask([red], prompt, 4).text
            )
        finally:
            server.kill()
    assert "red" in served.lower() and "red" in local.lower()
