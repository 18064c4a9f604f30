"""The fast U-Net and how it is trained. Spectral matching and its controls differ only in their batches."""

from typing import Any, ClassVar

import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn

from denoise_lib.data.pools import Batch
from denoise_lib.losses.custom import LossName, loss_named
from denoise_lib.methods.base import Schedule
from denoise_lib.methods.pairs import Forward
from denoise_lib.methods.stages import Continued
from denoise_lib.metrics import unchecked_psnr
from denoise_lib.models.model import load


class Fast(Continued):
    """`start` names a shipped model of the same widths to go on from. Muon trains the hidden kernels, Adam the rest."""

    validate_every: ClassVar[int] = 5

    steps: PositiveInt = 100_000
    batch: PositiveInt = 32
    patch: int = Field(default=96, ge=16, multiple_of=8)
    flip: bool = True
    schedule: Schedule = "linear"
    warmup: NonNegativeInt = 30
    lr: PositiveFloat = 1e-3
    muon_lr: NonNegativeFloat = 0.01
    loss: LossName = "rmse"

    width: PositiveInt = 48
    deep: PositiveInt = 64
    bottom: NonNegativeInt = 96
    centre: float = 0.5
    gain: PositiveFloat = 4

    @property
    def architecture(self) -> dict[str, Any]:
        return {"network": "unet", "blur": False} | self.model_dump(
            include={"width", "deep", "bottom", "centre", "gain"}
        )

    def network(self) -> nn.Module:
        network = super().network()
        if self.start:
            network.load_state_dict(load(self.start).network.state_dict())
        return network

    def adam(self, parameters: list[Tensor]) -> torch.optim.Optimizer:
        return torch.optim.Adam(parameters, self.lr, (0.9, 0.99), fused=True)

    def losses(self, network: Forward, batch: Batch) -> dict[str, Tensor]:
        noisy, clean = batch
        output = network(noisy)
        # `gain` is 4 over the width of the scored window, so this stretches that window to a width of 1. Photographs
        # stay as they are, and an error in CT's narrow window weighs as much as one in a photograph.
        contrast = self.gain / 4
        loss = loss_named(self.loss)(contrast * output, contrast * clean)
        return {self.loss: loss, "batch_psnr": unchecked_psnr(output.detach(), clean).mean()}


class Supervised(Fast):
    """The fast U-Net on true pairs: what spectral matching would score if its noise model were perfect."""

    name: ClassVar[str] = "supervised"

    @property
    def family(self) -> str:
        return "U-Net on pairs"
