"""Show an asset, or set its name, mass or friction.

Example: aric asset --object=objects/mug --mass=0.118
"""

from typing import TYPE_CHECKING, Any

from absl import flags

from aric_launch import common_flags

if TYPE_CHECKING:
    from aric_jax.formats.asset import Asset


def define(values: flags.FlagValues) -> None:
    common_flags.path(values, "object", "The asset folder.")
    flags.DEFINE_string("name", None, "What reports call it.", flag_values=values)
    flags.DEFINE_float("mass", None, "In kilograms.", flag_values=values)
    flags.DEFINE_float("friction", None, "Against your table. Training then stays near it.", flag_values=values)


def run(values: flags.FlagValues, _: list[str]) -> dict[str, Any]:
    from aric_jax.formats.asset import update_asset

    return describe(update_asset(values.object, values.name, values.mass, values.friction))


def describe(asset: "Asset") -> dict[str, Any]:
    properties = asset.properties
    return {
        "path": asset.path,
        "name": properties.name,
        "extents": properties.extents,
        "mass": properties.mass,
        "mass_source": properties.sources.mass,
        "friction": properties.friction,
        "friction_source": properties.sources.friction,
        "steady_poses": sum(not pose.rolls for pose in properties.resting_poses),
        "convex_parts": len(asset.collision.part_sizes),
    }
