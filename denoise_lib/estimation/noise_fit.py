"""Fit a noise model to a noisy pool and an unrelated clean one, and correct the fit's own bias."""

from collections.abc import Sequence

import torch
from torch import Tensor

from denoise_lib.data.pools import Window
from denoise_lib.estimation.likelihood import STEPS, fit_patches
from denoise_lib.estimation.noise_model import NEAREST_BINS, NoiseModel
from denoise_lib.estimation.patches import SIDE, content_ladder, flattest, periodogram
from denoise_lib.estimation.tone import light

LARGEST_CORRECTION = 0.7
"""A correction changes the log power by at most this, which is a factor of two, since it is itself an estimate."""


def _log_spectra(model: NoiseModel, noisy: Tensor, clean: Tensor) -> Tensor:
    """The mean log power of noisy minus clean, in the model's own terms: (fields, one value for each of RADII)."""
    nearest = torch.tensor(NEAREST_BINS).T.contiguous()[:6]
    fields = torch.einsum(
        "jc,nchw->njhw", model.mixing.inverse(), light(noisy, model.gamma) - light(clean, model.gamma)
    )
    power = periodogram(fields.unfold(2, SIDE, SIDE).unfold(3, SIDE, SIDE))[..., nearest].mean((2, 3, 4))
    return (power + 1e-14).log().mean(0)


def fit_noise(
    noisy: Sequence[Tensor],
    clean: Sequence[Tensor],
    levels: int = 255,
    patches: int = 1600,
    window: Window = (0, 1),
    steps: int = STEPS,
) -> NoiseModel:
    """A noise model from (C, H, W) noisy images and unrelated clean ones, on the CPU. No level or type is given.

    Choosing flat patches favours calm noise, and content can pass for noise. So the fit is repeated on the clean pool
    plus the model's own noise, where the answer is known, and the error that it makes there is undone.

    `levels` is the images' white in whole numbers, `patches` how many flat patches each fit uses, and `window` the
    range of values that matters.
    """
    ladder = content_ladder(clean, window)
    model = fit_patches(flattest(noisy, patches, window), len(noisy), ladder, levels, steps)
    # A slice would keep its whole image in memory, and a copy does not.
    chosen = [clean[index][:, :512, :512].clone() for index in torch.randperm(len(clean))[:120].tolist()]
    imitated = flattest([model.draw(image[None])[0] for image in chosen], patches, window)
    twin = fit_patches(imitated, len(chosen), ladder, levels, steps)
    # Draw the known noise and its refitted twin on the same flat crops, and compare their spectra.
    crops = flattest(chosen, 256, window).pixels.repeat(1, 1, 2, 2)
    known, found = (_log_spectra(model, each.draw(crops), crops) for each in (model, twin))
    model.radial.add_((known - found).clamp(-LARGEST_CORRECTION, LARGEST_CORRECTION))
    return model
