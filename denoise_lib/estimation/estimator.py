"""The estimator: a small network that tells an image's noise from its content, given the `Evidence`."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from denoise_lib.estimation import evidence as patchwork
from denoise_lib.estimation.channels import are_unrelated, is_grey
from denoise_lib.estimation.doubts import could_be_texture, is_lopsided, is_too_level
from denoise_lib.estimation.evidence import COLUMNS, RADIUS, RING_MEANS, RINGS, ROWS, SIDE, Evidence
from denoise_lib.estimation.measurement import Measurement

WEAKEST = 0.04
"""The estimator predicts the noise's variance plus this squared, in units of the image's roughness. A logarithm needs
such a floor, and noise that is so much weaker than the image's own detail cannot be told from it."""
LOOKS, HANDFUL = 8, 32
"""How many further looks a doubtful measurement gets, and at how many patches each."""
AVERAGES = 4
"""How many differently weighted averages of the patches' spectra the estimator forms."""
MIRRORED = 2 - ((COLUMNS == 0) | (COLUMNS == SIDE // 2)).float().flatten()
SHARE_OF_SPECTRUM = MIRRORED / MIRRORED.sum()
"""The share of the whole spectrum that each frequency of the right half stands for."""


def patches_for(planes: Sequence[Tensor]) -> int:
    """How many patches a measurement looks at: one for every 2,000 pixels, which takes a tenth of denoising's time."""
    return min(256, max(64, sum(plane[0].numel() for plane in planes) // 2000))


def _seen(planes: Sequence[Tensor], count: int) -> tuple[Tensor, float, float]:
    """About `count` patches of the planes, and their lowest and highest value."""
    planes = [each.cpu().float() for each in planes]
    black = min(each.nan_to_num(math.inf).min().item() for each in planes)
    white = max(each.nan_to_num(-math.inf).max().item() for each in planes)
    return patchwork.usable_patches(planes, count), black, white


class Comparison(nn.Module):
    """Updates each member of a set (..., members, width) in the light of the set's mean."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.own, self.others, self.update = nn.Linear(width, width), nn.Linear(width, width), nn.Linear(width, width)

    def forward(self, members: Tensor) -> Tensor:
        return members + self.update(F.silu(self.own(members) + self.others(members.mean(-2, keepdim=True))))


class Neighbourhood(nn.Module):
    """Updates each frequency in the light of those near it, of its ring, and of the whole spectrum."""

    def __init__(self, width: int, dilation: int) -> None:
        super().__init__()
        self.near = nn.Conv2d(width, width, 3, padding=dilation, dilation=dilation)
        self.ring, self.whole, self.update = nn.Linear(width, width), nn.Linear(width, width), nn.Linear(width, width)

    def forward(self, grid: Tensor) -> Tensor:
        """`grid` is (B, frequencies, width)."""
        rings = RING_MEANS.T.to(grid) @ grid
        wider = RINGS.to(grid) @ (self.ring(rings) + self.whole(rings.mean(1, keepdim=True)))
        near = self.near(grid.unflatten(1, RADIUS.shape).permute(0, 3, 1, 2)).permute(0, 2, 3, 1).flatten(1, 2)
        return grid + self.update(F.silu(near + wider))


class Estimator(nn.Module):
    """Three steps: weigh the patches, read the spectrum off their averages, then the level at each brightness."""

    def __init__(self, width: int = 32) -> None:
        super().__init__()
        wide = 2 * width
        self.patches = nn.Sequential(nn.Linear(patchwork.PATCH_FEATURES, wide), *(Comparison(wide) for _ in range(3)))
        self.trust = nn.Linear(wide, AVERAGES)
        self.overview = nn.Sequential(nn.Linear(AVERAGES * wide, wide), nn.SiLU(), nn.Linear(wide, wide))

        self.frequencies = nn.Linear(6 * AVERAGES + 4, width)
        self.overview_for_spectrum = nn.Linear(wide, width)
        self.spectrum = nn.Sequential(*(Neighbourhood(width, each) for each in (1, 2, 3, 1)), nn.Linear(width, 3))

        self.bins = nn.Linear(2 * patchwork.BIN_FEATURES, wide)
        self.overview_for_curve = nn.Linear(wide + 3 * RINGS.shape[1], wide)
        self.curve = nn.Sequential(*(Comparison(wide) for _ in range(3)), nn.Linear(wide, 1))

    def forward(self, evidence: Evidence) -> tuple[Tensor, Tensor]:
        """For a batch: the log power (B, 3, frequencies) of the noise, and its log variance (B, 3, bins)."""
        patches = self.patches(evidence.patches)
        weights = self.trust(patches).softmax(1).mT
        overview = self.overview((weights @ patches).flatten(1))

        # Noise scatters from patch to patch by a known amount, and content by more. So the scatter is shown too.
        means = weights @ evidence.spectra
        scatter = (weights @ evidence.spectra.square() - means.square()).clamp_min(0).log1p() - 1
        averages = torch.cat([means / 3, scatter], 1).unflatten(2, (3, -1)).flatten(1, 2).mT
        places = torch.stack([RADIUS.log1p() - 2, RADIUS / 12 - 1, ROWS == 0, COLUMNS == 0], -1).flatten(0, 1)
        grid = self.frequencies(torch.cat([averages, places.to(averages).expand(len(averages), -1, -1)], 2))
        correction = self.spectrum(grid + self.overview_for_spectrum(overview)[:, None])
        log_power = means[:, 0].unflatten(1, (3, -1)) + correction.mT

        all_channels = evidence.bins.mean(1, keepdim=True).expand_as(evidence.bins)
        rings = (log_power @ RING_MEANS.to(log_power)).flatten(1) / 3
        context = self.overview_for_curve(torch.cat([overview, rings], 1))
        bins = self.bins(torch.cat([evidence.bins, all_channels], 3)) + context[:, None, None]
        return log_power, log_variance(log_power)[:, None, None] + self.curve(bins)[..., 0]

    def measure(self, planes: Sequence[Tensor]) -> Measurement:
        """The noise that (C, H, W) planes share. C is 1 or 3, and NaN is not looked at.

        An exactly level ground rules out strong noise. Where what is found could be a texture, it counts as one if it
        is lopsided. Otherwise several handfuls of the patches are looked at again. If one of them gives far less, that
        is taken: removing too little does less harm.
        """
        patches, black, white = _seen(planes, patches_for(planes))
        noise = self._read(patches, black, white)
        if is_too_level(noise, patches):
            return Measurement.of_nothing(patches.shape[1])
        if not could_be_texture(noise, patches):
            return noise
        if is_lopsided(patches, black, white):
            return Measurement.of_nothing(patches.shape[1])
        rng = torch.Generator().manual_seed(0)
        handfuls = (patches[torch.randperm(len(patches), generator=rng)[:HANDFUL]] for _ in range(LOOKS))
        lowest = min((self._read(each, black, white) for each in handfuls), key=lambda each: each.sigma)
        return lowest if lowest.sigma < noise.sigma / 2 else noise

    def measure_apart(self, planes: Sequence[Tensor]) -> list[Measurement]:
        """The noise of each channel alone."""
        return [self.measure([plane[channel, None] for plane in planes]) for channel in range(len(planes[0]))]

    def measure_channels(self, planes: Sequence[Tensor]) -> list[Measurement]:
        """One measurement of a colour picture or, where the channels are equal or unrelated, one for each."""
        if all(map(is_grey, planes)):
            return len(planes[0]) * [self.measure([plane[:1] for plane in planes])]
        return self.measure_apart(planes) if are_unrelated(planes) else [self.measure(planes)]

    def glance(self, planes: Sequence[Tensor], count: int) -> Measurement:
        """One look at about `count` patches."""
        return self._read(*_seen(planes, count))

    @torch.no_grad()
    def _read(self, patches: Tensor, black: float, white: float) -> Measurement:
        channels = patches.shape[1]
        if not len(patches):
            return Measurement.of_nothing(channels)
        gathered = patchwork.gather(patches.expand(-1, 3, -1, -1), black, white)
        log_power, log_variances = self(Evidence(*(each[None].to(self.trust.weight) for each in gathered.evidence)))
        # Taking off twice the floor leaves exactly nothing where the prediction lies near it.
        levels = gathered.unit * (log_variances[0, :channels].cpu().float().exp() - 2 * WEAKEST**2).clamp_min(0).sqrt()
        power = whole_spectrum(log_power[0, :channels].cpu().float().exp())
        return Measurement(gathered.brightness[:channels], levels, power / power.mean(), black, white)


def log_variance(log_power: Tensor) -> Tensor:
    """The logarithm of the mean of (B, 3, frequencies) half spectra, which by Parseval's theorem is the variance."""
    return (log_power + (SHARE_OF_SPECTRUM.to(log_power) / 3).log()).logsumexp((1, 2))


def whole_spectrum(half: Tensor) -> Tensor:
    """(C, frequencies) right halves as whole centred spectra. A real image's spectrum is the same at f and -f."""
    half = half.unflatten(1, RADIUS.shape)
    left = half[..., 1:].flip(1, 2).roll(1, 1)
    return torch.cat([left, half[..., :-1]], 2)
