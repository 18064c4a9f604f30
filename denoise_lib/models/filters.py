"""The classical filter that the FDGAN paper compares with."""

import torch
from torch import Tensor

from denoise_lib.spectrum import apply_gain


def low_pass(images: Tensor, radius: float) -> Tensor:
    """Keep the frequencies within `radius` FFT bins of the centre. On an oblong image the cut-off differs by axis."""
    rows, columns = (torch.arange(side) - side // 2 for side in images.shape[-2:])
    return apply_gain(images, rows[:, None] ** 2 + columns**2 <= radius**2).clamp(0, 1)
