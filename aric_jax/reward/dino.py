"""DINOv2's vision transformer in Flax, with its published weights."""

import json
from pathlib import Path
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from aric_jax.formats.errors import InputError

NAME = "facebook/dinov2-small"

_MEAN, _DEVIATION = np.array([0.485, 0.456, 0.406], np.float32), np.array([0.229, 0.224, 0.225], np.float32)


class _Block(nn.Module):
    heads: int

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        width, inside = x.shape[-1], nn.LayerNorm(name="norm1")(x)
        query, key, value = (
            nn.Dense(width, name=name)(inside).reshape(*x.shape[:-1], self.heads, -1)
            for name in ("query", "key", "value")
        )
        attended = nn.Dense(width, name="dense")(nn.dot_product_attention(query, key, value).reshape(x.shape))
        x = x + self.param("layer_scale1", nn.initializers.ones, (width,)) * attended
        hidden = nn.gelu(nn.Dense(4 * width, name="fc1")(nn.LayerNorm(name="norm2")(x)), approximate=False)
        return x + self.param("layer_scale2", nn.initializers.ones, (width,)) * nn.Dense(width, name="fc2")(hidden)


class Dino(nn.Module):
    width: int
    heads: int
    patch: int
    layers: int

    @nn.compact
    def __call__(self, images: jax.Array) -> jax.Array:
        """Takes (n, side, side, 3) bytes. Returns (n, 1 + patches, width): the class token first."""
        count, cells = len(images), images.shape[1] // self.patch
        pixels = ((images / 255 - _MEAN) / _DEVIATION).reshape(count, cells, self.patch, cells, -1)
        x = nn.Dense(self.width, name="patches")(pixels.swapaxes(2, 3).reshape(count, cells**2, -1))
        x = jnp.pad(x, [(0, 0), (1, 0), (0, 0)]) + self.param(
            "places", nn.initializers.zeros, (1 + cells**2, self.width)
        )
        for layer in range(self.layers):
            x = _Block(self.heads, name=f"layer{layer}")(x)
        return nn.LayerNorm(name="norm")(x)


class Pretrained(NamedTuple):
    network: Dino
    params: Any


def untrained(side: int, layers: int) -> Pretrained:
    """Returns the small model with random weights, for timing it where there is no network."""
    network = Dino(width=384, heads=6, patch=14, layers=layers)
    return Pretrained(network, jax.jit(network.init)(jax.random.key(0), np.zeros((1, side, side, 3), np.uint8)))


def _bicubic(old: int, new: int) -> np.ndarray:
    """Returns the (new, old) matrix of PyTorch's resampling, which differs from JAX's."""
    places = (np.arange(new) + 0.5) * old / new - 0.5
    taps = np.floor(places)[:, None] + np.arange(-1, 3)
    x = np.abs(places[:, None] - taps)
    weights = np.where(x <= 1, (1.25 * x - 2.25) * x * x + 1, -0.75 * (((x - 5) * x + 8) * x - 4))
    return (weights[..., None] * np.eye(old)[taps.clip(0, old - 1).astype(int)]).sum(axis=1)


def model_file(name: str, file: str) -> Path:
    import huggingface_hub  # slow to load

    if Path(name).expanduser().is_dir():
        return Path(name).expanduser() / file
    for cached in (True, False):
        try:
            return Path(huggingface_hub.hf_hub_download(name, file, local_files_only=cached))
        except (OSError, ValueError) as error:
            cause = str(error).splitlines()[0]
    raise InputError(f"the model {name} cannot be loaded. It is downloaded once, or may be a folder. {cause}")


def load(name: str, side: int, layers: int | None = None) -> Pretrained:
    """Returns the first `layers` of a model on Hugging Face or in a folder, for images of this side."""
    from safetensors.numpy import load_file

    config = json.loads(model_file(name, "config.json").read_bytes())
    if config.get("model_type") != "dinov2" or config.get("use_swiglu_ffn") or side % config["patch_size"]:
        raise InputError(f"{name} must be a small, base or large DINOv2, and its patches must divide {side} pixels.")
    layers = min(layers or config["num_hidden_layers"], config["num_hidden_layers"])
    network = Dino(config["hidden_size"], config["num_attention_heads"], config["patch_size"], layers)
    weights = load_file(model_file(name, "model.safetensors"))

    def part(prefix: str) -> dict[str, np.ndarray]:
        weight = weights[f"{prefix}.weight"]
        return {"scale" if weight.ndim == 1 else "kernel": weight.T, "bias": weights[f"{prefix}.bias"]}

    def block(prefix: str) -> dict[str, Any]:
        paths = [f"attention.attention.{name}" for name in ("query", "key", "value")]
        paths += ["attention.output.dense", "norm1", "norm2", "mlp.fc1", "mlp.fc2"]
        scales = {f"layer_scale{index}": weights[f"{prefix}.layer_scale{index}.lambda1"] for index in (1, 2)}
        return {path.rsplit(".")[-1]: part(f"{prefix}.{path}") for path in paths} | scales

    places, old = weights["embeddings.position_embeddings"][0], config["image_size"] // network.patch
    resample = _bicubic(old, side // network.patch)
    grid = np.einsum("ai,bj,ijc->abc", resample, resample, places[1:].reshape(old, old, -1), optimize=True)
    patches = part("embeddings.patch_embeddings.projection")
    params = {
        "patches": patches | {"kernel": patches["kernel"].swapaxes(0, 1).reshape(-1, network.width)},
        "places": np.vstack([places[:1] + weights["embeddings.cls_token"][0], *grid]).astype(np.float32),
        "norm": part("layernorm"),
    }
    params |= {f"layer{index}": block(f"encoder.layer.{index}") for index in range(layers)}
    return Pretrained(network, jax.device_put({"params": params}))
