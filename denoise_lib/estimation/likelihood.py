"""Find the noise that, with a little scene added, best explains the spectra of flat noisy patches.

Powers add. So in each frequency bin, a patch is expected to have the power

    E = noise + scene

The noise comes from a `NoiseModel`, which all patches share. The scene is each patch's own: a position on the ladder
of clean spectra that `content_ladder` gives. If the bin's measured power is P, then minus its log likelihood is

    log E + P / E        (Whittle's approximation)

which is least where E = P. Gradient descent lowers the sum of that over all bins and patches, plus a `prior`.
Notebook 05 gives the idea in twenty lines.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from denoise_lib.estimation import patches as evidence
from denoise_lib.estimation.clipping import clipped_variance, distortion_spectrum
from denoise_lib.estimation.first_guess import LOW_KNOTS, guess
from denoise_lib.estimation.noise_model import RADII, NoiseModel, interpolated
from denoise_lib.estimation.patches import GRID, RADIUS, Patches
from denoise_lib.estimation.tone import fit_gamma, light

STEPS = 120
"""How many steps of gradient descent a fit takes."""
TAIL, TAIL_SCALE = 4, 0.8262
"""P / E is made to grow as a logarithm beyond TAIL, so that one edge cannot steer the fit. TAIL_SCALE undoes the bias
that this gives on pure noise, whose power in a bin is exponentially distributed."""
FULL_VOTE, LEAST_VOTE = 10, 0.02
"""Frequencies that hold almost none of the noise would outvote the few that hold it all. So a bin's vote is FULL_VOTE
times its power over the mean power, but at most 1 and at least LEAST_VOTE."""
PATCH_WEIGHT = 30
"""A patch counts as this many observations against the prior: far fewer than its bins, as its scene is a guess."""

SPREADS = {"level": 0.7, "slope": 0.3, "tint": 0.1, "field": 0.1, "tilt": 0.1}
"""How far one image is expected to depart from the shared model, in natural logarithms of the noise's scale."""
STIFFNESS = {"bends in the curve": 20, "slope of the curve": 2, "spectrum": 5, "detail": 0.5}
"""How hard the prior holds each part of the model to a plain shape."""
LEVEL_AT_FIRST = torch.tensor([8.0, 2.0, 1.0] + [0.1] * (len(RADII) - 4))
"""A patch hardly sees the lowest frequencies, so the spectrum is held level there unless the data object."""


def prior(model: NoiseModel) -> Tensor:
    """A penalty that keeps the model plain where the patches say little: like images, and smooth curves."""
    images = sum((model.each[name] / spread).square().sum() / 2 for name, spread in SPREADS.items())
    bends = STIFFNESS["bends in the curve"] * model.curve.diff(n=2).square().sum()
    curve = bends + STIFFNESS["slope of the curve"] * model.curve.diff().square().sum()
    spectrum = (model.radial.diff().square() * LEVEL_AT_FIRST).sum()
    stripes = model.stripes.diff().square().sum()
    # An absolute value, unlike a square, allows a few tall peaks while it holds the rest at zero.
    detail = F.smooth_l1_loss(model.detail, 0 * model.detail, reduction="sum", beta=0.2)
    return images + curve + STIFFNESS["spectrum"] * spectrum + stripes + STIFFNESS["detail"] * detail


class Fit:
    """The fit of a `model` to flat `patches`.

    An argument named `rows` holds the indices of the patches to use. Spectra are (rows, colour directions, bins).
    """

    def __init__(self, model: NoiseModel, patches: Patches, ladder: Tensor) -> None:
        pixels, gamma = patches.pixels, model.gamma
        self.model, self.image = model, patches.image
        self.directions = evidence.directions(model.channels)
        self.colour = pixels.flatten(2).median(2).values[..., None, None]

        below, above = ((pixels == edge).float().mean((2, 3)) for edge in (0, 1))
        self.unclipped = 1 - below - above
        self.distortion = (clipped_variance(below, above) - self.unclipped.square()).clamp_min(0)

        # Dividing by the tone curve's slope brings each patch back to the units of the ladder.
        self.slope = gamma * light(self.colour.mean(1).clamp_min(0.05), gamma) ** (1 - 1 / gamma)
        self.power = evidence.colour_periodogram(light(pixels, gamma) / self.slope[:, None]) + model.rounding / 10
        self.heard = torch.ones_like(RADIUS)  # 1 for each bin that counts in the misfit

        self.ladder = ladder.exp().flatten(0, 1).T.contiguous()
        self.position = torch.full((len(pixels),), 2.0, requires_grad=True)  # the rung of the flattest clean patches

    def noise(self, rows: Tensor) -> Tensor:
        """The power that the model's noise is expected to have in these patches, after clipping and rounding."""
        model, image = self.model, self.image[rows]
        gain = model.gain(self.colour[rows], image)[..., 0, 0] / self.slope[rows, 0]

        # The spectrum of each field, and last of the distortion, as a patch's small window smears them.
        power = model.power(GRID, GRID)
        spectra = torch.cat([power, distortion_spectrum(power.detach().sum(0))[None]])
        smeared = spectra.flatten(1) @ evidence.leakage()

        # How much of each field, and of the distortion, lies along each direction in colour space.
        of_fields = ((self.directions * (gain * self.unclipped[rows])[:, None]) @ model.mixing).square()
        variance = (gain.square() * (model.mixing.square() @ power.mean((1, 2)))).detach()
        of_distortion = (variance * self.distortion[rows]) @ self.directions.square().T

        grain = of_fields @ (smeared[:-1] * model.reshaping(RADIUS, image))
        return grain + (of_distortion[..., None] * smeared[-1] + model.rounding)

    def scene(self, rows: Tensor) -> Tensor:
        """The power of each patch's scene: a blend of the two rungs on either side of its position."""
        rungs = interpolated(torch.eye(len(self.ladder)), self.position[rows]).T
        return (rungs @ self.ladder).view(len(rows), len(self.directions), -1)

    def misfit(self, rows: Tensor) -> Tensor:
        """Each patch's log E + P / E, as a mean over its bins that is weighted by their votes."""
        noise = self.noise(rows)
        expected = noise + self.scene(rows)
        typical = noise.detach().mean(0)
        votes = (FULL_VOTE * typical / typical.mean(1, keepdim=True)).clamp(LEAST_VOTE, 1) * self.heard
        ratio = self.power[rows] / (TAIL * TAIL_SCALE * expected)
        by_bin = expected.log() + (TAIL + 1) * ratio.log1p()
        return by_bin.flatten(1) @ (votes / votes.sum()).flatten()

    def descend(self, rows: Tensor, steps: int, rate: float) -> None:
        """Lower the misfit and the prior with Adam. Parameters that have further to go move at a higher rate."""
        model = self.model
        slow = [model.crosstalk, *(model.each[name] for name in ("slope", "tint", "field", "tilt"))]
        groups = [
            {"params": slow, "lr": rate * 0.2},
            {"params": [model.mixing, model.curve, model.each["level"]], "lr": rate * 0.5},
            {"params": [model.radial, model.detail], "lr": rate},
            {"params": [model.stripes, self.position], "lr": rate * 3},
        ]
        optimiser = torch.optim.Adam(groups, betas=(0.8, 0.9))  # short memories, for so few steps
        schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0.05, steps)
        for _ in range(steps):
            optimiser.zero_grad()
            for part in rows.split(256):  # parts of this size stay in the processor's cache
                (PATCH_WEIGHT * self.misfit(part).sum()).backward()
            prior(model).backward()
            optimiser.step()
            schedule.step()
            self.position.data.clamp_(0, len(self.ladder) - 1)
            model.crosstalk.data.clamp_(0, 1)


@torch.enable_grad()
def fit_patches(flat: Patches, images: int, ladder: Tensor, levels: int, steps: int = STEPS) -> NoiseModel:
    """The most likely model for flat patches that come from so many `images`."""
    model = NoiseModel(flat.pixels.shape[1], images, levels)
    model.gamma.copy_(fit_gamma(flat.pixels))
    guess(model, flat)
    fit = Fit(model, flat, ladder)
    if model.detail.any():  # beside a peak, the lowest frequencies are all scene
        fit.heard = (RADII[LOW_KNOTS - 1] < RADIUS).float()
    rows = torch.arange(len(flat.image))
    fit.descend(rows, steps // 2, rate=0.15)

    # The flattest patches of a busy image are still busy. Finish on the half that noise explains best.
    with torch.no_grad():
        share_of_scene = (1 / (1 + fit.noise(rows) / fit.scene(rows))).mean((1, 2))
    rows = share_of_scene.argsort(stable=True)[: math.ceil(len(rows) / 2)]
    fit.descend(rows, steps - steps // 2, rate=0.08)
    model.share.copy_(flat.image[rows].bincount(minlength=images).sqrt())
    return model.requires_grad_(False)
