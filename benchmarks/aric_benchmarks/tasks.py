"""`aric bench tasks`: `scrubbing`, `push_with_stick` and `repose`, on built-in objects and, with data, on YCB's."""

import functools
from typing import Any

from aric_benchmarks.bench import YCB_FOUR, Bench
from aric_benchmarks.success import evaluated, trained, untrained
from aric_jax.assets.library import BUILT_IN

_SECONDS = 300
_EPISODES, _MJX_EPISODES = 1000, 256


def run(bench: Bench) -> dict[str, Any]:
    runs: dict[str, tuple[str, list[str]]] = {
        "scrubbing": ("scrubbing", ["block"]),
        "push_with_stick": ("push_with_stick", list(BUILT_IN)),
        "repose": ("repose", list(BUILT_IN)),
    }
    if bench.data:
        runs["push_with_stick_ycb"] = "push_with_stick", [str(bench.ycb(name)) for name in YCB_FOUR]
        runs["repose_ycb"] = "repose", [str(bench.ycb(name)) for name in bench.ycb_masses()]
    rows = {name: _rows(bench, name, *run) for name, run in runs.items()}
    for name, other in (("repose", "repose_ycb"), ("repose_ycb", "repose")) if bench.data else ():
        unseen = functools.partial(evaluated, bench, name, _EPISODES, f"--objects={','.join(runs[other][1])}")
        rows[name]["on_the_other_objects"] = bench.row(f"tasks-{name}-unseen", unseen)
    return rows


def _rows(bench: Bench, name: str, preset: str, objects: list[str]) -> dict[str, Any]:
    flags = f"--config={preset}", f"--objects={','.join(objects)}", f"--max_seconds={_SECONDS}"
    return {
        "trained": bench.row(f"tasks-{name}", lambda: trained(bench, name, _EPISODES, *flags)),
        "on_mjx": bench.row(f"tasks-{name}-mjx", lambda: evaluated(bench, name, _MJX_EPISODES, "--physics=mjx")),
        "untrained": bench.row(f"tasks-{name}-untrained", lambda: untrained(preset, objects, _MJX_EPISODES)),
    }
