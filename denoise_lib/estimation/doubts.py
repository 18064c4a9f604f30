"""Signs that what the estimator took for noise is the image's own content."""

import torch
from torch import Tensor

from denoise_lib.estimation.measurement import Measurement
from denoise_lib.filters import three_by_three

MOST_LEVEL = 0.05
"""Noise of several steps leaves next to no 3x3 square exactly level, and certainly less than this share of them."""
SEVERAL_STEPS = 5
"""Weaker noise than this, in steps between an image's values, may have been levelled by rounding or by JPEG."""


def is_too_level(noise: Measurement, patches: Tensor) -> bool:
    """Whether most patches have a ground of one exact value, as between letters, which the noise would have broken up.

    Clipping and counts of zero give such a ground too, so the lowest and the highest common value never count.
    """
    if not noise.sigma:
        return False
    plane = patches[:, patches.shape[1] // 2]  # one channel is enough: green, where there is colour
    sample = plane[:, ::4, ::4].flatten(1)
    ground = sample.mode().values
    lowest, highest = sample.quantile(sample.new_tensor([0.01, 0.99]))
    is_between = (ground > lowest) & (ground < highest)
    is_ground = (plane == ground[:, None, None]).float()
    level_share = (three_by_three(is_ground[None], (1, 1))[0] == 9).float().mean((1, 2))
    if (is_between * level_share).median() <= MOST_LEVEL:
        return False
    # A drawing in a few colours has only large steps, which say nothing about rounding.
    step = min(patches.unique().diff().min().item(), (noise.white - noise.black) / 100)
    return noise.sigma > SEVERAL_STEPS * step


def could_be_texture(noise: Measurement, patches: Tensor) -> bool:
    """Whether an image shows no scene but one even pattern, and its noise is like content: grey, and mostly coarse."""
    if not noise.sigma or len(patches) < 2:
        return False
    brightness = patches.mean(1).flatten(1)
    is_even = brightness.mean(1).std() < brightness.std(1).median() / 2
    return bool(is_even and noise.colour[0].sum() > 0.8 * noise.colour.sum() and noise.coarse_share > 0.5)


def is_lopsided(patches: Tensor, black: float, white: float) -> bool:
    """Whether patches are skewed without heavy tails, as pebbles with dark gaps are.

    Gaussian noise has a skew of 0 and a kurtosis of 3. Counts and stars are skewed, but have at least 3 plus the skew
    squared. Only clipping makes noise lopsided, so clipped patches never count.
    """
    if ((patches <= black) | (patches >= white)).float().mean() > 0.02:
        return False
    spread, mean = torch.std_mean(patches.mean(1), (1, 2), keepdim=True)
    standard = (patches.mean(1) - mean) / spread
    skew, kurtosis = standard.pow(3).mean(), standard.pow(4).mean()
    return bool(skew.abs() > 0.2 and kurtosis < 3 + skew**2 / 4)
