"""Areas without noise in a noisy image: blown highlights, masks and captions.

A mixture that lacks them teaches that one calm area proves the whole image clean. Each function takes a noisy image
and its clean original as one (2, C, side, side) tensor, and gives both the same area.
"""

import torch
from torch import Tensor

from denoise_lib.data import content, fields
from denoise_lib.data.chance import chance, fractions, log_uniform, one_from, uniform


def _glare(pair: Tensor) -> Tensor:
    """Lamps, windows or sky, towards which the noise fades as a camera's tone curve flattens. A few are black masks."""
    channels, side = pair.shape[1:3]
    shape = fields.grain(1, side, log_uniform(0.02, 0.2) * side)
    if chance(0.4):  # the scene's own brightest parts
        brightness = fields.blurred(pair[1].mean(0, keepdim=True), uniform(0.5, 4))
        shape = (brightness - brightness.mean()) / (brightness.std() + 1e-9)
    most = 1 if chance(0.75) else 1 - log_uniform(0.003, 0.1)  # a trace of noise may remain
    cover = (log_uniform(1, 30) * (shape - uniform(-0.6, 2))).clamp(0, most)
    tint = 1 - 0.06 * chance(0.4) * fractions(channels, 1, 1)
    white = tint * max(1, pair.max().item())
    return pair.lerp(white * chance(0.85), cover)


def _overexposed(pair: Tensor) -> Tensor:
    """More light than the detector can hold. Each channel is cut off on its own."""
    black, full = pair.min(), pair[1].quantile(uniform(0.4, 0.97))
    return pair.clamp(max=full) if full > black.lerp(pair[1].max(), 0.2) else pair


def _captioned(pair: Tensor) -> Tensor:
    """A clean band of print or drawing along one edge, as an instrument adds for its scale bar."""
    channels, side = pair.shape[1:3]
    in_band = torch.arange(side)[:, None] < uniform(0.05, 0.3) * side
    return torch.where(in_band, pair.max() * content.drawing(side)[:channels], pair)


def with_calm_area(pair: Tensor) -> Tensor:
    return one_from({_glare: 0.6, _overexposed: 0.25, _captioned: 0.15})(pair.double()).float()
