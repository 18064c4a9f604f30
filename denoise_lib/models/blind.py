"""`blind`: measure the noise, then remove it, and never remove more than was measured."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from denoise_lib.estimation import units
from denoise_lib.estimation.channels import is_grey
from denoise_lib.estimation.estimator import Estimator
from denoise_lib.estimation.evidence import SIDE
from denoise_lib.estimation.measurement import Measurement
from denoise_lib.estimation.outliers import blank_areas, filled, hot_pixels_set_aside
from denoise_lib.estimation.restraint import keeping_the_mean, within_the_noise
from denoise_lib.estimation.units import CONTENT_STRENGTHS, PIXEL, WIENER
from denoise_lib.models.layers import conv3, pad_to_multiple, zeroed
from denoise_lib.models.unet import Block, Level

STRIDE = 8


class Remover(nn.Module):
    """A U-Net that finds the noise, in units of that noise. It may also take any share of each Wiener filter's find."""

    def __init__(self, width: int, deep: int, bottom: int, inner: Sequence[int] = (0, 0)) -> None:
        """`inner` narrows the first and the last block, which take most of the time."""
        super().__init__()
        self.head = nn.Conv2d(units.MAPS, width, 1)
        self.spectrum = nn.Sequential(nn.Linear(units.SUMMARY, 2 * width), nn.SiLU(), nn.Linear(2 * width, 2 * width))
        self.body = nn.Sequential(Block(width, inner[0]), Level(width, deep, 2, bottom), Block(width, inner[1]))
        self.tail = zeroed(conv3(width, PIXEL + len(CONTENT_STRENGTHS)))

    def forward(self, maps: Tensor, summary: Tensor) -> Tensor:
        # The spectrum scales and shifts each feature. That is cheapest on the head's weights, before they are applied.
        gain, offset = self.spectrum(summary)[:, None].chunk(2, 2)
        weights, bias = self.head.weight.flatten(1).T * (1 + gain), self.head.bias * (1 + gain) + offset
        features = torch.baddbmm(bias, maps.flatten(2).mT, weights).unflatten(1, maps.shape[2:]).permute(0, 3, 1, 2)
        found, shares = self.tail(self.body(features)).contiguous().split([PIXEL, len(CONTENT_STRENGTHS)], 1)
        for share, wiener in zip(shares.split(1, 1), maps[:, WIENER].split(PIXEL, 1), strict=True):
            found = torch.addcmul(found, share + 1 / len(CONTENT_STRENGTHS), wiener)
        return found


class TwoRemovers(nn.Module):
    """The measured spectrum chooses between a `general` network and a leaner one for `white` noise.

    In short trials, one network for both was 0.1 dB worse on white noise than one that learnt nothing else.
    """

    def __init__(self, general: nn.Module, white: nn.Module) -> None:
        super().__init__()
        self.general, self.white = general, white

    def forward(self, maps: Tensor, summary: Tensor) -> Tensor:
        is_white = units.is_white(summary)
        if is_white.all():
            return self.white(maps, summary)
        if not is_white.any():
            return self.general(maps, summary)
        found = torch.empty_like(maps[:, :PIXEL])
        for remover, chosen in ((self.white, is_white), (self.general, ~is_white)):
            found[chosen] = remover(maps[chosen], summary[chosen])
        return found


class WienerFilter(nn.Module):
    """The middle one of the three Wiener filters, in place of the U-Net. It has nothing to learn."""

    def forward(self, maps: Tensor, summary: Tensor) -> Tensor:
        return units.expanded(maps[:, PIXEL : 2 * PIXEL])


class Blind(nn.Module):
    """Takes (B, C, H, W) images with one or three channels, on any scale.

    A model that `denoise fit` made has a `usual` shape of the noise's spectrum, pooled over a folder.
    """

    usual: Tensor | None

    def __init__(self, estimator: Estimator, remover: nn.Module, usual: Tensor | None = None) -> None:
        super().__init__()
        self.estimator, self.remover = estimator, remover
        self.register_buffer("usual", usual)

    def measure(self, planes: Sequence[Tensor]) -> list[Measurement]:
        """What `Estimator.measure_channels` gives, pooled with the `usual` spectrum if there is one."""
        noises = self.estimator.measure_channels(planes)
        return noises if self.usual is None else [each.pooled_with(self.usual.cpu()) for each in noises]

    def forward(self, images: Tensor) -> Tensor:
        return torch.cat([self.remove(image[None], self.measure([image])) for image in images])

    def remove(self, images: Tensor, noises: Sequence[Measurement]) -> Tensor:
        """Images without the noise that `measure` found. NaN stays NaN."""
        if len(noises) == 1:
            return self._removed(images, noises[0])
        if is_grey(images):
            return self._removed(images[:, :1], noises[0]).where(~images.isnan(), images)
        return torch.cat([self._removed(*each) for each in zip(images.split(1, 1), noises, strict=True)], 1)

    def _removed(self, images: Tensor, noise: Measurement) -> Tensor:
        """Where no noise was measured, pixels stay exactly as they are. So do hot pixels, which are no such noise."""
        if not noise.sigma:
            return images
        channels, height, width = images.shape[1:]
        whole = filled(images)
        calm, is_hot = hot_pixels_set_aside(whole, noise.levels.max().item())
        shown = units.shown(pad_to_multiple(calm, STRIDE), noise)
        found = within_the_noise(self.remover(shown.maps, shown.summary) * shown.unit, shown, channels)
        found = units.in_own_colours(found, channels)[..., :height, :width]
        for untouched in (is_hot, blank_areas(images), None if whole is images else images.isnan()):
            if untouched is not None:
                found = found.masked_fill(untouched, 0)
        result = images - keeping_the_mean(found, whole, noise)
        # No pixel is taken further out than the image reaches.
        return result.clamp_(images.clamp(max=noise.black), images.clamp(min=noise.white))


def blind(width: int, deep: int, bottom: int, white: Sequence[int] = (), usual_channels: int = 0) -> Blind:
    """With `white`, white noise has a remover of its own, with those `inner` widths."""
    usual = torch.ones(usual_channels, SIDE, SIDE) if usual_channels else None
    estimator, general = Estimator(), Remover(width, deep, bottom)
    return Blind(estimator, TwoRemovers(general, Remover(width, deep, bottom, white)) if white else general, usual)


def wiener() -> Blind:
    return Blind(Estimator(), WienerFilter())
