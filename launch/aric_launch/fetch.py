"""Cache the weights of SAM 2 and DINOv2, for nodes without a network.

Example: aric fetch --vlm

HF_HOME moves the cache. Set HF_HUB_OFFLINE=1 on the nodes.
"""

from typing import Any

from absl import flags


def define(values: flags.FlagValues) -> None:
    flags.DEFINE_bool("vlm", False, "Also the small VLM (2 GB).", flag_values=values)
    flags.DEFINE_list("models", [], "Further names on Hugging Face, separated by commas.", flag_values=values)


def run(values: flags.FlagValues, _: list[str]) -> dict[str, Any]:
    from aric_launch.cluster.weights import fetch

    return {"models": [{"name": name, "path": path} for name, path in fetch(values.vlm, values.models).items()]}
