"""`aric COMMAND [flags]`. A command's module is loaded only when it runs, so that help is instant."""

import dataclasses
import importlib
import importlib.metadata
import json
import logging
import os
import signal
import sys
from collections.abc import Sequence
from types import ModuleType
from typing import Any

from absl import flags

from aric_jax.formats.errors import InputError, suggestion
from aric_jax.learn.interrupts import signals_kept
from aric_launch import parsing
from aric_robot.faults import RobotFault

COMMANDS = {
    "demo": "demo",
    "import": "import_mesh",
    "reconstruct": "reconstruct",
    "register": "register",
    "scan": "scan",
    "asset": "asset",
    "pose": "pose",
    "record": "record",
    "scene": "scene",
    "train": "train",
    "submit": "submit",
    "compare": "compare",
    "fetch": "fetch",
    "eval": "evaluate",
    "export": "export",
    "cell": "cell",
    "calibrate": "calibrate",
    "deploy": "deploy",
    "identify": "identify",
    "predict": "predict",
    "doctor": "doctor",
    "bench": "bench",
}
"""Each command's module, which has `define(values)` for its flags and `run(values, rest)` for its result."""


def main(argv: Sequence[str] | None = None) -> int:
    name, *arguments = (sys.argv[1:] if argv is None else argv) or ["--help"]
    if name in ("--help", "-h", "help"):
        print(_overview())
        return 0
    if name == "--version":
        print(importlib.metadata.version("aric"))
        return 0
    try:
        if name not in COMMANDS:
            raise InputError(f"unknown command. {suggestion(name, COMMANDS)}")
        with signals_kept():
            return _run(_module(name), arguments)
    except (InputError, RobotFault, flags.Error, OSError) as error:
        print(f"aric {name}: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT


def _module(name: str) -> ModuleType:
    return importlib.import_module(f"aric_launch.{COMMANDS[name]}")


def _overview() -> str:
    rows = [f"  {name:13}{str(_module(name).__doc__).splitlines()[0]}" for name in COMMANDS]
    return "\n".join(["Usage: aric COMMAND [flags]", "", *rows, "", "`aric COMMAND --help` shows a command's flags."])


def _run(module: ModuleType, arguments: list[str]) -> int:
    if {"--help", "-h"} & set(arguments):
        known = parsing.defined(module)
        print(module.__doc__, "Flags:", *(_flag_help(known[name]) for name in known), sep="\n")
        return 0
    values, rest = parsing.parse(module, arguments)

    handler = logging.StreamHandler()
    for package in ("aric_jax", "aric_perception", "aric_robot", "aric_launch", "aric_benchmarks"):
        logger = logging.getLogger(package)
        logger.handlers, logger.propagate = [handler], False
        logger.setLevel(logging.INFO)
    logging.getLogger("absl").setLevel(logging.CRITICAL)  # Orbax logs each error, several times, before it raises it
    # Leaving by an exception lets half-written folders be cleared away.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    # Libraries print, some from C. Standard output is kept for the result.
    with os.fdopen(os.dup(1), "w", encoding=sys.stdout.encoding, errors="backslashreplace") as output:
        os.dup2(2, 1)
        result = module.run(values, rest)
        fields = (
            dataclasses.asdict(result) if dataclasses.is_dataclass(result) and not isinstance(result, type) else result
        )
        readable = getattr(module, "readable", _readable)
        print(json.dumps(fields, default=str) if values.json else readable(fields), file=output)
    return int(fields.get("ok") is False)


def _flag_help(flag: flags.Flag) -> str:
    default = "" if flag.default in (None, False, []) else f" Default: {flag.default}."
    return f"  --{flag.name:15}{flag.help}{default}"


def _readable(fields: dict[str, Any]) -> str:
    def text(value: Any) -> str:
        if isinstance(value, dict):
            return ", ".join(f"{key} {text(item)}" for key, item in value.items())
        if isinstance(value, list | tuple):
            nested = any(isinstance(item, dict) for item in value)
            return "".join(f"\n  {text(item)}" for item in value) if nested else " ".join(map(text, value))
        return f"{value:.4g}" if isinstance(value, float) else str(value)

    return "\n".join(f"{key}: {text(value)}" for key, value in fields.items() if value not in (None, []))
