"""Questions to the authors' released generator. None needs it to be trained, and all use images that it never saw."""

from collections.abc import Callable
from functools import partial
from itertools import islice
from typing import ClassVar, Self

import torch
from pydantic import PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from denoise_lib import metrics, spectrum
from denoise_lib.data.sources import Source, middle
from denoise_lib.data.tasks import Task
from denoise_lib.losses import fdgan as losses
from denoise_lib.losses.perceptual import VggFeatures, VggName, VggWeights
from denoise_lib.methods.base import Findings
from denoise_lib.methods.fixed import ReleasedFdgan
from denoise_lib.models.fdgan import SolvedSpectralDiscriminator
from denoise_lib.models.model import Denoiser, Model

Loss = Callable[[Tensor, Tensor], Tensor]
"""Of the denoised and the noisy crops."""


def fitted_discriminator(denoised: Tensor, clean: Tensor) -> SolvedSpectralDiscriminator:
    discriminator = SolvedSpectralDiscriminator(clean.shape[-1]).to(clean.device).requires_grad_(False)
    for one_clean, one_denoised in zip(clean.split(1), denoised.split(1), strict=True):
        discriminator.solve(one_clean, one_denoised)
    return discriminator


def _by_ring(first: Tensor, second: Tensor) -> Tensor:
    """The mean cross power of two batches in each ring. With one batch twice, it is that batch's power."""
    first, second = (spectrum.centred_fft(spectrum.windowed(each)) for each in (first, second))
    return spectrum.azimuthal_profile((first * second.conj()).real.mean((0, 1)))


def ring_gains(denoised: Tensor, clean: Tensor) -> dict[str, Tensor]:
    """A gain for each ring that the spectral discriminator sees, and 1 for the others.

    `matched` gives the output the clean power. `best` has the least squared error, for which it needs the truth.
    """
    power = _by_ring(denoised, denoised)
    gains = {"matched": (_by_ring(clean, clean) / power).sqrt(), "best": _by_ring(clean, denoised) / power}
    is_seen = torch.arange(len(power), device=power.device) >= spectrum.cut_radius(clean.shape[-1]) - 1
    return {name: gain.where(is_seen, 1) for name, gain in gains.items()}


def with_ring_gain(images: Tensor, gain: Tensor) -> Tensor:
    """Square images through a gain for each ring. They are mirrored first, so that the borders do not wrap round."""
    side = images.shape[-1]
    doubled = torch.cat([images, images.flip(-1)], -1)
    doubled = torch.cat([doubled, doubled.flip(-2)], -2)
    rings = (spectrum.frequencies(2 * side, 2 * side, images.device) * side + 1e-9).long()
    return spectrum.apply_gain(doubled, gain[rings])[..., :side, :side]


def agreement(network: nn.Module, terms: dict[str, Loss], noisy: Tensor, clean: Tensor) -> dict[str, float]:
    """The cosine between each term's gradient and that of the true squared error, on the output and on the weights.

    At 1, a step against the term is a step straight towards the truth. At 0 it is a step sideways.
    """
    denoised = network(noisy)

    def gradients(loss: Tensor) -> dict[str, Tensor]:
        on_output, *on_weights = torch.autograd.grad(loss, [denoised, *network.parameters()], retain_graph=True)
        return {"output": on_output.flatten(), "weights": torch.cat([each.flatten() for each in on_weights])}

    truth = gradients(F.mse_loss(denoised, clean))
    return {
        f"{name} on the {place}": F.cosine_similarity(gradient.double(), truth[place].double(), 0, 1e-30).item()
        for name, term in terms.items()
        for place, gradient in gradients(term(denoised, noisy)).items()
    }


class Questioned(ReleasedFdgan):
    """What is fitted is fitted on one half of the task's training images, and every answer comes from the other."""

    name: ClassVar[str] = "questioned-fdgan"
    reads: ClassVar[tuple[str, ...]] = ("noisy", "clean")

    images: PositiveInt = 192
    """How many images of each half give a crop."""
    side: PositiveInt = 128
    batch: PositiveInt = 16
    vgg: VggName = "timm/vgg16.tv_in1k"
    vgg_pretrained: bool = True

    def files(self) -> list[Source]:
        return [*super().files(), VggWeights(self.vgg)]

    def miniature(self) -> Self:
        return self.model_copy(update={"side": 32, "vgg_pretrained": False})

    def _crops(self, model: Model, task: Task, split: str) -> tuple[Tensor, Tensor, Tensor]:
        """The noisy, the denoised and the clean middle of each image."""
        pairs = (middle(torch.stack([each.noisy, each.clean]), self.side) for each in task.pairs(split))
        noisy, clean = torch.stack(list(islice(pairs, self.images)), 1).to(next(model.parameters()))
        return noisy, torch.cat([model(each) for each in noisy.split(self.batch)]), clean

    def _terms(self, discriminator: nn.Module, device: torch.device) -> dict[str, Loss]:
        """The authors did not release their renoiser, so the terms that need one take it to change nothing."""
        features = VggFeatures(self.vgg, "study", self.vgg_pretrained).to(device)
        return {
            "spectral discriminator": lambda denoised, noisy: losses.adversarial(discriminator(denoised)),
            "frequency loss": losses.frequency,
            "cycle loss": losses.cycle,
            "SSIM loss": losses.ssim,
            "VGG loss": partial(losses.perceptual, features=features),
            "background loss": partial(losses.background, with_blur=True),
            "total variation": lambda denoised, noisy: losses.total_variation(denoised, squared=True),
        }

    def findings(self, denoiser: Denoiser, task: Task) -> Findings:
        """The AUC, then each crop's change in PSNR under each gain, then each batch's cosines."""
        assert isinstance(denoiser, Model)
        _, known_denoised, known_clean = self._crops(denoiser, task, "noisy")
        noisy, denoised, clean = self._crops(denoiser, task, "clean")
        discriminator = fitted_discriminator(known_denoised, known_clean)
        found = {"auc": [metrics.auc(discriminator(clean), discriminator(denoised))]}
        for name, gain in ring_gains(known_denoised, known_clean).items():
            change = metrics.psnr(with_ring_gain(denoised, gain), clean) - metrics.psnr(denoised, clean)
            found[f"{name} gain"] = change.tolist()
        terms = self._terms(discriminator, clean.device)
        for batch in zip(noisy.split(self.batch), clean.split(self.batch), strict=True):
            for name, cosine in agreement(denoiser.network, terms, *batch).items():
                found.setdefault(name, []).append(cosine)
        return found
