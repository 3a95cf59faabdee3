import json
import subprocess
import sys

import pytest

from aric_benchmarks import gpu, rates
from aric_benchmarks.bench import Bench
from aric_jax.assets.library import load_objects

HEAVY = ["brax", "coacd", "cv2", "fast_simplification", "gymnasium", "igl", "imageio_ffmpeg", "open3d", "torch", "warp"]


def test_a_rate_is_the_work_over_the_usual_time_and_the_first_call_is_compilation(monkeypatch):
    clock = iter([0, 5.25, 10, 10.25, 20, 20.25])
    monkeypatch.setattr("time.perf_counter", lambda: next(clock))
    assert rates.timed(lambda: None, steps=100) == {"steps_per_second": 400, "compile_seconds": 5}


def test_past_the_deadline_only_finished_rows_are_given(tmp_path):
    bench = Bench(None, tmp_path)
    bench.row("gpu-rendering-8", lambda: {"rendering": {"frames_per_second": 3}})
    found, left_out = gpu.sweep(bench, (8,), deadline=0)
    assert found == {"rendering": [{"environments": 8, "frames_per_second": 3}]}
    assert "physics-8" in left_out and "rendering-8" not in left_out


@pytest.mark.slow
def test_every_part_is_measured_without_the_heavy_libraries(tmp_path):
    load_objects(["brick", "can", "l_block", "banana", "mug"])
    code = (
        "import json, math, pathlib, sys\n"
        "class Absent:\n"
        "    def find_spec(name, *_):\n"
        f"        if name in {HEAVY}: raise ModuleNotFoundError(name=name)\n"
        "sys.meta_path.insert(0, Absent)\n"
        "from aric_benchmarks import bench, gpu\n"
        "print(json.dumps(gpu.sweep(bench.Bench(None, pathlib.Path(sys.argv[1])), (32,), math.inf)[0]))"
    )
    found = json.loads(
        subprocess.check_output([sys.executable, "-c", code, tmp_path]).splitlines()[-1]
    )  # MJX prints too
    assert {"physics", "stock_mjx", "rendering", "update", "end_to_end", "reward_model", "relabelling"} < set(found)
    assert all(value > 0 for (row,) in found.values() for key, value in row.items() if key.endswith("per_second"))
