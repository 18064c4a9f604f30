"""The rungs of the knowledge ladder: a measurement of the noise, with more or less of it kept back."""

from dataclasses import replace
from typing import Literal, get_args

import torch
from torch import Tensor

from denoise_lib.estimation import evidence
from denoise_lib.estimation.estimator import WEAKEST, whole_spectrum
from denoise_lib.estimation.measurement import Measurement

Told = Literal["nothing", "level", "brightness", "spectrum", "truth"]
RUNGS: tuple[Told, ...] = get_args(Told)
GUESSED_LEVEL = 1 / 16
"""A network that is told nothing takes every noise to have this share of the image's range: 16 of 255 levels."""


def kept_back(noise: Measurement, told: Told) -> Measurement:
    """What a rung may know of a measurement. It takes the noise to be white, and even, unless it is told otherwise."""
    if told in ("spectrum", "truth"):
        return noise
    white = replace(noise, colour=torch.ones_like(noise.colour))
    if told == "brightness":
        return white
    level = noise.sigma if told == "level" else GUESSED_LEVEL * (noise.white - noise.black)
    return replace(white, levels=torch.full_like(noise.levels, level))


def true_noise(noisy: Tensor, clean: Tensor, count: int) -> Measurement:
    """What a perfect estimator would measure in about `count` patches of a (C, H, W) image."""
    channels, black, white = len(noisy), noisy.min().item(), noisy.max().item()
    patches, noise = (evidence.cut(each, count).expand(-1, 3, -1, -1) for each in (noisy, noisy - clean))
    is_usable = evidence.usable(patches)
    if not is_usable.any():
        return Measurement.of_nothing(channels)
    gathered, noise = evidence.gather(patches[is_usable], black, white), noise[is_usable]
    variances = evidence.bin_means(evidence.cell_means(noise.square()), gathered.order)
    power = whole_spectrum(evidence.periodograms(noise / gathered.unit).mean(0)[:channels] + WEAKEST**2)
    return Measurement(gathered.brightness[:channels], variances[:channels].sqrt(), power / power.mean(), black, white)
