"""The residual autoencoder (Yilmaz and Kirac), trained on pairs."""

from typing import Any, ClassVar, Literal, Self

import torch
from pydantic import Field, model_validator
from torch import Tensor, nn

from denoise_lib.data.pools import Batch, recoloured
from denoise_lib.errors import StudyError
from denoise_lib.losses.custom import LossName, loss_named
from denoise_lib.losses.distances import psnr
from denoise_lib.losses.structural import SMALLEST_MS_SSIM_SIDE
from denoise_lib.methods.accelerate import accelerated
from denoise_lib.methods.base import Schedule, Trained, Trainer, descend
from denoise_lib.methods.muon import split_for_muon
from denoise_lib.models.model import build, channels_last

RECIPES: dict[str, dict[str, Any]] = {
    "published": {"optimiser": "adam", "lr": 1e-4, "weight_decay": 0.05, "muon_lr": 0},
    "released": {"optimiser": "adamw", "lr": 2e-3, "weight_decay": 0.05, "muon_lr": 0},
    "study": {},
}


class Autoencoder(Trained):
    """The defaults are the paper's size and schedule under the `study` recipe."""

    name: ClassVar[str] = "autoencoder"
    paired: ClassVar[bool] = True

    steps: int = Field(default=40_000, gt=0)
    batch: int = Field(default=24, gt=0)
    patch: int = Field(default=128, ge=8)
    flip: bool = False
    schedule: Schedule = "two-drops"

    width: int = Field(default=64, gt=0)
    skips: bool = True
    centre: float = 0
    gain: float = Field(default=1, gt=0)
    loss: LossName = "l1+ms-ssim"
    optimiser: Literal["adam", "adamw"] = "adamw"
    lr: float = Field(default=2e-3, gt=0)
    weight_decay: float = Field(default=0.05, ge=0)
    muon_lr: float = Field(default=0, ge=0)
    """Above 0, Muon trains the hidden kernels at this rate, and `optimiser` the rest."""
    recolour: float = Field(default=0, ge=0, le=1)
    """The share of crops that get random colours. Nothing in the network makes it keep a colour that it never saw."""

    @model_validator(mode="after")
    def _patch_holds_five_scales(self) -> Self:
        if "ms-ssim" in self.loss and self.patch < SMALLEST_MS_SSIM_SIDE:
            raise StudyError(f"MS-SSIM needs a patch of {SMALLEST_MS_SSIM_SIDE} px or more, not {self.patch}.")
        return self

    @property
    def title(self) -> str:
        return "Autoencoder" if self.width >= 64 else "Autoencoder-small"

    @property
    def architecture(self) -> dict[str, Any]:
        return {"network": "autoencoder"} | self.model_dump(include={"width", "skips", "centre", "gain"})

    def trainer(self, device: torch.device) -> Trainer:
        return AutoencoderTrainer(self, device)


class AutoencoderTrainer(Trainer):
    def __init__(self, settings: Autoencoder, device: torch.device) -> None:
        self.loss_name, self.loss = settings.loss, loss_named(settings.loss)
        self.recolour = settings.recolour
        network = channels_last(build(**settings.architecture), device)
        self.networks = nn.ModuleDict({"denoiser": network})
        self.denoise = accelerated(network, settings.precision, device)
        rest, muon = split_for_muon(network, settings.muon_lr)
        optimiser = {"adam": torch.optim.Adam, "adamw": torch.optim.AdamW}[settings.optimiser]
        self.optimisers = [optimiser(rest, settings.lr, weight_decay=settings.weight_decay, fused=True), *muon]

    def step(self, batch: Batch) -> dict[str, Tensor]:
        noisy, clean = recoloured(batch, self.recolour) if self.recolour else batch
        output = self.denoise(noisy)
        loss = self.loss(output.contiguous(), clean.contiguous())
        descend(loss, *self.optimisers)
        # Runs with different losses can only be compared on a common one.
        return {self.loss_name: loss, "batch_psnr": -psnr(output.detach(), clean)}
