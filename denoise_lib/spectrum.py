"""Spectra of image batches. Every function acts on the last two axes and is differentiable.

Frequencies are in cycles per pixel, so 0.5 is the Nyquist limit along an axis and 0.707 is a corner.
"""

import math

import torch
from torch import Tensor

LUMA = (0.2989, 0.5870, 0.1140)
OPPONENT = torch.nn.functional.normalize(torch.tensor([[1.0, 1, 1], [1, 0, -1], [1, -2, 1]]), dim=1)
"""Brightness and two colour differences, as the rows of a rotation."""


def opponent(channels: int) -> Tensor:
    """`OPPONENT` for colour images. A grey image is its own brightness."""
    return OPPONENT if channels == 3 else torch.ones(1, 1)


def grey(images: Tensor) -> Tensor:
    """The luma of RGB images, as (..., 1, H, W)."""
    red, green, blue = images.split(1, dim=-3)
    return LUMA[0] * red + LUMA[1] * green + LUMA[2] * blue


def centred_fft(images: Tensor) -> Tensor:
    """The unnormalised 2-D FFT, with zero frequency at (H // 2, W // 2)."""
    return torch.fft.fftshift(torch.fft.fft2(images), dim=(-2, -1))


def hann(height: int, width: int, device: torch.device | None = None) -> Tensor:
    """The 2-D Hann window: a raised cosine along each axis, whose zeros lie one pixel outside the image."""
    rows, columns = (torch.hann_window(n + 2, periodic=False, device=device)[1:-1] for n in (height, width))
    return torch.outer(rows, columns)


def taper(height: int, width: int, device: torch.device | None = None) -> Tensor:
    """The Hann window, scaled to keep the power of noise."""
    window = hann(height, width, device)
    return window / window.square().mean().sqrt()


def windowed(images: Tensor) -> Tensor:
    """Remove the mean and fade the borders with the `taper`."""
    return (images - images.mean((-2, -1), keepdim=True)) * taper(images.shape[-2], images.shape[-1], images.device)


def power(images: Tensor) -> Tensor:
    """The centred power spectrum. Its mean is the mean square, so white noise lies at its variance."""
    spectrum = centred_fft(images)
    return (spectrum.real.square() + spectrum.imag.square()) / (images.shape[-2] * images.shape[-1])


def frequencies(height: int, width: int, device: torch.device | None = None) -> Tensor:
    """Each bin's distance from the centre of a centred spectrum."""
    rows, columns = ((torch.arange(n, dtype=torch.float64, device=device) - n // 2) / n for n in (height, width))
    return torch.hypot(rows[:, None], columns)


def azimuthal_profile(spectrum: Tensor, rings: int | None = None) -> Tensor:
    """The mean of a real, centred spectrum over each ring, from the centre out to the corners.

    Ring k holds the frequencies in [k, k + 1) / `rings`, so rings are circles in frequency for any aspect ratio.
    `rings` defaults to the shorter side, which makes a ring one bin wide. A ring with no bin gives 0.

    >>> azimuthal_profile(torch.ones(2, 3, 128, 128)).shape
    torch.Size([2, 3, 91])
    """
    height, width = spectrum.shape[-2:]
    rings = rings or min(height, width)
    ring = (frequencies(height, width, spectrum.device) * rings + 1e-9).long().flatten()
    length = int(math.hypot(height // 2 / height, width // 2 / width) * rings + 1e-9) + 1
    sums = spectrum.new_zeros(*spectrum.shape[:-2], length).index_add(-1, ring, spectrum.flatten(-2))
    counts = spectrum.new_zeros(length).index_add(0, ring, spectrum.new_ones(height * width))
    return sums / counts.clamp_min(1)


def radial_power(images: Tensor, rings: int = 64) -> Tensor:
    """The windowed power of (..., C, H, W) images by ring up to Nyquist, averaged over channels."""
    return azimuthal_profile(power(windowed(images)).mean(-3), rings)[..., : rings // 2]


def ring_centres(count: int) -> Tensor:
    """The frequency in the middle of each of the `count` rings that `radial_power` returns."""
    return (torch.arange(count) + 0.5) / (2 * count)


def cut_radius(side: int) -> int:
    """FDGAN's threshold r_tau for a square patch: half the radius of the spectrum's corner."""
    return int(side / (2 * math.sqrt(2)))


def high_pass(profile: Tensor, side: int) -> Tensor:
    """The outermost `cut_radius(side)` rings of a profile."""
    return profile[..., -cut_radius(side) :]


def apply_gain(images: Tensor, gain: Tensor) -> Tensor:
    """Multiply each frequency by a real, centred gain: any fixed linear filter, with wrap-around borders."""
    return torch.fft.ifft2(torch.fft.fft2(images) * torch.fft.ifftshift(gain.to(images), dim=(-2, -1))).real
