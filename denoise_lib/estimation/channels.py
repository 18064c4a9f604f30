"""Whether three channels are the colours of one picture, one grey picture thrice, or three pictures."""

from collections.abc import Sequence

import torch
from torch import Tensor

from denoise_lib.estimation.evidence import cell_means, usable_patches

PATCHES = 64
MOST_UNEVEN = 4
"""How many times as rough as another one colour of a picture may be."""
LEAST_CORRELATION = 0.25
"""The colours of a picture have edges in the same places. Under strong noise that still shows at some coarse scale.
Where a picture has no edges, a camera's own noise shows it at the finest."""


def is_grey(images: Tensor) -> bool:
    """Whether all channels of (..., C, H, W) images are the same."""
    if images.shape[-3] == 1:
        return True
    sample = images[..., ::16, ::16]  # most colour images are told by these few pixels
    return all(each.isclose(each[..., :1, :, :], 0, 0, equal_nan=True).all() for each in (sample, images))


def _steps(patches: Tensor) -> Tensor:
    """For each channel, the differences between neighbouring pixels, as one row."""
    return torch.cat([patches.diff(dim=axis).transpose(0, 1).flatten(1) for axis in (2, 3)], 1)


def are_unrelated(planes: Sequence[Tensor]) -> bool:
    """Whether the channels of (3, H, W) planes show different things, as three fluorescent stains do."""
    patches = usable_patches([plane.cpu().float() for plane in planes], PATCHES)
    if not len(patches):
        return False
    roughness = _steps(patches).abs().mean(1)
    if roughness.max() > MOST_UNEVEN * roughness.min():
        return True
    by_scale = (_steps(cell_means(patches, side)).corrcoef() for side in (16, 8, 4, 2, 1))  # quickest first
    return all((each.sum() - 3) / 6 < LEAST_CORRELATION for each in by_scale)  # the mean of the three pairs
