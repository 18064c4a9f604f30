"""FDGAN (Kim et al. 2021): an unpaired GAN with a spectral discriminator and a frequency loss.

This file has its settings and its training step. Its networks are in `models/fdgan.py`, and its losses, with their
equations, in `losses/fdgan.py`.
"""

from typing import Any, ClassVar, Literal, Self

import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator
from torch import Tensor, nn

from denoise_lib.data.pools import Batch, random_part
from denoise_lib.data.sources import Source
from denoise_lib.errors import StudyError
from denoise_lib.losses import fdgan as losses
from denoise_lib.losses.custom import LossName, loss_named
from denoise_lib.losses.perceptual import Form, VggFeatures, VggName, VggWeights
from denoise_lib.methods.accelerate import accelerated
from denoise_lib.methods.base import Schedule, Trained, Trainer, descend
from denoise_lib.methods.fixed import ReleasedFdgan
from denoise_lib.methods.muon import split_for_muon
from denoise_lib.metrics import auc
from denoise_lib.models import fdgan as networks
from denoise_lib.models import released
from denoise_lib.models.model import channels_last

RECIPES: dict[str, dict[str, Any]] = {
    "published": {"perceptual": "published", "squared_tv": False, "background_blur": False},
    "released": {"perceptual": "released", "detach_spectral": True, "frequency": "released"},
    "study": {},
}
"""Where the paper and its code differ, the settings that follow each. `docs/papers.md` lists the differences."""
FREQUENCY_LOSSES = {"published": losses.frequency, "released": losses.released_frequency}
DISCRIMINATORS = ("clean", "texture", "spectral")


class Fdgan(Trained):
    """The defaults are the paper's size, weights and schedule under the `study` recipe. A weight of 0 drops a term."""

    name: ClassVar[str] = "fdgan"
    paired: ClassVar[bool] = False
    muon_follows_lr: ClassVar[bool] = True

    steps: PositiveInt = 240_000
    batch: PositiveInt = 16
    patch: int = Field(default=128, ge=24, multiple_of=4)
    flip: bool = True
    schedule: Schedule = "late-linear"
    lr: PositiveFloat = 1e-4
    discriminator_lr: PositiveFloat = 1e-4
    muon_lr: NonNegativeFloat = 0
    """Above 0, Muon trains the denoiser's kernels, but for the first and last, at this rate."""

    generator: Literal["carn", "unet"] = "carn"
    width: PositiveInt = 64
    deep: NonNegativeInt = 0
    bottom: NonNegativeInt = 0
    """The U-Net's lower widths. With 0, the second is half as wide again as the first, and there is no third."""
    renoiser_width: PositiveInt = 32
    renoiser_blocks: int = Field(default=2, ge=0)
    discriminator_width: PositiveInt = 64
    discriminator_centre: float = 0
    discriminator_gain: PositiveFloat = 1
    discriminator_reach: NonNegativeInt = 0
    """Above 0, the patch discriminators see each pixel minus the mean of those within this reach."""
    vgg: VggName = "timm/vgg19.tv_in1k"
    vgg_pretrained: bool = True
    """Without this, VGG has fixed random weights and nothing is downloaded."""
    vgg_crops: PositiveInt | None = None
    """How many crops of each batch pass through VGG; None is all. Fewer give the same expected loss for less work."""
    solve_spectral: bool = False
    """Whether the spectral discriminator is kept at its least-squares optimum, and not trained by descent."""
    small_patch: int | None = Field(default=None, ge=24, multiple_of=4)
    """With this, a solved spectral discriminator sees one whole crop, and all other terms a part of each, this wide."""
    spectral_from: float = Field(default=0, ge=0, lt=1)
    """With `small_patch`, the share of the steps that pass before that discriminator joins in."""

    trunk: "Fdgan | None" = None
    """An earlier training, of networks of the same sizes, that this run goes on from."""
    released: ReleasedFdgan | None = None
    """The authors' denoiser to start from."""
    frozen: bool = False
    """Whether the denoiser stays as it starts, while the other networks train against it."""

    # The weights of equation 13.
    w_clean: NonNegativeFloat = 1
    w_texture: NonNegativeFloat = 1
    w_spectral: NonNegativeFloat = 1
    w_cycle: NonNegativeFloat = 1
    w_frequency: NonNegativeFloat = 0.2
    w_ssim: NonNegativeFloat = 0.2
    w_vgg: NonNegativeFloat = 2
    w_background: NonNegativeFloat = 2
    w_tv: NonNegativeFloat = 0.2

    extra_loss: LossName | None = None
    """One more term for the generators: this loss between the `extra_on` image and the noisy input."""
    extra_on: Literal["renoised", "denoised"] = "renoised"
    extra_weight: PositiveFloat = 1

    # What the `RECIPES` choose between.
    detach_spectral: bool = False
    frequency: Literal["published", "released"] = "published"
    perceptual: Form = "study"
    squared_tv: bool = True
    background_blur: bool = True

    @property
    def family(self) -> str:
        return "FDGAN"

    @property
    def scaled_down(self) -> bool:
        return self.generator != "carn" or self.width < 64

    @property
    def title(self) -> str:
        is_from_released = self.released or (self.trunk and self.trunk.released)
        return "FDGAN, shortened" if is_from_released else super().title

    @property
    def architecture(self) -> dict[str, Any]:
        lower = self.model_dump(include={"deep", "bottom"}, exclude_defaults=True) if self.generator == "unet" else {}
        return {"network": self.generator, "width": self.width} | lower

    @property
    def loss_weights(self) -> dict[str, float]:
        """The weight of each of the generators' terms that is on."""
        weights = {name.removeprefix("w_"): value for name, value in self if name.startswith("w_") and value}
        return weights | ({f"extra {self.extra_loss}": self.extra_weight} if self.extra_loss else {})

    @model_validator(mode="after")
    def _has_a_loss(self) -> Self:
        if not self.loss_weights.keys() - ({"spectral"} if self.detach_spectral else set()):
            raise StudyError("No loss that reaches the denoiser has a weight above 0, so FDGAN cannot learn.")
        if self.small_patch and not self.solve_spectral:
            raise StudyError("Parameter 'small_patch' needs solve_spectral.")
        if self.spectral_from and not self.small_patch:
            raise StudyError("Parameter 'spectral_from' needs small_patch.")
        return self

    def miniature(self) -> Self:
        return super().miniature().model_copy(update={"vgg_pretrained": False, "released": None})

    def earlier(self) -> Trained | None:
        return self.trunk

    def spectral_waits(self, step: int) -> bool:
        """Whether the spectral discriminator has yet to join in. As the only term, it cannot wait."""
        return step + 1 <= self.spectral_from * self.steps and len(self.loss_weights) > 1

    def patch_at(self, step: int) -> int:
        return self.small_patch if self.small_patch and self.spectral_waits(step) else self.patch

    def files(self) -> list[Source]:
        vgg = [VggWeights(self.vgg)] if self.w_vgg and self.vgg_pretrained else []
        return [*vgg, *(file for start in (self.released, self.trunk) if start for file in start.files())]

    def network(self) -> nn.Module:
        return released.fdgan(self.released.file.verified()) if self.released else super().network()

    def trainer(self, device: torch.device) -> "FdganTrainer":
        return FdganTrainer(self, device)


class FdganTrainer(Trainer):
    """Each step denoises once, updates the discriminators, then updates both generators against them."""

    def __init__(self, settings: Fdgan, device: torch.device) -> None:
        self.settings, self.weights, self.ssim = settings, settings.loss_weights, losses.ssim
        patch_options = settings.discriminator_width, settings.discriminator_centre, settings.discriminator_gain
        spectral = networks.SolvedSpectralDiscriminator if settings.solve_spectral else networks.SpectralDiscriminator
        # All networks are built whichever terms are on, so that runs with one seed start from the same weights.
        generators = nn.ModuleDict(
            {
                "denoiser": settings.network().requires_grad_(not settings.frozen),
                "renoiser": networks.Renoiser(settings.renoiser_width, settings.renoiser_blocks),
            }
        )
        self.discriminators = nn.ModuleDict(
            {
                "clean": networks.PatchDiscriminator(3, *patch_options, settings.discriminator_reach),
                "texture": networks.PatchDiscriminator(1, *patch_options, settings.discriminator_reach),
                "spectral": spectral(settings.patch, settings.detach_spectral),
            }
        )
        self.networks = nn.ModuleDict({**dict(generators.items()), **dict(self.discriminators.items())})
        channels_last(self.networks, device)
        # On a CPU, the full-size generators are faster in the default layout. All else gains by channels last.
        is_large_on_cpu = device.type == "cpu" and not settings.scaled_down
        self.layout = torch.contiguous_format if is_large_on_cpu else torch.channels_last
        generators.to(memory_format=self.layout)
        rest, muon = split_for_muon(generators["denoiser"], settings.muon_lr)
        # The discriminators' short momentum and weight decay are the authors' code's.
        self.optimisers = [
            torch.optim.Adam([*rest, *generators["renoiser"].parameters()], settings.lr, fused=True),
            torch.optim.Adam(
                self.discriminators.parameters(), settings.discriminator_lr, (0.5, 0.999), weight_decay=1e-4, fused=True
            ),
            *muon,
        ]
        convolutional = {name: network for name, network in self.networks.items() if name != "spectral"}
        if settings.w_vgg:
            vgg = VggFeatures(settings.vgg, settings.perceptual, settings.vgg_pretrained)
            convolutional["vgg"] = channels_last(vgg, device)
        self.forward = {
            name: accelerated(each, settings.precision, device, settings.steps) for name, each in convolutional.items()
        }
        self.forward["spectral"] = self.discriminators["spectral"]  # it takes an FFT, so it stays in float32
        self.is_solving = settings.solve_spectral and "spectral" in self.weights
        on = self.weights.keys() - ({"spectral"} if self.is_solving else set())
        self.descending = [name for name in DISCRIMINATORS if name in on]

    def judge(self, images: Tensor, grey_weights: Tensor) -> dict[str, Tensor]:
        """The scores of each discriminator that is on and trained by descent."""
        views = {"clean": images, "texture": (images * grey_weights).sum(1, keepdim=True), "spectral": images}
        return {name: self.forward[name](views[name]) for name in self.descending}

    def discriminator_losses(self, denoised: Tensor, clean: Tensor, grey_weights: Tensor) -> dict[str, Tensor]:
        """Each discriminator's own loss. It sees the clean and the denoised crops as one batch."""
        scores = self.judge(torch.cat([clean, denoised.detach()]), grey_weights)
        return {f"d_{name}": losses.discriminator(*both.chunk(2)) for name, both in scores.items()}

    def generator_losses(self, noisy: Tensor, denoised: Tensor, grey_weights: Tensor) -> dict[str, Tensor]:
        """The terms of equation 13 that are on, unweighted."""
        settings, on = self.settings, self.weights.keys()
        terms = {name: losses.adversarial(scores) for name, scores in self.judge(denoised, grey_weights).items()}
        needs_renoised = settings.extra_loss or on & {"cycle", "frequency", "ssim"}
        renoised = self.forward["renoiser"](denoised) if needs_renoised else noisy
        # The terms below work on whole planes of pixels, for which the default layout is the faster.
        renoised, denoised, noisy = (each.contiguous() for each in (renoised, denoised, noisy))
        if "cycle" in on:
            terms["cycle"] = losses.cycle(renoised, noisy)
        if "frequency" in on:
            terms["frequency"] = FREQUENCY_LOSSES[settings.frequency](renoised, noisy)
        if "ssim" in on:
            terms["ssim"] = self.ssim(renoised, noisy)
        if "vgg" in on:
            crops = settings.vgg_crops
            terms["vgg"] = losses.perceptual(denoised[:crops], noisy[:crops], self.forward["vgg"])
        if "background" in on:
            terms["background"] = losses.background(denoised, noisy, settings.background_blur)
        if "tv" in on:
            terms["tv"] = losses.total_variation(denoised, settings.squared_tv)
        if settings.extra_loss:
            judged = renoised if settings.extra_on == "renoised" else denoised
            terms[f"extra {settings.extra_loss}"] = loss_named(settings.extra_loss)(judged, noisy)
        return terms

    @torch.no_grad()
    def examine(self, denoised: Tensor, clean: Tensor) -> dict[str, float]:
        """What the spectral discriminator makes of crops of its own size.

        The gap is the root mean square, over its rings, between what it sees of the two kinds on average.
        """
        if clean.shape[-2:] != (self.settings.patch, self.settings.patch):
            return {}
        spectral = self.discriminators["spectral"]
        both = [each.expand(-1, 3, -1, -1).to(next(spectral.parameters())) for each in (clean, denoised)]
        on_clean, on_denoised = (networks.spectral_features(each).mean(0) for each in both)
        figures = {"validation_gap": (on_denoised - on_clean).square().mean().sqrt().item()}
        return figures | ({"validation_auc": auc(*map(spectral, both))} if "spectral" in self.weights else {})

    def solved_spectral(self, denoised: Tensor, clean: Tensor) -> tuple[Tensor, Tensor]:
        """The spectral discriminator's loss on a batch that is new to it, and the denoiser's once it has learnt it."""
        spectral = self.discriminators["spectral"]
        assert isinstance(spectral, networks.SolvedSpectralDiscriminator)
        own_loss = losses.discriminator(spectral(clean), spectral(denoised.detach()))
        spectral.solve(clean, denoised)
        return own_loss, losses.adversarial(spectral(denoised))

    def denoise(self, noisy: Tensor) -> Tensor:
        return self.forward["denoiser"](noisy.contiguous(memory_format=self.layout))

    def step(self, batch: Batch) -> dict[str, Tensor]:
        small_patch = self.settings.small_patch
        noisy, clean = random_part(batch, small_patch) if small_patch else batch
        generator_optimiser, discriminator_optimiser, *muon = self.optimisers
        denoised = self.denoise(noisy)
        grey_weights = networks.random_grey_weights(noisy.device)

        self.discriminators.requires_grad_(True)
        judged = self.discriminator_losses(denoised, clean, grey_weights)
        if judged:
            descend(torch.stack(list(judged.values())).sum(), discriminator_optimiser)

        self.discriminators.requires_grad_(False)
        terms = self.generator_losses(noisy, denoised, grey_weights)
        if self.is_solving and not self.settings.spectral_waits(self.steps_done):
            whole = (self.denoise(batch[0][:1]), batch[1][:1]) if small_patch else (denoised, clean)
            judged["d_spectral"], terms["spectral"] = self.solved_spectral(*whole)
        total = torch.stack([self.weights[name] * loss for name, loss in terms.items()]).sum()
        descend(total, generator_optimiser, *muon)
        return judged | terms
