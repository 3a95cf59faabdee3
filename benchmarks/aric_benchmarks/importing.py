"""`aric bench import`: the time to import each YCB scan."""

import functools
import statistics
import time
from pathlib import Path
from typing import Any

from aric_benchmarks.bench import Bench, run_aric


def run(bench: Bench) -> dict[str, Any]:
    rows = [bench.row(f"import-{name}", functools.partial(_measure, bench, name)) for name in bench.ycb_masses()]
    seconds = [row["seconds"] for row in rows]
    return {"median_seconds": statistics.median(seconds), "slowest_seconds": max(seconds), "meshes": rows}


def _measure(bench: Bench, name: str) -> dict[str, Any]:
    mesh, mass = Path(str(bench.data), "ycb", name, "textured.obj"), bench.ycb_masses()[name]
    begun = time.perf_counter()
    result = run_aric(
        "import", f"--mesh={mesh}", f"--out={bench.out / 'objects' / name}", f"--mass={mass}", "--overwrite"
    )
    return {"name": name, "seconds": time.perf_counter() - begun, "convex_parts": result["convex_parts"]}
