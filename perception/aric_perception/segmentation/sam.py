"""SAM 2 on square cut-outs of a photograph.

It runs below its native 1024 pixels, on a cut-out that is rarely larger than that: up to ten times quicker, and
sharper than on the whole frame. The model's video memory is not used, because the poses say where to look next.
"""

from typing import Any, NamedTuple

import cv2
import numpy as np
import torch
from torch.nn import functional

from aric_perception import models
from aric_perception.devices import array, tensor

SMALL, QUICK, CAREFUL = 384, 512, 768

_BATCH = 32


class CutOut(NamedTuple):
    features: list[torch.Tensor]
    corner: np.ndarray  # where its top left corner lies in the photograph, whose pixel centres are whole numbers
    step: float  # the photograph's pixels for each of its own
    side: int
    shape: tuple[int, int]  # of the photograph

    def own(self, pixels: np.ndarray) -> torch.Tensor:
        return tensor((pixels - self.corner) / self.step - 0.5)[None]

    def mask(self, logits: torch.Tensor) -> np.ndarray:
        """Takes one of the model's low-resolution outputs back into the photograph."""
        cell = self.step * self.side / len(logits)
        matrix = np.column_stack([cell * np.eye(2), self.corner + cell / 2])
        return cv2.warpAffine(array(logits), matrix, self.shape[::-1], flags=cv2.INTER_CUBIC, borderValue=-10) > 0


class Guesses(NamedTuple):
    logits: torch.Tensor  # (prompts, 3, side, side)
    quality: torch.Tensor  # (prompts, 3) the model's own estimate of its overlap with the truth


class Sam:
    def __init__(self, name: str = models.SAM):
        self._network = models.load("Sam2Model", name)

    def _model(self, side: int) -> Any:
        """Its weights suit any size, but it keeps the sizes of its grids as settings."""
        model, prompts = self._network, self._network.prompt_encoder
        model.backbone_feature_sizes = [[side // stride] * 2 for stride in (4, 8, 16)]
        prompts.image_embedding_size, prompts.mask_input_size = (side // 16,) * 2, (side // 4,) * 2
        prompts.input_image_size = side
        return model

    def cut(self, rgb: np.ndarray, middle: np.ndarray, span: float, side: int = QUICK) -> CutOut:
        step = span / side
        corner = middle - span / 2
        source = cv2.GaussianBlur(rgb, (0, 0), 0.4 * step) if step > 1.3 else rgb
        matrix, flags = np.column_stack([step * np.eye(2), corner + step / 2]), cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
        square = cv2.warpAffine(source, matrix, (side, side), flags=flags, borderValue=(124, 116, 104))
        with models.inference():
            return CutOut(
                self._model(side).get_image_embeddings(models.normalised(square[None])),
                corner,
                step,
                side,
                rgb.shape[:2],
            )

    def guess(self, cut: CutOut, points: np.ndarray | None, box: np.ndarray | None = None) -> Guesses:
        """Takes (prompts, n, 2) pixels on an object, and a (prompts, 2, 2) box around it; one may be None."""
        outputs = []
        for start in range(0, len(points if box is None else box), _BATCH):  # type: ignore[arg-type]
            some = slice(start, start + _BATCH)
            prompts = {} if points is None else {"input_points": cut.own(points[some])}
            prompts |= {} if box is None else {"input_boxes": cut.own(box[some]).flatten(2)}
            with models.inference():
                outputs.append(self._model(cut.side)(image_embeddings=cut.features, **prompts))
        return Guesses(*(torch.cat([each[key][0] for each in outputs]).float() for key in ("pred_masks", "iou_scores")))

    def refined(self, cut: CutOut, points: np.ndarray, logits: torch.Tensor) -> torch.Tensor:
        """Shows the model its own answer with (n, 2) points, which makes it settle what it was unsure of."""
        with models.inference():
            prompts = {"input_points": cut.own(points[None]), "input_masks": logits[None, None]}
            return (
                self._model(cut.side)(image_embeddings=cut.features, multimask_output=False, **prompts)
                .pred_masks[0, 0, 0]
                .float()
            )


def stability(logits: torch.Tensor) -> torch.Tensor:
    """Returns how little masks change as their threshold does."""
    return (logits > 1).sum(dim=(-1, -2)) / (logits > -1).sum(dim=(-1, -2)).clamp_min(1)


def blur(logits: torch.Tensor) -> float:
    """Returns the width, in its own cells, of the band along a mask's outline of which the model is unsure."""
    outline = sum((logits > 0).diff(dim=axis).sum() for axis in (0, 1))
    return float((logits.abs() < 1).sum() / (outline + 1))


def overlaps(masks: torch.Tensor) -> torch.Tensor:
    """Returns the (n, n) areas that masks share."""
    flat = functional.avg_pool2d(masks.float(), 2).flatten(1).round()
    return flat @ flat.T
