"""BM3D and CBM3D (Dabov et al. 2007; Mäkinen et al. 2020 for correlated noise), through the authors' package."""

from collections.abc import Callable, Sequence
from importlib.util import find_spec
from typing import Any, ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from denoise_lib import spectrum
from denoise_lib.data.pools import Window
from denoise_lib.data.sources import Source
from denoise_lib.data.tasks import Pair, Task
from denoise_lib.filters import binomial_blur
from denoise_lib.methods.base import Fixed, Weights
from denoise_lib.models.model import Denoiser

SIDE, MOST_PAIRS = 32, 60


class Package(Source):
    @property
    def checksum(self) -> str:
        return "bm3d 4"

    def remedy(self) -> str | None:
        return None if find_spec("bm3d") else "run `pip install bm3d`, which is for non-commercial use only"

    def load(self) -> Tensor:
        raise TypeError("A package is not an image.")


def _patches(image: Tensor) -> Tensor:
    return image.unfold(1, SIDE, SIDE).unfold(2, SIDE, SIDE).flatten(1, 2).transpose(0, 1)


def _shown(noisy: Tensor, window: Window) -> Tensor:
    """Which patches lie inside the scored window, or all of them if none does."""
    inside = (_patches(noisy).mean((1, 2, 3)) - sum(window) / 2).abs() < (window[1] - window[0]) / 2
    return inside if inside.any() else ~inside


def grain(noisy: Tensor, window: Window) -> Tensor:
    """The fine detail in an image's calmer patches, which grows in step with its noise."""
    detail = _patches(noisy - binomial_blur(binomial_blur(noisy)))[_shown(noisy, window)]
    return detail.square().mean((1, 2, 3)).quantile(0.3).sqrt().clamp_min(1e-6)


def noise_power(pairs: Sequence[Pair], window: Window, per_grain: bool) -> Tensor:
    """The noise's mean centred power spectrum in each opponent channel.

    With `per_grain`, each image's spectrum is first divided by the square of its `grain`. What is left is the
    spectrum's shape, which another image's grain can then scale to that image's own level.
    """
    taper, powers = spectrum.taper(SIDE, SIDE), []
    for pair in pairs:
        noise = torch.einsum("jc,chw->jhw", spectrum.opponent(len(pair.noisy)), pair.noisy - pair.clean)
        power = spectrum.power(_patches(noise)[_shown(pair.noisy, window)] * taper).mean(0)
        powers.append(power / grain(pair.noisy, window) ** 2 if per_grain else power)
    return torch.stack(powers).mean(0)


class BlockMatching(Fixed):
    """It is told the noise's level or, with `spectrum`, its whole spectrum, as measured on training pairs.

    Real noise differs from image to image, so there the measure is scaled by each image's own grain.
    """

    name: ClassVar[str] = "bm3d"
    weights: ClassVar[Weights] = "none"
    slow: ClassVar[bool] = True
    reads: ClassVar[tuple[str, ...]] = ("paired",)

    spectrum: bool = False
    colour: bool = True

    @property
    def family(self) -> str:
        return "CBM3D" if self.colour else "BM3D"

    @property
    def beyond_paper(self) -> bool:
        return self.spectrum

    @property
    def title(self) -> str:
        return f"{self.family}, given the spectrum" if self.spectrum else self.family

    def files(self) -> list[Source]:
        return [Package()]

    def denoiser(self, task: Task, device: torch.device) -> Denoiser:
        import bm3d

        vars(np).setdefault("trapz", np.trapezoid)  # it calls this by a name that NumPy 2.4 dropped
        profile = bm3d.BM3DProfile()
        profile.num_threads = 1  # with more, its results vary from run to run
        return self._around(lambda planes, noise: bm3d.bm3d(planes, noise, profile), task)

    def stand_in(self, task: Task, device: torch.device) -> Denoiser:
        def shifted(planes: NDArray[Any], noise: Any) -> NDArray[Any]:
            """In place of the package, something that depends on all that it is told."""
            return planes + np.sqrt(noise / planes.size if self.spectrum else noise**2)

        return self._around(shifted, task)

    def _around(self, package: Callable[[NDArray[Any], Any], NDArray[Any]], task: Task) -> Denoiser:
        """A denoiser that gives the `package` an image in opponent colours, and its noise's level or spectrum."""
        window, is_real, items = task.splits.window, task.noise is None, task.splits.paired
        pairs = [task.pair(item) for item in items[:: 1 + len(items) // MOST_PAIRS]]
        measured = noise_power(pairs, window, per_grain=is_real)
        scale = 1 / (window[1] - window[0])  # its thresholds for matching expect contrast of about 1

        def denoise(image: Tensor) -> Tensor:
            power = measured * grain(image, window) ** 2 if is_real else measured
            basis = spectrum.opponent(len(image)) * scale / len(image) ** 0.5
            power = power * scale**2 / len(image)
            if self.spectrum:
                # The wrapped row and column put zero frequency exactly in the middle.
                odd = F.pad(power[None], (0, 1, 0, 1), mode="circular")
                rows, columns = (2 * torch.fft.fftfreq(side) for side in image.shape[1:])
                places = torch.stack(torch.meshgrid(columns, rows, indexing="xy"), -1)[None]
                told = F.grid_sample(odd, places, align_corners=True)[0].permute(1, 2, 0) * image[0].numel()
                noise: Any = told.squeeze(2).double().numpy()
            else:
                noise = float(power.mean().sqrt())
            planes = torch.einsum("jc,chw->hwj", basis, image).squeeze(2).double().numpy()
            result = torch.from_numpy(package(planes, noise)).float().view(*image.shape[1:], -1)
            return torch.einsum("cj,hwj->chw", basis.inverse(), result)

        return lambda images: torch.stack([denoise(image) for image in images]).clamp(0, 1)
