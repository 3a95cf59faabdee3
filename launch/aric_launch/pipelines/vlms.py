"""Opens the VLM that a config names. A local one needs PyTorch, which the simulation side never imports."""

from aric_jax.formats.errors import require_extra
from aric_jax.formats.skills import VlmSettings
from aric_jax.formats.vlm import Vlm
from aric_jax.reward.vlm_client import CachedVlm, RemoteVlm


def open_vlm(settings: VlmSettings) -> Vlm:
    if settings.url:
        return CachedVlm(RemoteVlm(settings))
    require_extra("vlm", "transformers", "torchvision", "num2words")
    from aric_perception.vlm import LocalVlm

    return CachedVlm(LocalVlm(settings.model))
