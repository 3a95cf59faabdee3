"""A vision-language model that runs here, through `transformers`."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

from aric_jax.formats.vlm import Reply
from aric_perception import models
from aric_perception.devices import device


class LocalVlm:
    def __init__(self, name: str):
        self.name = name

    @functools.cached_property
    def _parts(self) -> tuple[Any, Any]:
        processor = models.fetch("AutoProcessor", self.name)
        # Small pictures gain nothing from being cut into tiles, which costs many times as much.
        if hasattr(processor.image_processor, "do_image_splitting"):
            processor.image_processor.do_image_splitting = False
        return processor, models.load("AutoModelForImageTextToText", self.name)

    def ask(self, images: Sequence[np.ndarray], prompt: str, most_tokens: int) -> Reply:
        processor, model = self._parts
        content = [
            *({"type": "image", "image": Image.fromarray(each)} for each in images),
            {"type": "text", "text": prompt},
        ]
        inputs = processor.apply_chat_template(
            [{"role": "user", "content": content}],
            add_generation_prompt=True,
            tokenize=True,
            return_dict=True,
            return_tensors="pt",
        ).to(device())
        with models.inference():
            output = model.generate(
                **inputs, do_sample=False, max_new_tokens=most_tokens, output_logits=True, return_dict_in_generate=True
            )

        def logit(word: str) -> float:
            forms = (space + case for space in ("", " ") for case in (word, word.title()))
            tokens = {processor.tokenizer.encode(form, add_special_tokens=False)[0] for form in forms}
            return float(output.logits[0][0, sorted(tokens)].float().logsumexp(0))

        text = processor.decode(output.sequences[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True)
        return Reply(text, logit("yes") - logit("no"))
