"""Find the 6D pose of a known object in an RGB-D frame.

Example: aric pose --object=objects/mug --rgb=color.png --depth=depth.png --camera=camera.json
"""

from typing import Any

from absl import flags

from aric_launch import common_flags


def define(values: flags.FlagValues) -> None:
    common_flags.path(values, "object", "An asset folder, or a built-in name.")
    common_flags.path(values, "rgb", "The colour image.")
    common_flags.path(values, "depth", "The depth image, in the same pixels.")
    common_flags.path(values, "camera", "A camera file: JSON, or a ROS camera_info.")
    flags.DEFINE_string("mask", None, "Bright where the object shows. Default: SAM 2 looks.", flag_values=values)
    flags.DEFINE_string("estimate", None, "Check a pose file of FoundationPose or SAM-6D instead.", flag_values=values)


def run(values: flags.FlagValues, _: list[str]) -> Any:
    from aric_perception.requirements import require_perception

    require_perception()
    from aric_jax.assets.library import load_objects
    from aric_perception.pose.frame import pose

    return pose(
        load_objects([values.object])[0].path, values.rgb, values.depth, values.camera, values.mask, values.estimate
    )
