"""The feature similarity index in colour, FSIMc (Zhang et al. 2011). It is differentiable, so it is a loss too."""

import math
from functools import lru_cache

import torch
from torch import Tensor
from torch.nn import functional as F

SCALES = ORIENTATIONS = 4
TINY = 1e-7


@lru_cache(maxsize=4)
def _filters(height: int, width: int, device: torch.device) -> Tensor:
    """Log-Gabor filters as (orientation, scale, H, W), with zero frequency at the corner."""
    rows, columns = (torch.fft.fftfreq(n, device=device) * n / (n - n % 2) for n in (height, width))
    radius, angle = torch.hypot(rows[:, None], columns), torch.atan2(-columns, rows[:, None])
    wavelengths = 6 * 2 ** torch.arange(SCALES, device=device).view(-1, 1, 1)
    radial = torch.exp(-(radius * wavelengths).log().square() / (2 * math.log(0.55) ** 2)) / (1 + (radius / 0.45) ** 30)
    turn = angle - torch.arange(ORIENTATIONS, device=device).view(-1, 1, 1, 1) * math.pi / ORIENTATIONS
    return radial * torch.exp(-0.5 * (torch.atan2(turn.sin(), turn.cos()) * 1.2 * ORIENTATIONS / math.pi).square())


def phase_congruency(luma: Tensor) -> Tensor:
    """How well the phases of all scales agree at each pixel of (B, H, W) images, beyond what noise would give."""
    filters = _filters(luma.shape[-2], luma.shape[-1], luma.device)
    responses = torch.fft.ifft2(torch.fft.fft2(luma)[:, None, None] * filters)
    amplitudes, total = responses.abs(), responses.sum(2, keepdim=True)
    aligned = responses * (total / (total.abs() + TINY)).conj()
    energy = (aligned.real - aligned.imag.abs()).sum(2)
    # The finest scale is taken for noise, whose energy then follows a Rayleigh distribution.
    finest = amplitudes[:, :, 0].detach().flatten(2).sort().values[..., (luma[0].numel() - 1) // 2].square()
    noise_power = finest / math.log(2) / filters[:, 0].square().sum((1, 2))
    reach = torch.fft.ifft2(filters.sum(1), norm="ortho").real.square().sum((1, 2))
    threshold = (noise_power * reach).sqrt() * (math.sqrt(math.pi / 2) + 2 * math.sqrt(2 - math.pi / 2)) / 1.7
    return ((energy - threshold[..., None, None]).relu().sum(1) + TINY) / (amplitudes.sum((1, 2)) + TINY)


def _gradient(luma: Tensor) -> Tensor:
    """The magnitude of Scharr's gradient."""
    padded = F.pad(luma, (1, 1, 1, 1))
    across, down = (each[..., 2:] - each[..., :-2] for each in (padded, padded.mT))
    across, down = ((3 * (each[:, 2:] + each[:, :-2]) + 10 * each[:, 1:-1]) / 16 for each in (across, down))
    return (across.square() + down.mT.square() + TINY).sqrt()


def _similarity(both: Tensor, constant: float) -> Tensor:
    first, second = both.chunk(2)
    return (2 * first * second + constant) / (first.square() + second.square() + constant)


def fsim(images: Tensor, references: Tensor) -> Tensor:
    """One score in [0, 1] for each of the (B, C, H, W) images. It sees brightness only along the border."""
    both = 255 * torch.cat([images, references]).expand(-1, 3, -1, -1)
    red, green, blue = F.avg_pool2d(both, max(1, round(min(both.shape[-2:]) / 256))).unbind(1)
    luma = 0.299 * red + 0.587 * green + 0.114 * blue
    chroma = _similarity(0.5959 * red - 0.2746 * green - 0.3213 * blue, 200)
    chroma = chroma * _similarity(0.2115 * red - 0.5227 * green + 0.3112 * blue, 200)
    congruency = phase_congruency(luma)
    alike = _similarity(congruency, 0.85) * _similarity(_gradient(luma), 160) * chroma.abs().clamp_min(1e-3) ** 0.03
    weights = torch.maximum(*congruency.chunk(2))
    return (alike * weights).sum((1, 2)) / weights.sum((1, 2))
