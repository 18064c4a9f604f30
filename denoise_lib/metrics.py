"""Scores of (B, C, H, W) images in [0, 1] against their references, one per image."""

from itertools import pairwise

import pytorch_msssim
import torch
from skimage.metrics import structural_similarity
from torch import Tensor

from denoise_lib import spectrum

BAND_EDGES = (0.0, 1 / 32, 1 / 16, 1 / 8, 1 / 4, 1 / 2, 1.0)
"""Octaves in cycles per pixel. The last band holds the spectrum's corners."""


def psnr(images: Tensor, references: Tensor) -> Tensor:
    """Peak signal-to-noise ratio in dB, over all channels jointly. Identical images give infinity."""
    return -10 * (images - references).square().mean((1, 2, 3)).log10()


def ssim(images: Tensor, references: Tensor) -> Tensor:
    """SSIM of Wang et al. (2004): an 11x11 Gaussian window of sigma 1.5, a data range of 1, and no padding."""
    return pytorch_msssim.ssim(images, references, data_range=1.0, size_average=False)


def uniform_ssim(images: Tensor, references: Tensor, data_range: float) -> Tensor:
    """scikit-image's default SSIM, with a uniform 7x7 window. Its old versions took floats to have a range of 2."""
    pairs = zip(images.numpy(), references.numpy(), strict=True)
    return torch.tensor([structural_similarity(a, b, channel_axis=0, data_range=data_range) for a, b in pairs])


def lfd(images: Tensor, references: Tensor) -> Tensor:
    """Log frequency distance (Jiang et al. 2021): ln(1 + mean |F(a) - F(b)|^2) on images in 0-255.

    By Parseval's theorem this is ln(1 + H W MSE), so at one image size it says no more than PSNR.
    """
    return torch.fft.fft2(255 * (images - references)).abs().square().mean((1, 2, 3)).log1p()


def band_errors(images: Tensor, references: Tensor) -> Tensor:
    """The mean squared error in 8-bit levels, split between the bands of `BAND_EDGES`. A row sums to the MSE."""
    error = spectrum.power(255 * (images - references)).mean(1)
    radius = spectrum.frequencies(error.shape[-2], error.shape[-1], error.device)
    return torch.stack([(error * ((radius >= lo) & (radius < hi))).mean((1, 2)) for lo, hi in pairwise(BAND_EDGES)], 1)
