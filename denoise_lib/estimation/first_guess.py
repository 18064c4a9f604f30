"""Where the fit of a noise model starts: the calmer patches, taken as if they were all noise."""

import torch
from torch import Tensor
from torch.nn import functional as F

from denoise_lib import spectrum
from denoise_lib.estimation.noise_model import NEAREST_BINS, RADII, NoiseModel
from denoise_lib.estimation.patches import SIDE, Patches, periodogram
from denoise_lib.estimation.tone import light

PEAK = 2
"""A frequency is a peak if its log power is this far above that of the frequency at right angles: about 7 times."""
CALM, CALM_IN_AN_IMAGE = 0.3, 0.2
"""The quantiles of power that count as noise alone: among all patches, and among those of one image."""
LOW_KNOTS = 6
"""How many of the RADII, from the lowest, are left out where the noise has a peak."""
NO_STRIPES = -7
"""Stripes start as good as absent: this log power, a thousandth, over the grain's at 0.35 cycles per pixel."""


def directional_peaks(fields: Tensor) -> Tensor:
    """A guess at `NoiseModel.detail`, from (N, C, SIDE, SIDE) patches of the noise's fields.

    Interference makes a narrow peak in one direction, which descent from a round spectrum would not find. The result
    is the log power by which each field exceeds the weakest one at right angles, and 0 where there is no peak. The two
    axes are left at 0, since `NoiseModel.stripes` describes them.
    """
    typical = spectrum.power(spectrum.windowed(fields)).median(0).values.add(1e-14).log()
    typical = F.pad(typical, (0, 1, 0, 1), "circular")  # with odd sides, a quarter turn leaves the centre in place
    excess = typical - typical.amin(0).rot90()
    off_axis = (torch.arange(SIDE + 1) - SIDE // 2).abs() > 1
    is_peak = (typical - typical.rot90(1, (1, 2))).amax(0) > PEAK
    return excess * (is_peak & off_axis & off_axis[:, None])


def _mixing(patches: Tensor) -> Tensor:
    """Differences between neighbours are mostly noise. The square root of their covariance mixes the channels."""
    count, channels = patches.shape[:2]
    changes = F.normalize(patches.diff(dim=2).flatten(1), dim=1).view(count, channels, -1)
    values, vectors = torch.linalg.eigh((changes @ changes.mT).mean(0) * channels)
    return vectors * values.clamp_min(0.05).sqrt() @ vectors.T


@torch.no_grad()
def guess(model: NoiseModel, flat: Patches) -> None:
    """Set the model's mixing, spectra and levels from flat patches."""
    patches = light(flat.pixels, model.gamma)
    model.mixing.copy_(_mixing(patches) @ model.mixing)
    fields = torch.einsum("jc,nchw->njhw", model.mixing.inverse(), patches)

    model.detail.copy_(directional_peaks(fields))
    peaks = torch.fft.ifftshift(model.detail[:, :-1, :-1], dim=(1, 2))
    peaks = peaks[..., : SIDE // 2 + 1].flatten(1)[:, 1:]  # the bins of `periodogram`
    power = (periodogram(fields) + model.rounding / 10) / peaks.exp()

    at_knots = power[..., torch.tensor(NEAREST_BINS).T.contiguous()].mean(-2)
    model.radial.copy_(at_knots.log().quantile(CALM, dim=0))
    if model.detail.any():
        # Away from a peak the brightness shows only the scene. Started from there, its field would be spent on the
        # scene and lose the peak.
        model.radial.copy_(model.radial.amin(0))
        model.radial[:, :LOW_KNOTS] = model.radial[:, LOW_KNOTS, None]
    model.stripes.copy_(model.radial[:, RADII.index(0.35), None] + NO_STRIPES)

    # Each image starts half way to the level of its own calmer patches.
    log_levels = power.log().mean((1, 2)) / 2
    for image in flat.image.unique():
        own = log_levels[flat.image == image].quantile(CALM_IN_AN_IMAGE)
        model.each["level"][image] = (own - log_levels.quantile(CALM)) / 2
