"""A camera's tone curve. Noise that is symmetric in the light is lopsided in the file, and darkens it on average."""

import torch
from torch import Tensor

from denoise_lib.data.pools import stored

TOE = 0.1
"""A camera's light is (value + TOE)^gamma, much as in sRGB, so its curve is not infinitely steep at black. Without the
toe, drawn noise turns too many dark pixels black, and the denoiser learns to brighten shadows."""
DARKENING = 0.6
"""How much of the darkening that pure photon noise predicts is applied. Read noise has none.

Noisy images alone cannot settle these two. They were chosen on pairs from SIDD's training scenes."""


def like_a_camera(gamma: Tensor) -> Tensor:
    """0 for a gamma of 1, which is no tone curve at all, and 1 from a gamma of 1.5."""
    return (2 * gamma - 2).clamp(0, 1)


def light(images: Tensor, gamma: Tensor) -> Tensor:
    """Values with the tone curve undone."""
    return (images + TOE * like_a_camera(gamma)) ** gamma


def fit_gamma(pixels: Tensor) -> Tensor:
    """The gamma, from 1 to 2.6, that makes the noise in flat patches most nearly symmetric about their medians."""
    deciles = pixels.flatten(2).flatten(0, 1).quantile(torch.tensor([0.1, 0.5, 0.9]), dim=1)
    gammas = torch.linspace(1, 2.6, 33)
    is_usable = (deciles[0] > 0) & (deciles[2] < 1) & (deciles[2] > deciles[0])  # neither clipped nor blank
    low, middle, high = light(deciles[:, None, is_usable], gammas[:, None])
    skew = ((high + low - 2 * middle) / (high - low)).square().sum(1) / max(1, low.shape[1])
    return gammas[(skew + 1e-3 * (gammas - 1) ** 2).argmin()]  # weak noise says nothing, and then 1 wins


def photographed(clean: Tensor, noise: Tensor, std: Tensor, gamma: Tensor, levels: int) -> Tensor:
    """Clean images with `noise` of this `std` added to their light, as a file of so many `levels` would hold them."""
    signal, camera = light(clean, gamma), like_a_camera(gamma)
    # Photon noise is symmetric in the 2/3 power of the true light, which is what `fit_gamma` finds, but unbiased in
    # the true light itself. That lowers its mean here by variance / (4 signal).
    darkening = DARKENING * camera * std.square() / (4 * signal.maximum(std / 2) + 1e-12)
    return stored((signal + (noise - darkening)).clamp_min(0) ** (1 / gamma) - TOE * camera, levels)
