"""Denoising a NumPy image."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import cache, partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from denoise_lib.errors import StudyError
from denoise_lib.estimation.channels import is_grey
from denoise_lib.estimation.outliers import blank_areas, filled
from denoise_lib.images.formats.frames import Span
from denoise_lib.images.measuring import is_clean_drawing, measure_planes
from denoise_lib.images.planes import Plane, Scale, checked, without_alpha
from denoise_lib.images.spans import scale_for
from denoise_lib.machine import SMALL_IMAGE, computing
from denoise_lib.models.blind import Blind
from denoise_lib.models.layers import Scaled
from denoise_lib.models.model import Denoiser, Model, load, shipped_models

TILE, MARGIN = 768, 56
"""The margin exceeds how far a convolution of ours sees. Both are multiples of 8, the U-Net's largest stride."""


def check_strength(strength: float) -> None:
    if not 0 <= strength <= 1:
        raise StudyError(f"The strength must be between 0 (no change) and 1 (all the model removes), not {strength}.")


@cache
def _shipped(name: str) -> Model:
    """Loading takes longer than denoising a small image, and these files do not change."""
    return load(name)


def _computing_for(plane: Plane) -> AbstractContextManager[None]:
    return computing(large=plane.shape[0] * plane.shape[1] > SMALL_IMAGE)


def _through_specialist(model: Model, images: Tensor) -> Tensor:
    """A model that does not measure. Blank areas stay as they are, and grey stays grey."""
    whole = filled(images)
    output = model(whole[:, :1] if is_grey(whole) else whole).expand_as(images)
    blank = blank_areas(whole)
    return output if blank is None else torch.where(blank, whole, output)


def _treatment(planes: Sequence[Plane], model: Model, span: Span | None) -> tuple[Scale, Denoiser | None]:
    """The scale on which planes are denoised, and what does it. That is None where they have no noise."""
    if isinstance(model.network, Blind):
        scale = Scale(*span, is_bounded=True) if span else Scale.around(planes)
        noises = measure_planes(planes, model.network, scale)
        return scale, partial(model.network.remove, noises=noises) if any(each.sigma for each in noises) else None
    scale = Scale(*span, is_bounded=True) if span else scale_for(planes, model)
    is_left_alone = model.modality != "ct" and is_clean_drawing(planes, scale)
    return scale, None if is_left_alone else partial(_through_specialist, model)


def _rounded(values: Tensor) -> Tensor:
    """HxWxC values rounded in place. Where that would change their sum, as for single photons, the threshold moves."""
    sample = values[::3, ::3].flatten(0, 1)
    if ((sample.round() - sample).mean(0).abs() > 0.005).any():
        for channel in values.unbind(2):
            fractions = (channel - channel.floor()).numpy()  # all of them: a sample would miss the sum by its own luck
            channel += 0.5 - np.quantile(fractions, 1 - fractions.mean()).clip(0.01, 0.99).item()
    return values.round_()


def _changed(tile: Plane, change: Tensor, factor: float) -> NDArray[Any]:
    """A tile plus `factor` times a (C, H, W) change, rounded and limited to what its type can hold."""
    exact = np.float32 if np.can_cast(tile.dtype, np.float32) else np.float64
    result = torch.from_numpy(np.ma.getdata(tile).astype(exact, order="C"))
    result.add_(change.permute(1, 2, 0), alpha=factor)
    if tile.dtype.kind != "f":
        _rounded(result).clamp_(np.iinfo(tile.dtype).min, np.iinfo(tile.dtype).max)
    return result.numpy()


def denoiser_for(
    planes: Sequence[Plane], model: Model, strength: float = 1, span: Span | None = None
) -> Callable[[Plane], NDArray[Any]]:
    """A function that treats every plane of one image, stack or series alike, from a sample of those `planes`.

    It returns a plain array of the plane's shape and dtype. Samples that hold no data come back as they are.
    """
    with _computing_for(planes[0]):
        scale, denoiser = _treatment(planes, model, span)
    weights = next(model.parameters(), torch.empty(0))

    @torch.no_grad()
    def remove(plane: Plane) -> NDArray[Any]:
        result = np.ma.getdata(plane).copy()
        if not denoiser or not strength:
            return result
        height, width = plane.shape[:2]
        size = max(height, width) if isinstance(model.network, Scaled) else TILE  # a baseline may see past the margin
        for top, left in product(range(0, height, size), range(0, width, size)):
            above, before = min(top, MARGIN), min(left, MARGIN)
            tile = plane[top - above : top + size + MARGIN, left - before : left + size + MARGIN]
            with _computing_for(plane):
                images = scale.tensor(tile, weights.dtype)[None].to(weights.device)
                change = (denoiser(images) - images).nan_to_num_(0).cpu()[0]
                tile = _changed(tile, change, strength * scale.width)
            result[top : top + size, left : left + size] = tile[above:, before:][:size, :size]
        return result

    return remove


def denoise(
    image: NDArray[Any],
    model: str | Path | Model = "blind",
    strength: float = 1,
    span: Span | None = None,
    independent: bool = False,
) -> NDArray[Any]:
    """Denoise an HxW or HxWxC image, and return one of the same shape and dtype.

    `model` is a shipped model's name, a model file, or what `load` returned. A `strength` below 1 keeps some of the
    noise. Values outside `span`, which gives black and white, stay as they are, and so do NaN and masked ones.
    A second or fourth channel is alpha and stays too, unless `independent` asks for each channel to be done alone.
    """
    channels = checked(image, independent)
    check_strength(strength)
    span = None if span is None else (float(span[0]), float(span[1]))
    if span and not (np.isfinite(span).all() and span[0] != span[1]):
        raise StudyError(f"A span needs two different values, for black and white, not {span}.")
    if not isinstance(model, Model):
        model = _shipped(str(model)) if model in shipped_models() else load(model)
    result = channels.copy()
    parts = [slice(each, each + 1) for each in range(channels.shape[2])] if independent else [without_alpha(channels)]
    for part in parts:
        plane = channels[..., part]
        np.ma.getdata(result)[..., part] = denoiser_for([plane], model, strength, span)(plane)
    return result.reshape(np.shape(image))
