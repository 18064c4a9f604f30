"""What the estimator is shown of an image: the spectra of its patches, and its fine detail at each brightness.

All of it is relative to the image's own roughness, so the image's scale and offset cannot matter.
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from denoise_lib.estimation.outliers import filled, without_spikes
from denoise_lib.filters import mirrored
from denoise_lib.spectrum import OPPONENT, taper

SIDE = 32
"""A patch's side in pixels, and so the number of frequencies along each axis of a measured spectrum."""
SMALLEST_SIDE = 16
"""No noise is looked for in an image with a shorter side than this."""
MOST_MISSING = 0.4
"""A patch that lacks more than this share of its values is never used."""
CELL = 4
"""The side of the squares whose mean counts as their brightness."""
BIN_EDGES = (0, 0.03, 0.1, 0.23, 0.4, 0.6, 0.77, 0.9, 0.965, 0.993, 1)
"""The quantiles of brightness that bound each bin. The top ones are narrow, since photon noise is strongest there."""
BIN_SHARES = torch.tensor(BIN_EDGES).diff()
RING_EDGES = (0, 1.5, 2.5, 4, 6, 9, 12, 16, 23)
"""The radii that bound each ring of a patch's spectrum, in cycles per patch."""
TINY_POWER = 1e-4
"""Added before a logarithm is taken. It lies well below the weakest noise that is looked for."""

WINDOW = taper(SIDE, SIDE)
ROWS, COLUMNS = torch.meshgrid(torch.arange(SIDE) - SIDE // 2, torch.arange(SIDE // 2 + 1), indexing="ij")
RADIUS = torch.hypot(ROWS.float(), COLUMNS.float())
"""Each frequency's radius in the right half of a centred spectrum. The left half is its mirror image."""
RINGS = torch.stack([(low <= RADIUS) & (high > RADIUS) for low, high in pairwise(RING_EDGES)], -1).flatten(0, 1).float()
RING_MEANS = RINGS / RINGS.sum(0)
"""Multiplying a flattened half spectrum by this gives its mean in each ring."""


class Evidence(NamedTuple):
    """For N patches in three channels. A batch of these has one more axis in front."""

    spectra: Tensor
    """(N, 3 * frequencies): each patch's log periodogram in opponent colours."""
    patches: Tensor
    """(N, PATCH_FEATURES): a summary of each patch, from which the estimator decides how far to trust it."""
    bins: Tensor
    """(3, bins, BIN_FEATURES): the fine detail in each channel's brightness bins."""


PATCH_FEATURES, BIN_FEATURES = 39, 16


def corners(height: int, width: int, count: int) -> list[tuple[int, int]]:
    """The top left corners of at most `count` patches on an even grid. Neighbours lie at least 8 px apart."""
    most_rows, most_columns = (height - SIDE) // 8 + 1, (width - SIDE) // 8 + 1
    rows = min(most_rows, count, max(1, round(math.sqrt(count * most_rows / most_columns))))
    columns = min(most_columns, count // rows)
    tops = torch.linspace(0, height - SIDE, rows).long().tolist()
    lefts = torch.linspace(0, width - SIDE, columns).long().tolist()
    return [(top, left) for top in tops for left in lefts]


def cut(image: Tensor, count: int) -> Tensor:
    """At most `count` patches from all over a (C, H, W) image."""
    places = corners(image.shape[1], image.shape[2], count)
    return torch.stack([image[:, top : top + SIDE, left : left + SIDE] for top, left in places])


def usable(patches: Tensor) -> Tensor:
    """Which patches can show noise: those with no missing pixel, and at most one blank 8x8 square."""
    squares = patches.unflatten(2, (-1, 8)).unflatten(4, (-1, 8))
    departure = (squares - squares[:, :, :, :1, :, :1]).abs_().sum(3).sum((1, 4))
    return ((departure == 0).sum((1, 2)) <= 1) & departure.isfinite().all(2).all(1)


def _mended(patches: Tensor, count: int) -> Tensor:
    """Where missing pixels leave too few whole patches: the fullest ones, with their gaps filled."""
    missing = patches.isnan().float().mean((1, 2, 3))
    patches, missing = filled(patches[missing <= MOST_MISSING]), missing[missing <= MOST_MISSING]
    if not len(patches):
        return patches
    is_usable = usable(patches)
    patches, missing = patches[is_usable], missing[is_usable]
    return patches[missing.argsort(stable=True)[: max(count // 4, min(count, int((missing < 0.05).sum())))]]


def usable_patches(planes: Sequence[Tensor], count: int) -> Tensor:
    """About `count` patches that can show noise, spread over (C, H, W) planes. Too small a plane is mirrored first."""
    found = torch.empty(0, len(planes[0]), SIDE, SIDE)
    planes = [each for each in planes if min(each.shape[1:]) >= SMALLEST_SIDE]
    planes = [
        each if min(each.shape[1:]) >= SIDE else mirrored(each, 0, *(max(SIDE, side) for side in each.shape[1:]))
        for each in planes
    ]
    for tried in (count, 8 * count) if planes else ():  # where most of an image is blank, look closer
        patches = torch.cat([cut(each, math.ceil(tried / len(planes))) for each in planes])
        found = patches[usable(patches)]
        if 4 * len(found) >= count:
            break
        if tried > count and patches.isnan().any():
            found = _mended(patches, count)
    return found[:: max(1, len(found) // count)]


def periodograms(patches: Tensor) -> Tensor:
    """The windowed power of (N, 3, SIDE, SIDE) patches in opponent colours. White noise lies at its variance."""
    colours = (OPPONENT @ patches.flatten(2)).view(patches.shape)
    transform = torch.view_as_real(torch.fft.rfft2(colours.mul_(WINDOW), norm="ortho")).square_()
    return (transform[..., 0] + transform[..., 1]).roll(SIDE // 2, 2).flatten(2)


def _fine_detail(patches: Tensor) -> Tensor:
    """The second difference along both axes, scaled so that white noise keeps its variance. Smooth content vanishes."""
    return F.pad(patches.diff(2, dim=2).diff(2, dim=3) / 6, (1, 1, 1, 1), mode="replicate")


def cell_means(patches: Tensor, side: int = CELL) -> Tensor:
    """The mean of each square of `side` pixels."""
    means = torch.eye(patches.shape[-1] // side).repeat_interleave(side, 1) / side
    return means @ (patches @ means.T)


def brightness_order(patches: Tensor) -> Tensor:
    """For each channel, the cells of all patches from the darkest to the brightest.

    Brightness is rounded first, so that a rounding error does not decide the order of equal cells.
    """
    return (16 * cell_means(patches)).round().transpose(0, 1).flatten(1).argsort(dim=1, stable=True)


def bin_means(cells: Tensor, order: Tensor) -> Tensor:
    """The means of (..., N, 3, rows, columns) values in each channel's brightness bins, as (..., 3, bins)."""
    by_channel = cells.transpose(-4, -3).flatten(-3)
    ordered = by_channel.gather(-1, order.expand_as(by_channel))
    count = order.shape[1]
    parts = [ordered[..., math.floor(low * count) : math.ceil(high * count)] for low, high in pairwise(BIN_EDGES)]
    return torch.stack([part.mean(-1) for part in parts], -1)


def _detail_energies(patches: Tensor) -> Tensor:
    """Each cell's squared detail at three scales: of each channel, then of its difference from the channels' mean.

    A photograph's content is much the same in all channels, so that difference is mostly noise.
    """
    energies = []
    for scale in (1, 2, 4):
        detail = _fine_detail(cell_means(patches, scale) if scale > 1 else patches) * scale
        for each in (detail, detail - detail.mean(1, keepdim=True)):
            energies.append(cell_means(each.square(), CELL // scale))
    return torch.stack(energies)


def _shapes(patches: Tensor) -> Tensor:
    """The skew and kurtosis of each patch at half resolution: of its values, its detail and its colour.

    Noise is nearly Gaussian. A texture with the same spectrum, such as gravel or a field of spots, is not.
    """
    small = cell_means(patches, 2)
    small = small - small.mean((2, 3), keepdim=True)
    kinds = torch.stack([small, _fine_detail(small), small - small.mean(1, keepdim=True)], 1).flatten(3)
    standard = kinds / (kinds.square().mean(3, keepdim=True) + 100 * TINY_POWER).sqrt()
    squares = standard.square()
    skew, kurtosis = (squares * standard).mean((2, 3)), squares.square().mean((2, 3))
    return torch.cat([(2 * skew).asinh(), 2 * ((1 + kurtosis) / 4).log()], 1)


class Gathered(NamedTuple):
    evidence: Evidence
    unit: float
    """The image's roughness: the mean step between neighbouring pixels in its calmer patches."""
    brightness: Tensor
    """(3, bins): the mean brightness in each bin, in the image's own units."""
    order: Tensor


def gather(patches: Tensor, black: float, white: float) -> Gathered:
    """The evidence in `usable` (N, 3, SIDE, SIDE) patches of an image whose values run from `black` to `white`."""
    clipped = cell_means(((patches <= black) | (patches >= white)).float())
    across = patches.diff(dim=3).abs_()
    repeats = 1 - across.sign().mean((1, 2, 3))
    rough = across.mean((1, 2, 3)) + patches.diff(dim=2).abs_().mean((1, 2, 3))
    patches = without_spikes(patches)
    steps = patches.diff(dim=3).abs_().mean((1, 2, 3)) + patches.diff(dim=2).abs_().mean((1, 2, 3))
    # Where spikes are all that there is, the steps without them are zero.
    unit = (steps + rough / 1000).quantile(0.25).item() / 2
    patches = (patches - black) / unit

    power = periodograms(patches - patches.mean((2, 3), keepdim=True))
    energies = _detail_energies(patches)
    log_energies = (energies + TINY_POWER).log()
    brightness = cell_means(patches)
    # Noise is spread evenly over a patch, and content is not.
    quarters = (cell_means(energies[::2].mean(2), 2) + TINY_POWER).log().flatten(2)
    summary = [
        (power @ RING_MEANS + TINY_POWER).log().flatten(1) / 3,
        quarters.std(2).T,
        _shapes(patches),
        (quarters.mean(2) - quarters.amin(2)).T / 2,
        torch.stack([repeats, clipped.mean((1, 2, 3)), brightness.mean((1, 2, 3)).asinh() / 3], 1),
    ]

    order = brightness_order(patches)
    by_bin = bin_means(torch.cat([log_energies, energies, torch.stack([clipped, brightness])]), order)
    typical, mean, (share_clipped, level) = by_bin.split([6, 6, 2])
    position = torch.linspace(-1, 1, len(BIN_SHARES)).expand(3, -1)
    places = torch.stack([share_clipped, level.asinh() / 3, (level - level[:, :1]).asinh() / 3, position])
    bins = torch.cat([typical / 3, (mean + TINY_POWER).log() / 3, places]).permute(1, 2, 0)
    evidence = Evidence(power.add_(TINY_POWER).log_().flatten(1), torch.cat(summary, 1), bins)
    return Gathered(evidence, unit, black + unit * level, order)
