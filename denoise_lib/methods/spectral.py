"""Spectral matching: fit a noise model to a noisy pool, then train on other, clean images plus that model's noise."""

from functools import partial
from itertools import chain
from typing import Annotated, ClassVar, Self

import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt

from denoise_lib.data.pools import Batches, Pool, Unpaired, Window
from denoise_lib.data.tasks import Task
from denoise_lib.estimation.controls import flat_patch_noise, measured_noise, white_noise
from denoise_lib.estimation.likelihood import STEPS
from denoise_lib.estimation.matching import MatchedNoise, match_noise
from denoise_lib.estimation.noise_fit import fit_noise
from denoise_lib.estimation.noise_model import NoiseModel
from denoise_lib.methods.synthesis import Draw, Synthesised, calmed
from denoise_lib.methods.training import trained_briefly
from denoise_lib.methods.unet import Fast
from denoise_lib.models.model import load_blind, weights_checksum
from denoise_lib.settings import derive_seed, one_of

NOISE_MODELS = {
    "fitted": "Spectral matching",
    "flat-spectrum": "U-Net on a flat spectrum",
    "measured": "U-Net on measured noise",
    "white": "U-Net on white noise",
    "flat-patches": "U-Net on flat patches",
}
ESTIMATOR = "estimator-2"
"""The shipped estimator that the `measured` control uses. It has seen only synthetic noise."""


class Spectral(Fast):
    """`noise_model` is `fitted` for the method itself. The others are controls, with a simpler source of noise."""

    name: ClassVar[str] = "spectral"
    paired: ClassVar[bool] = False

    noise_model: Annotated[str, one_of("noise_model", NOISE_MODELS)] = "fitted"
    patches: PositiveInt = 1600
    """How many flat patches the noise model is fitted to."""
    fit_steps: int = Field(default=STEPS, ge=2)
    """How many steps of gradient descent that fit takes."""
    first_round: NonNegativeInt = 0
    """Above 0, a first denoiser trains for so many steps. The noise is then matched to what it removes, and its outputs
    join the clean pool, which then shows the noisy pool's own kind of scene."""
    rounds: PositiveInt = 1
    """How many such denoisers are trained, each on what the one before it found."""
    region: int = Field(default=256, ge=64, multiple_of=2)
    """The side of the squares in which the matched noise is taken to be of one kind."""
    recolour: float = Field(default=0.125, ge=0, le=1)
    """The share of clean crops that get random colours."""
    jitter: NonNegativeFloat = 0
    """The spread of a random factor on each crop's noise, as a natural logarithm."""
    variety: NonNegativeFloat = 0
    """How far each crop's spectrum strays from the pool's, to prepare for other scanners than the pool's own."""
    calm: bool = False
    """Whether the clean pool is first rid of its own grain. Some normal-dose CT is as grainy as low-dose CT, and would
    teach the network that a real scanner's noise is anatomy."""
    kept: float = Field(default=0, ge=0, lt=1)
    """The share of the noise that stays in the target. A normal-dose scan has the same photons as one at a quarter of
    the dose, and more, so the best guess at it keeps up to a quarter of that scan's noise."""

    @property
    def family(self) -> str:
        return NOISE_MODELS[self.noise_model]

    @property
    def is_fitted(self) -> bool:
        return self.noise_model in ("fitted", "flat-spectrum")

    def checksums(self) -> list[str]:
        return super().checksums() + ([weights_checksum(ESTIMATOR)] if self.noise_model == "measured" else [])

    def miniature(self) -> Self:
        """A fit magnifies rounding errors, so it is probed on its own, and white noise stands in for it in batches."""
        model = "white" if self.is_fitted else self.noise_model
        brief_fit = {"patches": 16, "fit_steps": 4, "first_round": min(self.first_round, 1)}
        return super().miniature().model_copy(update=brief_fit | {"noise_model": model, "patch": min(self.patch, 32)})

    def _synthesised(self, clean: Pool, draw: Draw, window: Window) -> Synthesised:
        if self.calm:
            clean = Pool((calmed(image, window) for image in clean), clean.pixels.device, clean.levels)
        return Synthesised(clean, draw, self.recolour, self.jitter, self.variety, window, self.kept)

    def fitted(self, pools: Unpaired, window: Window) -> NoiseModel:
        """The first model of the noisy pool's noise, on the CPU."""
        return fit_noise(pools.noisy, pools.clean, pools.clean.levels, self.patches, window, self.fit_steps)

    def learnt(
        self, pools: Unpaired, window: Window, device: torch.device, seed: int
    ) -> tuple[NoiseModel | MatchedNoise, Pool]:
        """The noise after all rounds, and the clean images that it is to be added to."""
        model, clean = self.fitted(pools, window), pools.clean
        noise: NoiseModel | MatchedNoise = model
        for turn in range(self.rounds if self.first_round else 0):
            brief = self.model_copy(update={"steps": self.first_round, "kept": 0})
            pairs = brief._synthesised(clean, noise.to(device).draw, window)
            denoiser = trained_briefly(brief, pairs, device, derive_seed(seed, "round", turn))
            noise = match_noise(model.cpu(), denoiser, pools.noisy, self.region, window) or model
            denoised = (denoiser(image[None])[0] for image in pools.noisy)
            clean = Pool(chain(pools.clean, denoised), device, clean.levels)
        return noise.to(device), clean

    def _control(self, pools: Unpaired, window: Window, device: torch.device) -> Draw:
        if self.noise_model == "flat-spectrum":
            return partial(self.fitted(pools, window).to(device).draw, flat=True)
        if self.noise_model == "measured":
            return measured_noise(pools.noisy, pools.clean.levels, load_blind(ESTIMATOR).estimator)
        if self.noise_model == "white":
            return white_noise(pools.noisy, pools.clean.levels)
        return flat_patch_noise(pools.noisy, self.patch, device)

    def batches(self, task: Task, device: torch.device, seed: int) -> Batches:
        pools, window = task.unpaired(device), task.splits.window
        if self.noise_model != "fitted":
            return self._synthesised(pools.clean, self._control(pools, window, device), window)
        noise, clean = self.learnt(pools, window, device, seed)
        return self._synthesised(clean, noise.draw, window)
