"""Scores of (B, C, H, W) images in [0, 1] against their references, one per image.

Each also takes NumPy arrays, (H, W), (H, W, C) or (B, H, W, C), and images in 8 or 16 bits. Floats on any other scale
than [0, 1] are refused, since their range cannot be told from their type.
"""

from itertools import pairwise
from typing import Any

import numpy as np
import pytorch_msssim
import torch
from numpy.typing import NDArray
from skimage.metrics import structural_similarity
from torch import Tensor

from denoise_lib import spectrum
from denoise_lib.errors import StudyError

Images = Tensor | NDArray[Any]
WHITES = {torch.uint8: 255, torch.uint16: 65535}
BAND_EDGES = (0.0, 1 / 32, 1 / 16, 1 / 8, 1 / 4, 1 / 2, 1.0)
"""Octaves in cycles per pixel. The last band holds the spectrum's corners."""


def _batch(images: Images) -> Tensor:
    """(B, C, H, W) floats in [0, 1]. NumPy's images have their channels last, and torch's first."""
    is_array = isinstance(images, np.ndarray)
    batch = images if isinstance(images, Tensor) else torch.from_numpy(np.array(images))
    if batch.ndim not in (2, 3, 4):
        raise StudyError(f"Cannot score an array of shape {tuple(batch.shape)}: it is not an image or a batch of them.")
    batch = batch[None, None] if batch.ndim == 2 else batch[None] if batch.ndim == 3 else batch
    if is_array and images.ndim > 2 and batch.shape[-1] <= 4:
        batch = batch.permute(0, 3, 1, 2)
    elif is_array and batch.shape[1] > 4:
        raise StudyError(f"Cannot tell the channels of an array of shape {images.shape}. Give (B, H, W, C).")
    if batch.dtype in WHITES:
        return batch.float() / WHITES[batch.dtype]
    # Noise that was not clipped passes 1 here and there, but not by far.
    if not batch.is_floating_point() or batch.abs().max() > 16 or batch.abs().mean() > 1.5:
        raise StudyError(f"Scores need images in [0, 1], and these reach {batch.max():g}. Divide them by their white.")
    return batch


def _batches(images: Images, references: Images) -> tuple[Tensor, Tensor]:
    first, second = _batch(images), _batch(references)
    if first.shape[1:] != second.shape[1:]:
        raise StudyError(f"Cannot score images of shape {tuple(images.shape)} against {tuple(references.shape)}.")
    common = torch.promote_types(first.dtype, second.dtype)
    return first.to(common), second.to(common)


def unchecked_psnr(images: Tensor, references: Tensor) -> Tensor:
    """`psnr` for a training step, where a look at the values would make the GPU wait."""
    return -10 * (images - references).square().mean((1, 2, 3)).log10()


def psnr(images: Images, references: Images) -> Tensor:
    """Peak signal-to-noise ratio in dB, over all channels jointly. Identical images give infinity."""
    return unchecked_psnr(*_batches(images, references))


def ssim(images: Images, references: Images) -> Tensor:
    """SSIM of Wang et al. (2004): an 11x11 Gaussian window of sigma 1.5, a data range of 1, and no padding."""
    return pytorch_msssim.ssim(*_batches(images, references), data_range=1.0, size_average=False)


def uniform_ssim(images: Tensor, references: Tensor, data_range: float) -> Tensor:
    """scikit-image's default SSIM, with a uniform 7x7 window. Its old versions took floats to have a range of 2."""
    pairs = zip(images.numpy(), references.numpy(), strict=True)
    return torch.tensor([structural_similarity(a, b, channel_axis=0, data_range=data_range) for a, b in pairs])


def lfd(images: Images, references: Images) -> Tensor:
    """Log frequency distance (Jiang et al. 2021): ln(1 + mean |F(a) - F(b)|^2) on images in 0-255.

    By Parseval's theorem this is ln(1 + H W MSE), so at one image size it says no more than PSNR.
    """
    return torch.fft.fft2(255 * torch.sub(*_batches(images, references))).abs().square().mean((1, 2, 3)).log1p()


def band_errors(images: Images, references: Images) -> Tensor:
    """The mean squared error in 8-bit levels, split between the bands of `BAND_EDGES`. A row sums to the MSE."""
    error = spectrum.power(255 * torch.sub(*_batches(images, references))).mean(1)
    radius = spectrum.frequencies(error.shape[-2], error.shape[-1], error.device)
    return torch.stack([(error * ((radius >= lo) & (radius < hi))).mean((1, 2)) for lo, hi in pairwise(BAND_EDGES)], 1)


def auc(higher: Tensor, lower: Tensor) -> float:
    """The chance that a score from `higher` exceeds one from `lower`: the area under the ROC curve. A guess has 0.5.

    >>> auc(torch.tensor([2.0, 4.0]), torch.tensor([1.0, 3.0]))
    0.75
    """
    return ((higher.reshape(-1, 1) - lower.flatten()).sign().mean().item() + 1) / 2
