"""FDGAN's second generator G_c2n, which puts the noise back for the cycle loss."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from denoise_lib.models.layers import conv3


class InstanceNorm(nn.Module):
    """Instance norm with a learned scale and shift, and the unbiased variance that the released code uses."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.scale, self.shift = nn.Parameter(torch.ones(width)), nn.Parameter(torch.zeros(width))

    def forward(self, features: Tensor) -> Tensor:
        # The fused kernel divides by the biased variance, which is `ratio` times the unbiased one.
        ratio = 1 - 1 / (features.shape[-2] * features.shape[-1])
        return F.group_norm(features, len(self.scale), self.scale * math.sqrt(ratio), self.shift, 1e-5 * ratio)


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.layers = nn.Sequential()
        for _ in range(2):
            conv = nn.Conv2d(width, width, 3, padding=1, padding_mode="reflect")
            self.layers.extend([InstanceNorm(width), nn.LeakyReLU(0.2), conv])

    def forward(self, features: Tensor) -> Tensor:
        return features + self.layers(features)


class Renoiser(nn.Module):
    """A three-level U-Net with added skips. It has no random input. Sides must be multiples of 4."""

    def __init__(self, width: int = 32, blocks: int = 2) -> None:
        super().__init__()

        def stage(channels: int, *before: nn.Module) -> nn.Sequential:
            return nn.Sequential(*before, *(Block(channels) for _ in range(blocks)))

        def upsample(channels: int) -> nn.Module:
            return nn.ConvTranspose2d(2 * channels, channels, 3, stride=2, padding=1, output_padding=1)

        self.encode1 = stage(width, conv3(3, width))
        self.encode2 = stage(2 * width, nn.AvgPool2d(2), conv3(width, 2 * width))
        self.encode3 = stage(4 * width, nn.AvgPool2d(2), conv3(2 * width, 4 * width))
        self.up2, self.decode2 = upsample(2 * width), stage(2 * width)
        self.up1, self.decode1 = upsample(width), stage(width)
        self.tail = conv3(width, 3)

    def forward(self, images: Tensor) -> Tensor:
        full = self.encode1(images)
        half = self.encode2(full)
        half = self.decode2(half + self.up2(self.encode3(half)))
        return images + self.tail(self.decode1(full + self.up1(half)))
