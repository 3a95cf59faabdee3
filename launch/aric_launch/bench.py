"""Reproduce a published figure, beside its peer.

Example: aric bench throughput --data=data

Benchmarks: import, success, tasks, learning, throughput, mjx, pushes, deploy, reconstruction, registration, scan,
pose, replay, prism, gpu. docs/benchmarks.md gives their methods.
"""

import importlib
from typing import Any

from absl import flags

from aric_jax.formats.errors import InputError, suggestion

TAKES_ARGUMENTS = True

_MODULES = {
    "import": "importing",
    "success": "success",
    "learning": "learning",
    "throughput": "throughput",
    "mjx": "mjx",
    "tasks": "tasks",
    "pushes": "pushes",
    "deploy": "deployment",
    "reconstruction": "reconstruction",
    "registration": "registration",
    "scan": "scanning",
    "pose": "poses",
    "replay": "replay",
    "prism": "prism",
    "gpu": "gpu",
}


def define(values: flags.FlagValues) -> None:
    flags.DEFINE_string("data", None, "A folder that holds ycb/. Default: built-in objects.", flag_values=values)
    help_text = "Where finished rows are kept; a rerun with the same folder resumes. Default: a temporary one."
    flags.DEFINE_string("out", None, help_text, flag_values=values)


def run(values: flags.FlagValues, rest: list[str]) -> dict[str, Any]:
    if len(rest) != 1 or rest[0] not in _MODULES:
        raise InputError(f"name one benchmark. {suggestion(' '.join(rest), _MODULES)}")
    from aric_benchmarks.bench import open_bench

    with open_bench(values.data, values.out) as bench:
        return importlib.import_module(f"aric_benchmarks.{_MODULES[rest[0]]}").run(bench) | bench.machine()
