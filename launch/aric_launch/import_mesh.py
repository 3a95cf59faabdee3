"""Turn a mesh file into a simulation-ready asset folder.

Example: aric import --mesh=scans/mug.obj --out=objects/mug --mass=0.12
"""

from typing import Any

from absl import flags

from aric_launch import common_flags
from aric_launch.asset import describe


def define(values: flags.FlagValues) -> None:
    common_flags.path(values, "mesh", "An OBJ, STL, PLY or GLB file.")
    common_flags.path(values, "out", "The asset folder to create.")
    flags.DEFINE_float("mass", None, "In kilograms. Default: guessed from the volume.", flag_values=values)
    flags.DEFINE_string("units", "m", "Of the mesh: m, cm or mm.", flag_values=values)
    flags.DEFINE_string("name", None, "What to call the object. Default: the folder's name.", flag_values=values)
    common_flags.overwrite(values, "an asset")


def run(values: flags.FlagValues, _: list[str]) -> dict[str, Any]:
    from aric_jax.assets.importer import import_mesh

    asset = import_mesh(values.mesh, values.out, values.mass, values.units, values.name, values.overwrite)
    return describe(asset) | {"preview": asset.path / "preview.png"}
