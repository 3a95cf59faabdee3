"""Check the installation and a cell's devices, and say how to mend each fault. It moves nothing.

Example: aric doctor --cell=lab.yaml
"""

from typing import Any

from absl import flags


def define(values: flags.FlagValues) -> None:
    flags.DEFINE_string("cell", None, "A cell file, or `virtual`.", flag_values=values)


def run(values: flags.FlagValues, _: list[str]) -> Any:
    from aric_robot import doctor

    return doctor(values.cell)


def readable(fields: dict[str, Any]) -> str:
    return "\n".join(f"{each['status']:7}{each['check']:15}{each['detail']}" for each in fields["findings"])
