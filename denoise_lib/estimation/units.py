"""An image in units of its own noise: all that `blind`'s network is shown. Scale and offset cannot matter there.

Everything is laid out at half resolution, with the four pixels of each 2x2 square as separate channels.
"""

import math
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from denoise_lib.estimation.evidence import RING_MEANS, SIDE
from denoise_lib.estimation.measurement import Measurement
from denoise_lib.filters import mirrored, three_by_three
from denoise_lib.spectrum import opponent

CONTENT_SLOPE = -2.2
"""The power of a photograph's content falls with about this power of the frequency."""
CONTENT_STRENGTHS = (0.001, 0.012, 0.15)
"""The content's power at one cycle per pixel over the noise's variance, for a flat, a middling and a busy region."""
CONTENT_BY_COLOUR = (3, 0.3, 0.15)
"""Content is much stronger in brightness than in the two colour differences."""
LOCAL_MEAN_WIDTH = 5
"""The standard deviation, in pixels, of the blur that gives the local mean."""
MARGIN = 8
"""A Fourier transform wraps round, so this many mirrored pixels keep opposite borders apart."""
KNEE = 3
"""Inputs are linear up to about this many standard deviations of the noise, and logarithmic beyond."""
RING_SCALE = 3
"""The rings' log power is divided by this, to reach the network at about unit size."""
MOST_UNEVEN, MOST_STRIPED = 0.4, 1.0
"""How far the log power of white noise may be measured from flat: in the average ring, and along an axis. Over nine
in ten training images with white noise lie within these, and as many with stripes lie beyond."""

PIXEL = 12
"""The channels that hold one 2x2 square in three colours."""
WIENER = slice(0, PIXEL * len(CONTENT_STRENGTHS))
"""Where in `Shown.maps` lies what each Wiener filter would remove."""
DETAIL = slice(WIENER.stop, WIENER.stop + PIXEL)
"""Where the image minus its local mean lies. After it come the clipped pixels, the stripes, and two maps a channel."""
MAPS, SUMMARY = DETAIL.stop + PIXEL + 8 + 6, 3 * RING_MEANS.shape[1] + 3


class Shown(NamedTuple):
    maps: Tensor
    """(B, MAPS, H / 2, W / 2): what is known at each place."""
    summary: Tensor
    """(B, SUMMARY): the shape of the noise's spectrum."""
    unit: Tensor
    """(B, 1, H / 2, W / 2): the unit of the maps and of the network's answer, in the image's own units."""
    level: Tensor
    """(B, 1, H / 2, W / 2): the noise's standard deviation at each place."""


def folded(images: Tensor, into: Tensor | None = None) -> Tensor:
    """(B, C, H, W) images as (B, PIXEL, H / 2, W / 2). A grey image has zeros for its two colour differences."""
    count, channels, height, width = images.shape
    maps = images.new_empty(count, PIXEL, height // 2, width // 2) if into is None else into
    squares = maps.unflatten(1, (3, 2, 2))
    squares[:, channels:] = 0
    for row, column in product(range(2), repeat=2):
        squares[:, :channels, row, column] = images[..., row::2, column::2]
    return maps


def in_opponent_colours(images: Tensor) -> Tensor:
    return (opponent(images.shape[1]).to(images) @ images.flatten(2)).view(images.shape)


def in_own_colours(maps: Tensor, channels: int) -> Tensor:
    """The inverse of `folded(in_opponent_colours(images))`."""
    images = F.pixel_shuffle(maps[:, : 4 * channels].contiguous(), 2)
    return (opponent(channels).T.to(images) @ images.flatten(2)).view(images.shape)


def compressed(values: Tensor) -> Tensor:
    """KNEE asinh(values / KNEE), in place. Written with a logarithm it is several times as fast as torch's own."""
    size = values.abs().div_(KNEE)
    return torch.copysign(size.square().add_(1).sqrt_().add_(size).log_().mul_(KNEE), values, out=values)


def expanded(values: Tensor) -> Tensor:
    """The inverse of `compressed`."""
    return KNEE * (values / KNEE).sinh()


def _filtered(images: Tensor, noise: Measurement) -> Iterator[Tensor]:
    """In opponent colours: what each Wiener filter would remove, and last the image minus its local mean.

    Where the content has power S and the noise N, Wiener's filter removes the share N / (S + N).
    """
    channels, height, width = images.shape[1:]
    size = [16 * math.ceil((side + 2 * MARGIN) / 16) for side in (height, width)]  # multiples of 16 transform fast
    padded = mirrored(in_opponent_colours(images), MARGIN, size[0], size[1])
    transform = torch.fft.rfft2(padded - padded.mean((2, 3), keepdim=True))

    rows, columns = torch.fft.fftfreq(size[0], device=images.device), torch.fft.rfftfreq(size[1], device=images.device)
    squared_frequency = (rows[:, None].square() + columns.square()).clamp_min(1e-12)
    by_colour = torch.tensor(CONTENT_BY_COLOUR[:channels], device=images.device).view(-1, 1, 1)
    content = by_colour * (squared_frequency.log() * CONTENT_SLOPE / 2).exp()
    content_over_noise = content / noise.colour_at(size[0], size[1], images.device)
    gains = [(strength * content_over_noise).add_(1).reciprocal_() for strength in CONTENT_STRENGTHS]
    gains.append(1 - (-2 * (math.pi * LOCAL_MEAN_WIDTH) ** 2 * squared_frequency).clamp_min(-30).exp())
    for gain in gains:  # down the columns first, so that the margin's rows need no second transform
        kept_rows = torch.fft.ifft(transform * gain, dim=2)[:, :, MARGIN : MARGIN + height]
        yield torch.fft.irfft(kept_rows, size[1])[..., MARGIN : MARGIN + width]


def _stripes(removed: Tensor) -> list[Tensor]:
    """The mean along each whole row and each whole column of folded brightness. Stripes outlast it, and content not."""
    squares = removed.unflatten(1, (2, 2))
    rows, columns = squares.mean((2, 4), keepdim=True), squares.mean((1, 3), keepdim=True)
    return [each.expand_as(squares).flatten(1, 2) for each in (rows, columns)]


def _summary(noise: Measurement) -> Tensor:
    """The spectrum's mean log in each ring, how far each axis stands above the rest, and whether the image is grey."""
    log_colour, middle = noise.colour.log(), SIDE // 2
    right_half = log_colour.roll(-middle, 2)[..., : middle + 1].flatten(1)
    rings = F.pad(right_half @ RING_MEANS, (0, 0, 0, 3 - len(log_colour)))
    brightness, beside = log_colour[0], [middle - 2, middle + 2]
    axes = [each[middle].mean() - each[beside].mean() for each in (brightness, brightness.T)]
    return torch.cat([rings.flatten() / RING_SCALE, torch.stack(axes), torch.tensor([len(log_colour) == 1])])


def is_white(summary: Tensor) -> Tensor:
    """For each of a batch of `Shown.summary`: whether the noise is about as strong at every frequency and colour."""
    rings, axes, is_grey = summary.split([SUMMARY - 3, 2, 1], 1)
    is_flat = (RING_SCALE * rings).abs().mean(1) < MOST_UNEVEN
    return is_flat & (axes.amax(1) < MOST_STRIPED) & (is_grey[:, 0] == 0)


def shown(images: Tensor, noise: Measurement) -> Shown:
    """For (B, C, H, W) images with even sides, in which some noise was measured."""
    halved = folded(images)[:, : 4 * images.shape[1]].unflatten(1, (-1, 4)).mean(2)
    smooth = three_by_three(halved, (0.25, 0.5))
    levels = noise.level_at(smooth)
    level = levels.square().mean(1, keepdim=True).sqrt()
    # The curve is itself an estimate, so the unit follows it only three quarters of the way.
    levels, local = (each.clamp_min(noise.sigma / 20) for each in (levels, level))
    unit = local.sqrt() * (local * noise.sigma).sqrt().sqrt()

    # Each map is written straight to its place. Fresh memory costs as much time here as the arithmetic does.
    maps = images.new_empty(len(images), MAPS, *unit.shape[2:])
    *for_filters, for_clipping, for_the_rest = maps.split([PIXEL] * 5 + [MAPS - 5 * PIXEL], 1)
    for place, each in zip(for_filters, _filtered(images, noise), strict=True):
        compressed(folded(each, place).div_(unit))
    clipped = (images - noise.white).sign_().add_((images - noise.black).sign_())
    folded(clipped.clamp_(-1, 1), for_clipping)
    near_white, near_black = (
        (each / unit).clamp_(0, 30).neg_().exp_() for each in (noise.white - smooth, smooth - noise.black)
    )
    by_channel = [(levels / noise.sigma).log_(), near_white - near_black]
    for_the_rest.copy_(torch.cat([*_stripes(maps[:, :4]), *(each.expand(-1, 3, -1, -1) for each in by_channel)], 1))
    return Shown(maps, _summary(noise).to(images).expand(len(images), -1), unit, level)
