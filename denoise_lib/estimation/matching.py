"""The second round of spectral matching: imitate what a first denoiser removes from the real images.

The fitted `NoiseModel` gives all images one shape of spectrum, and mixes the colours alike at every frequency. Real
noise is not so simple: a camera's colours are interpolated from a mosaic, and CT's streaks turn from place to place.
Once there is a denoiser, noisy minus denoised shows nearly all of the noise, and its spectrum can just be measured.

That measurement, R, is a little off, since the denoiser leaves some noise and takes some scene. So we draw noise with
the spectrum R, add it to the denoised image, and let the denoiser remove that too. If it turns a spectrum N into N',
then the real noise is about R N / N'.

The four pixels of each 2x2 square count as separate channels, because a mosaic treats them differently. A spectrum is
therefore a matrix at each frequency, with a row and a column for each of those channels.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from denoise_lib.data.pools import Window
from denoise_lib.estimation.noise_model import NoiseModel
from denoise_lib.estimation.tone import light
from denoise_lib.models.model import Denoiser
from denoise_lib.spectrum import taper

SQUARES = 16
"""A patch has this many 2x2 squares along each side."""
TAPER = taper(SQUARES, SQUARES)
MOST_REGIONS = 240
"""At most this many regions of a pool are matched."""
PATCHES_A_CHANNEL = 2
"""A region needs this many patches that show its noise for each of the 4 C channels. With fewer, a covariance cannot be
inverted safely, and the matched noise comes out far too strong."""
MOST_FAR = 0.2
"""Stripes stay correlated over more than a patch, and only the fitted model can draw them. A noise counts as striped
if this share of the squared autocorrelation lies beyond SQUARES pixels."""


def _patches(image: Tensor) -> Tensor:
    """A (C, H, W) image as (N, 4 C, SQUARES, SQUARES) patches that overlap by half."""
    squares = F.pixel_unshuffle(image, 2)
    grid = squares.unfold(1, SQUARES, SQUARES // 2).unfold(2, SQUARES, SQUARES // 2)
    return grid.flatten(1, 2).transpose(0, 1)


def _trust(noisy: Tensor, denoised: Tensor, window: Window) -> Tensor:
    """A weight for each patch: near 1 if it is flat, unclipped and within the `window`, and 0 if it shows no noise."""
    scene, noise = (_patches(each).var((2, 3)).mean(1) for each in (denoised, noisy - denoised))
    flat = noise / (noise + 4 * scene + 1e-20)  # a half, where the scene varies half as much as the noise
    shows_noise = (noisy > 0) & (noisy < 1) & (denoised >= window[0]) & (denoised <= window[1])
    varies = _patches(noisy).var((2, 3)).mean(1) > 0
    # The powers let the best patches outweigh the many middling ones.
    return varies * flat.square() * _patches(shows_noise.float()).mean((1, 2, 3)) ** 4


def cross_spectrum(noise: Tensor, weights: Tensor) -> Tensor:
    """The covariance of the 4 C channels at each frequency, as a weighted mean over the patches of (C, H, W) noise."""
    waves = torch.fft.fft2(_patches(noise) * TAPER, norm="ortho")
    return torch.einsum("n,nchw,ndhw->hwcd", (weights / weights.sum()).to(waves), waves, waves.conj())


def _raised(matrices: Tensor, power: float) -> Tensor:
    """Covariance matrices to a power. Directions with next to no variance are given a millionth of the most."""
    values, vectors = torch.linalg.eigh(matrices.to(torch.complex128))
    values = values.clamp_min(1e-6 * values.max() + 1e-30) ** power
    return (vectors * values[..., None, :] @ vectors.mH).to(torch.complex64)


def _as_kernels(filters: Tensor) -> Tensor:
    """A matrix at each frequency, as the (4 C, 4 C, SQUARES, SQUARES) kernels of the same convolution."""
    return torch.fft.fftshift(torch.fft.ifft2(filters.permute(2, 3, 0, 1)).real, (2, 3))


def _grain(kernels: Tensor, height: int, width: int) -> Tensor:
    """White noise convolved with each of a batch of `kernels`, as (B, C, height, width) and a little more."""
    size = (max(SQUARES, height // 2 + 2), max(SQUARES, width // 2 + 2))
    white = torch.randn(len(kernels), 1, kernels.shape[2], *size, device=kernels.device)
    waves = (torch.fft.rfft2(kernels, size) * torch.fft.rfft2(white)).sum(2)
    return F.pixel_shuffle(torch.fft.irfft2(waves, size), 2)


def _spread(kernels: Tensor) -> Tensor:
    """The standard deviation of each colour of the `_grain` of these kernels."""
    return kernels.square().sum((2, 3, 4)).unflatten(1, (-1, 4)).mean(2).sqrt()


@dataclass(frozen=True)
class MatchedNoise:
    """The grain of each region of a pool. The fitted `model` still says how it follows brightness and is clipped."""

    model: NoiseModel
    kernels: Tensor
    """(regions, 4 C, 4 C, SQUARES, SQUARES)"""
    image: Tensor
    """The index of the image that each region comes from."""

    def to(self, device: torch.device) -> "MatchedNoise":
        return MatchedNoise(self.model.to(device), self.kernels.to(device), self.image.to(device))

    def draw(self, clean: Tensor, region: Tensor | None = None) -> Tensor:
        """Noisy copies of (B, C, H, W) images. Each imitates a `region`, or else a random one."""
        count, _, height, width = clean.shape
        if region is None:
            region = torch.randint(len(self.image), (count,), device=clean.device)
        top, left = torch.randint(2, (2,)).tolist()  # an image may have been cut anywhere in the mosaic
        grain = _grain(self.kernels[region], height, width)[..., top : top + height, left : left + width]
        return self.model.added(clean, self.image[region], grain, _spread(self.kernels[region]))


def share_far(model: NoiseModel, side: int = 128) -> float:
    """The share of the fitted noise's squared autocorrelation that lies further out than a kernel reaches."""
    power = torch.einsum("cj,jhw->hw", model.mixing.square(), model.power(side, side))
    squared = torch.fft.fftshift(torch.fft.ifft2(torch.fft.ifftshift(power)).real).square()
    near = slice(side // 2 - SQUARES, side // 2 + SQUARES)
    return 1 - (squared[near, near].sum() / squared.sum()).item()


def _regions(images: Sequence[Tensor], side: int) -> Iterator[tuple[int, tuple[slice, slice, slice]]]:
    """Each image's index, and the places of the squares that it can be cut into. A smaller image is one region."""
    for index, image in enumerate(images):
        height, width = (min(side, each // 2 * 2) for each in image.shape[1:])
        for top in range(0, image.shape[1] - height + 1, height):
            for left in range(0, image.shape[2] - width + 1, width):
                yield index, (slice(None), slice(top, top + height), slice(left, left + width))


def _matched_kernels(
    model: NoiseModel, denoiser: Denoiser, noisy: Tensor, denoised: Tensor, image: Tensor, weights: Tensor
) -> Tensor:
    """R N / N' for one region. Filters multiply amplitudes, so they are the square roots of spectra."""
    gain = model.gain(denoised[None], image)[0]

    def removed(before: Tensor, after: Tensor) -> Tensor:
        return cross_spectrum((light(before, model.gamma) - light(after, model.gamma)) / gain, weights)

    root_of_real = _raised(removed(noisy, denoised), 1 / 2)
    kernels = _as_kernels(root_of_real)[None]
    grain = _grain(kernels, *noisy.shape[1:])[..., : noisy.shape[1], : noisy.shape[2]]
    imitated = model.added(denoised[None], image, grain, _spread(kernels))
    root_of_planted = _raised(cross_spectrum(grain[0], weights), 1 / 2)
    found = removed(imitated[0], denoiser(imitated)[0])
    return _as_kernels(root_of_planted @ _raised(found, -1 / 2) @ root_of_real)


def match_noise(
    model: NoiseModel, denoiser: Denoiser, noisy: Sequence[Tensor], side: int = 256, window: Window = (0, 1)
) -> MatchedNoise | None:
    """The noise of regions of `side` pixels, on the CPU. None where the fitted model is better kept.

    That is so for stripes, and if no region shows enough noise.
    `model` was fitted to the (C, H, W) `noisy` images.
    """
    if share_far(model) > MOST_FAR:
        return None
    regions = list(_regions(noisy, side))
    kernels, images = [], []
    for chosen in torch.randperm(len(regions))[:MOST_REGIONS].tolist():
        index, place = regions[chosen]
        before = noisy[index][place]
        after = denoiser(before[None])[0]
        weights = _trust(before, after, window)
        worth = weights.sum().square() / (weights.square().sum() + 1e-30)  # in patches of equal weight (Kish)
        if worth > PATCHES_A_CHANNEL * 4 * len(before):
            kernels.append(_matched_kernels(model, denoiser, before, after, torch.tensor([index]), weights))
            images.append(index)
    return MatchedNoise(model, torch.stack(kernels), torch.tensor(images)) if images else None
