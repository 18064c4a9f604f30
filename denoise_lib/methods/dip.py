"""Deep Image Prior (Ulyanov et al. 2018): fit a fresh network to one noisy image, and stop before it fits the noise."""

import copy
from functools import partial
from typing import ClassVar, Self

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from denoise_lib.data.pools import Window
from denoise_lib.data.tasks import Task
from denoise_lib.losses.distances import l2
from denoise_lib.methods.base import Fixed, Weights, descend
from denoise_lib.methods.muon import split_for_muon
from denoise_lib.models.layers import pad_to_multiple
from denoise_lib.models.model import Denoiser, channels_last, through_window

SNAPSHOT_EVERY = 50


def _layer(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Sequential:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, padding_mode="reflect")
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.LeakyReLU(0.2, inplace=True))


class Hourglass(nn.Module):
    def __init__(self, inputs: int, width: int, scales: int) -> None:
        super().__init__()
        self.skip, self.down = _layer(inputs, 4, 1), _layer(inputs, width, 3, 2) + _layer(width, width, 3)
        if scales > 1:
            self.down.append(Hourglass(width, width, scales - 1))
        self.up = nn.Sequential(nn.BatchNorm2d(width + 4), _layer(width + 4, width, 3), _layer(width, width, 1))

    def forward(self, features: Tensor) -> Tensor:
        lower = F.interpolate(self.down(features), scale_factor=2, mode="bilinear")
        return self.up(torch.cat([self.skip(features), lower], 1))


class DeepImagePrior(Fixed):
    """The defaults are the published ones. With `block` above 1, each place in the network draws that many pixels."""

    name: ClassVar[str] = "dip"
    weights: ClassVar[Weights] = "none"
    slow: ClassVar[bool] = True
    muon_follows_lr: ClassVar[bool] = True

    steps: PositiveInt = 3000
    lr: PositiveFloat = 0.01
    muon_lr: NonNegativeFloat = 0
    width: PositiveInt = 128
    inputs: PositiveInt = 32
    scales: PositiveInt = 5
    block: PositiveInt = 1
    jitter: NonNegativeFloat = 1 / 30
    average: float = Field(default=0.99, ge=0, lt=1)
    window: Window | None = None

    @property
    def family(self) -> str:
        return "DIP"

    @property
    def scaled_down(self) -> bool:
        return self.width < 128

    def miniature(self) -> Self:
        return self.model_copy(update={"steps": 2})

    def denoiser(self, task: Task, device: torch.device) -> Denoiser:
        def each_alone(images: Tensor) -> Tensor:
            with torch.random.fork_rng([device] if device.type == "cuda" else []), torch.enable_grad():
                return torch.cat([self.fitted(image[None].to(device)) for image in images]).to(images)

        return partial(through_window, each_alone, window=self.window)

    def fitted(self, noisy: Tensor) -> Tensor:
        """The running average of the outputs. A fit that gets 5 dB worse goes back to its last snapshot."""
        torch.manual_seed(0)
        channels, height, width = noisy.shape[1:]
        tail = nn.Conv2d(self.width, channels * self.block**2, 1), nn.PixelShuffle(self.block), nn.Sigmoid()
        network = channels_last(nn.Sequential(Hourglass(self.inputs, self.width, self.scales), *tail), noisy.device)
        rest, muon = split_for_muon(network, self.muon_lr)
        optimisers = [torch.optim.Adam(rest, self.lr, fused=True), *muon]
        multiple = self.block * 2**self.scales
        sides = [max(2 * multiple, side) // self.block for side in pad_to_multiple(noisy, multiple).shape[-2:]]
        code = 0.1 * torch.rand(1, *sides, self.inputs, device=noisy.device).permute(0, 3, 1, 2)
        mean, snapshot, best = torch.zeros_like(noisy), network.state_dict(), torch.inf
        for step in range(self.steps):
            output = network(code + self.jitter * torch.randn_like(code))[..., :height, :width]
            descend(loss := l2(output, noisy), *optimisers)
            mean.lerp_(output.detach(), 1 - min(self.average, step / (step + 9)))
            if step % SNAPSHOT_EVERY == 0:
                if loss.item() > best * 10**0.5:
                    network.load_state_dict(snapshot)
                else:
                    snapshot, best = copy.deepcopy(network.state_dict()), loss.item()
        return mean
