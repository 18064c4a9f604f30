"""The flattest patches of a pool, and their spectra: the evidence from which a noise model is fitted."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import torch
from torch import Tensor
from torch.nn import functional as F

from denoise_lib.data.pools import Window
from denoise_lib.errors import StudyError
from denoise_lib.spectrum import frequencies, hann

SIDE, GRID = 32, 64
"""Patches are SIDE pixels wide. A model's spectrum is evaluated on a finer grid of GRID x GRID frequencies."""
CANDIDATES, BRIGHTNESS_BINS, MOST_CLIPPED = 30_000, 5, 0.45
"""About this many patches of a pool are looked at, in this many bins of brightness. A patch is dropped if this share of
a channel is pure black or white: at one half, even its median would be clipped."""
DIRECTIONS = ((1, 1, 1), (1, -1, 0), (0, 1, -1), (1, 0, -1), (1, 0, 0), (0, 0, 1))
"""The power along six directions in colour space fixes all variances and covariances of the channels."""
WINDOW = hann(SIDE, SIDE)
RADIUS = torch.fft.ifftshift(frequencies(SIDE, SIDE))[:, : SIDE // 2 + 1].flatten()[1:].float()
"""The frequency of each bin that `periodogram` returns."""


def directions(channels: int) -> Tensor:
    """The `DIRECTIONS` as unit vectors, one to a row. A grey image has just one."""
    return F.normalize(torch.tensor(DIRECTIONS).float(), dim=1) if channels == 3 else torch.ones(1, 1)


def periodogram(patches: Tensor) -> Tensor:
    """The power spectrum of (..., SIDE, SIDE) patches under a Hann window, as (..., bins).

    A real image's spectrum is symmetric, so only half of it is kept, flattened, and without zero frequency. `RADIUS`
    has each bin's frequency. White noise lies at its variance.
    """
    tapered = WINDOW * (patches - (WINDOW * patches).sum((-2, -1), keepdim=True) / WINDOW.sum())
    bins = torch.fft.fft2(tapered)[..., : SIDE // 2 + 1] if tapered.is_complex() else torch.fft.rfft2(tapered)
    return (bins.real.square() + bins.imag.square()).flatten(-2)[..., 1:] / WINDOW.square().sum()


def colour_periodogram(patches: Tensor) -> Tensor:
    """The `periodogram` of (N, C, SIDE, SIDE) patches along each direction in colour space: (N, directions, bins)."""
    return periodogram(torch.einsum("dc,nchw->ndhw", directions(patches.shape[1]), patches))


@cache
def leakage() -> Tensor:
    """How a small window smears each frequency into its neighbours, as a (GRID * GRID, bins) matrix.

    Each row is the `periodogram` of one pure wave. So a flattened spectrum times this matrix is the periodogram that
    patches of such noise have on average.
    """
    waves = torch.exp(2j * math.pi * torch.outer(torch.arange(GRID) - GRID // 2, torch.arange(SIDE)) / GRID)
    return periodogram(waves[:, None, :, None] * waves[:, None, :]).flatten(0, 1) / GRID**2


def _cut(image: Tensor, count: int, window: Window) -> Tensor:
    """At most `count` patches spread over an image. They overlap by half only where there would be too few.

    Those that lie mostly outside the `window` of values that matter, such as the air and lungs of CT, are dropped.
    """
    stride = SIDE if image[0].numel() >= count * SIDE**2 / 2 else SIDE // 2
    grid = image.unfold(1, SIDE, stride).unfold(2, SIDE, stride).permute(1, 2, 0, 3, 4)
    chosen = torch.randperm(len(grid) * grid.shape[1])[:count]
    patches = grid[chosen // grid.shape[1], chosen % grid.shape[1]]
    return patches[((patches >= window[0]) & (patches <= window[1])).float().mean((1, 2, 3)) > 0.95]


def _roughness(patches: Tensor) -> Tensor:
    """The mean log power. Every frequency has one vote, so a patch is not called flat just for a calm draw of noise."""
    return (periodogram(patches.mean(1)) + 1e-12).log().mean(1)


@dataclass(frozen=True)
class Patches:
    """(N, C, SIDE, SIDE) patches from the images of a pool."""

    pixels: Tensor
    image: Tensor
    """The index of the image that each patch comes from."""

    def __getitem__(self, index: Tensor) -> "Patches":
        return Patches(self.pixels[index], self.image[index])


def flattest(images: Sequence[Tensor], count: int, window: Window = (0, 1)) -> Patches:
    """Up to `count` patches: the flattest of each image at each brightness, unless they are blank or mostly clipped."""
    groups: list[tuple[Tensor, int]] = []
    for index, image in enumerate(images):
        patches = _cut(image, math.ceil(CANDIDATES / max(10, len(images))), window)
        if not len(patches):
            continue
        clipped = ((patches == 0) | (patches == 1)).float().mean((2, 3)).amax(1)
        blank = (patches.diff(dim=2) == 0).all(1).float().mean((1, 2))
        patches = patches[(clipped < MOST_CLIPPED) & (blank < 0.9)]
        # Each image gives the flatter third of its patches at each brightness.
        bins = (patches.mean((1, 2, 3)) * BRIGHTNESS_BINS).long()
        for each in bins.unique():
            group = patches[bins == each]
            groups.append((group[_roughness(group).argsort()[: min(count, math.ceil(len(group) / 3))]], index))
    if not groups:
        raise StudyError("The noisy images show no noise to fit: they are blank, or mostly pure black and white.")
    # Each group gives up the same share, from its flat end.
    rank = torch.cat([(torch.arange(len(group)) + 0.5) / len(group) for group, _ in groups])
    image = torch.cat([torch.full((len(group),), index) for group, index in groups])
    return Patches(torch.cat([group for group, _ in groups]), image)[rank.argsort(stable=True)[:count]]


def content_ladder(images: Sequence[Tensor], window: Window = (0, 1), rungs: int = 10) -> Tensor:
    """What the scene in a patch may look like, as log spectra of the shape (directions, bins, rungs + 2).

    Patches of the clean `images` are sorted by their power and cut into `rungs` groups, from flat to textured. A
    group's mean spectrum is one rung of the ladder. Two fainter copies of the first go below it, for patches that are
    blanker than any in the clean pool.
    """
    # Most patches of a CT slice lie outside its window, so many more have to be cut.
    count = math.ceil((3000 if window == (0, 1) else CANDIDATES) / len(images))
    patches = torch.cat([_cut(image, count, window) for image in images])
    if not len(patches):
        raise StudyError("The clean images have no patch within the window of values that is fitted.")
    power = colour_periodogram(patches)
    order = power[:, 0].mean(1).argsort()
    ladder = torch.stack([power[part].mean(0) for part in order.chunk(rungs)], -1)
    if window != (0, 1):
        # Full-dose CT has noise of its own, shaped like that of low dose. Left in the rungs, it would pass for content.
        # So above about 0.13 cycles per pixel every rung becomes the flattest. Below, they are spread further apart.
        ladder = ladder[..., :1].lerp(
            ladder * 2 ** torch.linspace(-2, 2, ladder.shape[-1]), torch.exp(-((RADIUS[:, None] / 0.13) ** 2))
        )
    ladder = ladder.add(1e-14).log()
    return torch.cat([ladder[..., :1] - 4, ladder[..., :1] - 2, ladder], -1)
