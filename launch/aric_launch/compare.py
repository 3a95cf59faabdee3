"""Compare training runs, finished or not, in one table and one plot.

Example: aric compare --workdirs=runs/mug,runs/banana --out=comparison.html
"""

from typing import Any

from absl import flags

from aric_launch import common_flags


def define(values: flags.FlagValues) -> None:
    common_flags.path(values, "workdirs", "Workdirs, or folders of them such as a sweep's, separated by commas.")
    help_text = "Default: comparison.html, in the sweep's folder if just one is named, or else here."
    flags.DEFINE_string("out", None, help_text, flag_values=values)


def run(values: flags.FlagValues, _: list[str]) -> Any:
    from aric_launch.cluster.comparison import compare

    return compare([name for name in values.workdirs.split(",") if name], values.out)


def readable(fields: dict[str, Any]) -> str:
    width, rows = max(len(run["name"]) for run in fields["runs"]), []
    for run in fields["runs"]:
        success = "" if run["validation_success"] is None else f"{run['validation_success']:.1%}"
        rows.append(f"{run['name']:{width}}  {run['state']:14}{run['env_steps']:>12,} steps{success:>8}")
    return "\n".join([*rows, f"page: {fields['page']}"])
