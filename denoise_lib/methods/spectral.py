"""Spectral matching: fit a noise model to a noisy pool, then train on other, clean images plus that model's noise."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, ClassVar

import torch
from pydantic import Field, NonNegativeFloat, PositiveInt
from torch import Tensor

from denoise_lib.data.pools import Batch, Batches, Pool, Unpaired, as_batch, random_gains
from denoise_lib.data.tasks import Task
from denoise_lib.methods.controls import flat_patch_noise, white_noise
from denoise_lib.methods.fast import Fast
from denoise_lib.methods.noise_fit import fit_noise
from denoise_lib.settings import one_of

Draw = Callable[[Tensor], Tensor]
"""Clean crops in, noisy copies out."""


@dataclass(frozen=True)
class Synthesised:
    """Pairs made from clean images alone. It holds nothing of the noisy pool but the noise that `draw` has learnt."""

    clean: Pool
    draw: Draw
    recolour: float
    jitter: float

    def batch(self, count: int, side: int, flip: bool) -> Batch:
        clean = self.clean.crops(count, side, flip)
        if flip:
            clean = torch.cat([clean[::2], clean[1::2].mT])
        if clean.shape[1] == 3:
            clean = (clean * random_gains(clean, self.recolour)).clamp(max=1)
        noisy = self.draw(clean)
        if self.jitter:
            noisy = clean.lerp(noisy, (self.jitter * torch.randn(count, 1, 1, 1, device=clean.device)).exp()).clamp(
                0, 1
            )
        return as_batch(noisy, clean)


def _fitted(noisy: Sequence[Tensor], clean: Pool, method: "Spectral") -> Draw:
    return fit_noise(noisy, clean, clean.levels, method.patches).to(clean.pixels.device).draw


NOISE_MODELS: dict[str, tuple[str, Callable[[Sequence[Tensor], Pool, "Spectral"], Draw]]] = {
    "fitted": ("Spectral matching", _fitted),
    "white": ("U-Net on white noise", lambda noisy, clean, method: white_noise(noisy, clean.levels)),
    "flat-patches": (
        "U-Net on flat patches",
        lambda noisy, clean, method: flat_patch_noise(noisy, method.patch, clean.pixels.device),
    ),
}


class Spectral(Fast):
    """`noise_model` is `fitted` for the method itself. The others are controls, with a simpler source of noise."""

    name: ClassVar[str] = "spectral"
    paired: ClassVar[bool] = False

    noise_model: Annotated[str, one_of("noise_model", NOISE_MODELS)] = "fitted"
    patches: PositiveInt = 1600
    """How many flat patches the noise model is fitted to."""
    recolour: float = Field(default=0.125, ge=0, le=1)
    """The share of clean crops that get random colours."""
    jitter: NonNegativeFloat = 0
    """The spread of a random factor on each crop's noise, as a natural logarithm."""

    @property
    def title(self) -> str:
        return NOISE_MODELS[self.noise_model][0]

    def synthesised(self, pools: Unpaired) -> Synthesised:
        draw = NOISE_MODELS[self.noise_model][1](pools.noisy, pools.clean, self)
        return Synthesised(pools.clean, draw, self.recolour, self.jitter)

    def batches(self, task: Task, device: torch.device) -> Batches:
        return self.synthesised(task.unpaired(device))
