"""Fixed filters, all differentiable. The wide blurs multiply by one band matrix per axis, which is fast on crops."""

import torch
from torch import Tensor
from torch.nn import functional as F

from denoise_lib.spectrum import apply_gain


def binomial_blur(images: Tensor) -> Tensor:
    """The 3x3 kernel [1 2 1] / 4 along each axis, with the border repeated."""
    padded = F.pad(images, (1, 1, 1, 1), mode="replicate")
    return F.avg_pool2d(F.avg_pool2d(padded, 2, stride=1), 2, stride=1)


def _offsets(size: int, like: Tensor) -> Tensor:
    positions = torch.arange(size, dtype=like.dtype, device=like.device)
    return positions[:, None] - positions


def box_mean(images: Tensor, radius: int) -> Tensor:
    """The mean over the pixels within `radius` along both axes that lie inside the image."""
    rows, columns = ((_offsets(n, images).abs() <= radius).to(images.dtype) for n in images.shape[-2:])
    return rows / rows.sum(1, keepdim=True) @ images @ (columns / columns.sum(0))


def gaussian_blur(images: Tensor, sigma: float, radius: int) -> Tensor:
    """A normalised Gaussian of 2 `radius` + 1 taps, with zero padding."""
    taps = torch.arange(-radius, radius + 1, dtype=images.dtype, device=images.device)
    total = torch.exp(-0.5 * (taps / sigma) ** 2).sum()
    rows, columns = (
        torch.exp(-0.5 * (offsets.clamp(-radius, radius) / sigma) ** 2) * (offsets.abs() <= radius) / total
        for offsets in (_offsets(n, images) for n in images.shape[-2:])
    )
    return rows @ images @ columns


def guided_filter(images: Tensor, radius: int = 10, eps: float = 0.3) -> Tensor:
    """The guided filter of He et al., with each channel as its own guide: a blur that spares strong edges.

    Where the variance within `radius` is far below `eps`, a pixel becomes the local mean; far above it, the pixel is
    kept. The defaults are those of FDGAN's code. Values in [0, 1] have a variance of at most 0.25, so they mostly blur.
    """
    mean = box_mean(images, radius)
    variance = box_mean(images.square(), radius) - mean.square()
    slope = variance / (variance + eps)
    return box_mean(slope, radius) * images + box_mean((1 - slope) * mean, radius)


def low_pass(images: Tensor, radius: float) -> Tensor:
    """Keep the frequencies within `radius` FFT bins of the centre. On an oblong image the cut-off differs by axis."""
    rows, columns = (torch.arange(side) - side // 2 for side in images.shape[-2:])
    return apply_gain(images, rows[:, None] ** 2 + columns**2 <= radius**2).clamp(0, 1)


def mirrored(images: Tensor, margin: int, height: int, width: int) -> Tensor:
    """Images extended by mirroring to `height` x `width`, with `margin` pixels of that above and to the left."""
    for axis, size in ((-1, width), (-2, height)):
        side = images.shape[axis]
        places = torch.arange(-margin, size - margin, device=images.device) % (2 * side)
        places = torch.minimum(places, 2 * side - 1 - places)
        before, after = (images.index_select(axis, each) for each in (places[:margin], places[margin + side :]))
        images = torch.cat([before, images, after], axis)
    return images


def three_by_three(images: Tensor, taps: tuple[float, float]) -> Tensor:
    """The kernel [outer, middle, outer] along each axis, with the border repeated. On few channels it beats pooling."""
    outer, middle = taps
    padded = F.pad(images, (1, 1, 1, 1), mode="replicate")
    rows = (padded[..., :-2] + padded[..., 2:]).mul_(outer).add_(padded[..., 1:-1], alpha=middle)
    return (rows[..., :-2, :] + rows[..., 2:, :]).mul_(outer).add_(rows[..., 1:-1, :], alpha=middle)
