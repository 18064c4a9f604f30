"""Denoising a NumPy image."""

from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from denoise_lib.errors import StudyError
from denoise_lib.models.model import Denoiser, Model, load

TILE, MARGIN = 512, 48
"""The margin exceeds how far any of our networks sees. Both are multiples of the U-Net's stride."""


def tiled(denoiser: Denoiser, images: Tensor) -> Tensor:
    """The same result as `denoiser(images)`, in memory that does not grow with the network's width times the area."""
    output = torch.empty_like(images)
    for top, left in product(*(range(0, side, TILE) for side in images.shape[-2:])):
        above, before = min(top, MARGIN), min(left, MARGIN)
        tile = denoiser(images[..., top - above : top + TILE + MARGIN, left - before : left + TILE + MARGIN])
        output[..., top : top + TILE, left : left + TILE] = tile[..., above : above + TILE, before : before + TILE]
    return output


def _white_level(image: NDArray[Any]) -> int:
    """Checks that an array is an image, and returns the value that stands for white."""
    if image.ndim not in (2, 3) or not image.size or (image.ndim == 3 and image.shape[2] > 4):
        raise StudyError(f"An image must be HxW or HxWxC with 1 to 4 channels last, not of shape {image.shape}.")
    if image.dtype.kind == "u" and image.dtype.itemsize <= 2:
        return int(np.iinfo(image.dtype).max)
    if image.dtype.kind != "f":
        raise StudyError(f"An image must be uint8, uint16 or float, not {image.dtype}.")
    if not np.isfinite(image).all():
        raise StudyError("The image has NaN or infinite pixels.")
    # Noise that was added and not clipped strays a little outside [0, 1].
    if image.min() < -1.5 or image.max() > 2.5:
        raise StudyError(f"A float image must be scaled to [0, 1], but this spans {image.min():g} to {image.max():g}.")
    return 1


def denoise(image: NDArray[Any], model: str | Path | Model) -> NDArray[Any]:
    """Denoise an HxW or HxWxC image, and return one of the same shape and dtype. Alpha is left as it is.

    `model` is a shipped model's name, a model file, or what `load` returned.
    """
    image = np.asarray(image)
    white = _white_level(image)
    model = model if isinstance(model, Model) else load(model)
    result = np.atleast_3d(image).copy()
    colours = result[..., : 3 if result.shape[2] >= 3 else 1]
    images = torch.from_numpy(colours.astype(np.float32)).div_(white).clamp_(0, 1).permute(2, 0, 1)[None]
    output = tiled(model, images)[0].permute(1, 2, 0)
    colours[:] = (output if white == 1 else output.mul_(white).round_()).numpy()
    return result.reshape(image.shape)
