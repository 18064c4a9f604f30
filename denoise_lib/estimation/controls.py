"""Simpler ways to get training noise from a noisy pool, against which the fitted noise model is judged."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from skimage.restoration import estimate_sigma
from torch import Tensor

from denoise_lib.data.pools import stored
from denoise_lib.errors import StudyError
from denoise_lib.estimation.estimator import Estimator
from denoise_lib.estimation.patches import flattest
from denoise_lib.estimation.tone import fit_gamma, light, photographed


def white_noise(noisy: Sequence[Tensor], levels: int) -> Callable[[Tensor], Tensor]:
    """White Gaussian noise at the level that Donoho and Johnstone's wavelet estimator finds in one of the images."""
    sigmas = torch.tensor([np.mean(estimate_sigma(image.numpy(), channel_axis=0)) for image in noisy]).float()

    def draw(clean: Tensor) -> Tensor:
        chosen = sigmas.to(clean.device)[torch.randint(len(sigmas), (len(clean), 1, 1, 1), device=clean.device)]
        return stored(clean + chosen * torch.randn_like(clean), levels)

    return draw


def measured_noise(noisy: Sequence[Tensor], levels: int, estimator: Estimator) -> Callable[[Tensor], Tensor]:
    """The noise that `denoise_lib.measure` finds in one of the images, behind the fitted model's tone curve."""
    gamma = fit_gamma(flattest(noisy, 600).pixels)
    found = [noise for image in noisy if (noise := estimator.measure([light(image, gamma)])).sigma]
    if not found:
        raise StudyError("The noisy images show no noise to measure.")

    def draw(clean: Tensor) -> Tensor:
        chosen = [found[index] for index in torch.randint(len(found), (len(clean),)).tolist()]
        crops = list(zip(chosen, light(clean, gamma).split(1), strict=True))
        noise = torch.cat([measured.draw(crop) for measured, crop in crops])
        std = torch.cat([measured.level_at(crop) for measured, crop in crops])
        return photographed(clean, noise, std, gamma, levels)

    return draw


def flat_patch_noise(noisy: Sequence[Tensor], side: int, device: torch.device) -> Callable[[Tensor], Tensor]:
    """The flattest twentieth of the noisy patches, less their means, as GCBD (Chen et al. 2018) begins.

    A patch is flat where its sixteen parts agree in mean and in spread, relative to that spread.
    """
    patches, scores = [], []
    for image in noisy:
        cut = image.unfold(1, side, side // 2).unfold(2, side, side // 2).flatten(1, 2).transpose(0, 1)
        parts = cut.unfold(2, side // 4, side // 4).unfold(3, side // 4, side // 4).flatten(4).flatten(2, 3)
        spread, mean = torch.std_mean(parts, dim=3)
        score = ((mean.std(2) + spread.std(2)) / spread.mean(2)).mean(1).nan_to_num(torch.inf)
        best = score.argsort()[: len(score) // 4 + 1]
        patches.append(cut[best])
        scores.append(score[best])
    every = torch.cat(scores)
    if not every.isfinite().any():
        raise StudyError("The noisy images show no noise to cut out.")
    bank = torch.cat(patches)[every.argsort()[: len(every) // 5 + 1]]
    bank = (bank - bank.mean((2, 3), keepdim=True)).to(device)
    return lambda clean: (clean + bank[torch.randint(len(bank), (len(clean),), device=device)]).clamp(0, 1)
