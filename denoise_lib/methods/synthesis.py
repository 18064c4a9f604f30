"""Training pairs made from clean images and a source of noise."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from skimage.restoration import denoise_tv_chambolle
from torch import Tensor

from denoise_lib.data.pools import Batch, Pool, Window, as_batch, random_gains
from denoise_lib.filters import binomial_blur

Draw = Callable[[Tensor], Tensor]
"""Clean crops in, noisy copies out."""
CANDIDATES, OUTSIDE = 6, 0.03
"""Where only a window of values matters, each crop is picked from this many, by the share of its pixels that lie in
the window plus OUTSIDE. Most of a CT slice is air, on which little can be learnt."""
TILT, STREAKS = 6, 0.4
"""At a `variety` of 1, the spreads of two random changes to the logarithm of the noise's amplitude: its slope per cycle
per pixel, and its preference for one direction."""


def varied(noise: Tensor, variety: float) -> Tensor:
    """Each crop's noise made finer or coarser, and streaked in some direction, at the same standard deviation."""
    height, width = noise.shape[2:]
    rows = torch.fft.fftfreq(height, device=noise.device)[:, None]
    columns = torch.fft.rfftfreq(width, device=noise.device)
    twice_the_angle = 2 * torch.atan2(rows, columns)
    tilt, upright, diagonal = variety * torch.randn(3, len(noise), 1, 1, 1, device=noise.device)
    streaks = upright * twice_the_angle.cos() + diagonal * twice_the_angle.sin()
    gain = (TILT * tilt * torch.hypot(rows, columns) + STREAKS * streaks).exp()
    filtered = torch.fft.irfft2(torch.fft.rfft2(noise) * gain, (height, width))
    before, after = (each.std((1, 2, 3), keepdim=True) for each in (noise, filtered))
    return filtered * before / (after + 1e-12)


def calmed(image: Tensor, window: Window) -> Tensor:
    """A (C, H, W) image without its own grain, by total variation, which keeps edges.

    The smoothing is as strong as the fine detail within the `window` is. For Gaussian values, 1.48 times the median
    size is the standard deviation.
    """
    detail = image - binomial_blur(binomial_blur(image[None]))[0]
    grain = 1.48 * detail[(image > window[0]) & (image < window[1])].abs().median().item()
    if not grain > 0:  # blank, or wholly outside the window
        return image
    return torch.from_numpy(denoise_tv_chambolle(image.numpy(), grain, eps=0, max_num_iter=40, channel_axis=0))


@dataclass(frozen=True)
class Synthesised:
    """It holds nothing of the noisy pool but the noise that `draw` has learnt. `Spectral` explains the settings."""

    clean: Pool
    draw: Draw
    recolour: float = 0
    jitter: float = 0
    variety: float = 0
    window: Window = (0, 1)
    kept: float = 0

    def _crops(self, count: int, side: int, flip: bool) -> Tensor:
        if self.window == (0, 1):
            return self.clean.crops(count, side, flip)
        crops = self.clean.crops(CANDIDATES * count, side, flip)
        inside = ((crops > self.window[0]) & (crops < self.window[1])).float().mean((1, 2, 3))
        return crops[torch.multinomial(inside + OUTSIDE, count)]

    def batch(self, count: int, side: int, flip: bool) -> Batch:
        clean = self._crops(count, side, flip)
        if flip:
            clean = torch.cat([clean[::2], clean[1::2].mT])
        if clean.shape[1] == 3:
            clean = (clean * random_gains(clean, self.recolour)).clamp(max=1)
        noisy = self.draw(clean)
        if self.variety:
            noisy = (clean + varied(noisy - clean, self.variety)).clamp(0, 1)
        if self.jitter:
            strength = (self.jitter * torch.randn(count, 1, 1, 1, device=clean.device)).exp()
            noisy = clean.lerp(noisy, strength).clamp(0, 1)
        return as_batch(noisy, clean.lerp(noisy, self.kept))
