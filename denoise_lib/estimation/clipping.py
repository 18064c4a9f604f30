"""What clipping at black and white does to Gaussian noise.

By Bussgang's theorem, clipped noise is a fainter copy of the noise plus a *distortion* that is uncorrelated with it.
The copy's factor is the share of the pixels that were not clipped.
"""

import math

import torch
from torch import Tensor

ORDERS = 2.0 ** torch.arange(1, 8)
"""The distortion's autocorrelation is a series in powers of the noise's own. These few powers stand in for it."""


def _density(edge: Tensor) -> Tensor:
    return torch.exp(-edge.square() / 2) / math.sqrt(2 * math.pi)


def clipped_variance(below: Tensor, above: Tensor) -> Tensor:
    """The variance left in unit Gaussian noise when these shares of it are clipped at the bottom and at the top."""
    low = torch.special.ndtri(below.clamp_min(1e-7))
    high = -torch.special.ndtri(above.clamp_min(1e-7))
    at_low, at_high = _density(low), _density(high)
    mean = low * below + high * above + at_low - at_high
    mean_square = 1 - below - above + low * (low * below + at_low) + high * (high * above - at_high)
    return mean_square - mean.square()


def distortion_spectrum(power: Tensor) -> Tensor:
    """The shape of the distortion's spectrum, for noise of this centred `power`. Its mean is 1.

    Clipping makes sharp corners, which spread power over more frequencies than the noise itself has.
    """
    correlation = torch.fft.ifft2(torch.fft.ifftshift(power)).real / power.mean()
    orders = ORDERS[:, None, None]
    series = (orders**-1.5 * correlation.abs() ** orders).sum(0)
    return torch.fft.fftshift(torch.fft.fft2(series / series[0, 0]).real).clamp_min(0)
