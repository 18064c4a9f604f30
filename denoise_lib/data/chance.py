"""Random numbers from torch's own generator, which the training loop seeds.

They are doubles. In single precision processors differ in the last bit, and rounding to 8 bits or a JPEG then turns
that into a different image.
"""

import math
from collections.abc import Mapping

import torch
from torch import Tensor


def uniform(low: float = 0, high: float = 1) -> float:
    return low + (high - low) * torch.rand(()).item()


def normal(*shape: int) -> Tensor:
    return torch.randn(shape, dtype=torch.double)


def fractions(*shape: int) -> Tensor:
    """Uniform between 0 and 1."""
    return torch.rand(shape, dtype=torch.double)


def log_uniform(low: float, high: float) -> float:
    return math.exp(uniform(math.log(low), math.log(high)))


def chance(probability: float) -> bool:
    return uniform() < probability


def one_from[Option](weights: Mapping[Option, float]) -> Option:
    """One of the keys, each as often as its weight says."""
    return list(weights)[int(torch.tensor(list(weights.values()), dtype=torch.float).multinomial(1))]


def counts(means: Tensor) -> Tensor:
    """Poisson counts, by inverting their distribution at one random number a pixel.

    `torch.poisson` uses up more or fewer numbers according to the last bit of a mean. That bit differs between
    processors, and so would every draw after it.
    """
    deviate = normal(*means.shape)
    # From a mean of 6, the normal distribution with its first correction for skew is close enough.
    many = (means + means.sqrt() * deviate + (deviate.square() - 1) / 6).round().relu()
    small = means.clamp(max=6)
    share = (-small).exp()
    left, few = torch.special.ndtr(deviate) - share, torch.zeros_like(means)
    for count in range(1, 20):
        few += left > 0
        share = share * small / count
        left -= share
    return torch.where(means < 6, few, many)
