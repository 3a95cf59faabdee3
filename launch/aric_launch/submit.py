"""Train on a Slurm cluster: one run, or a sweep. A run that is pre-empted or out of time is requeued, and resumes.

Example: aric submit --gpus=1 --time=2:00:00 --sweep=seed=0,1,2 -- train --config=push_to_goal --workdir=runs/seeds

Several --sweep flags multiply. Brackets keep a list together, as in --sweep='objects=[mug,banana],brick'.
"""

from typing import Any

from absl import flags

WRAPS_COMMAND = True


def define(values: flags.FlagValues) -> None:
    flags.DEFINE_string("partition", None, "Default: the cluster's.", flag_values=values)
    flags.DEFINE_string("account", None, "Default: yours.", flag_values=values)
    flags.DEFINE_integer("gpus", 0, "On each node. Default: none.", flag_values=values)
    flags.DEFINE_integer("cpus", None, "On each node. Default: the cluster's, often 1.", flag_values=values)
    flags.DEFINE_integer("memory", None, "GB on each node. Default: the cluster's.", flag_values=values)
    flags.DEFINE_integer("nodes", 1, "For each run, with one process on each.", flag_values=values)
    flags.DEFINE_string("time", "60", "Until a run is requeued: minutes, H:MM:SS or D-H:MM:SS.", flag_values=values)
    flags.DEFINE_multi_string("setup", [], "A line of shell that the job runs first. Repeatable.", flag_values=values)
    flags.DEFINE_multi_string("sweep", [], "KEY=A,B for a flag of train or config.a.b. Repeatable.", flag_values=values)
    flags.DEFINE_bool("dry_run", False, "Print the script, and submit nothing.", flag_values=values)


def run(values: flags.FlagValues, command: list[str]) -> Any:
    from aric_launch.cluster.submission import Resources, submit

    resources = Resources(
        values.partition, values.account, values.gpus, values.cpus, values.memory, values.nodes, values.time
    )
    return submit(command, resources, values.sweep, values.setup, values.dry_run)


def readable(fields: dict[str, Any]) -> str:
    if fields["dry_run"]:
        return fields["script"]
    rows = [f"job {job['id']}: {job['workdir']}" for job in fields["jobs"]]
    comparison = [f"comparison, as runs end: {fields['comparison']}"] if fields["comparison"] else []
    return "\n".join([*rows, f"logs: {fields['logs']}", *comparison])
