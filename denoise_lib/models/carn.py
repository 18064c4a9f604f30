"""FDGAN's denoiser G_n2c: the cascading residual network of Ahn et al. (2018), without its upsampler."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from denoise_lib.models.layers import conv3


class ResidualUnit(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = conv3(width, width), conv3(width, width)

    def forward(self, features: Tensor) -> Tensor:
        return (features + self.second(self.first(features).relu())).relu()


class Cascade(nn.Module):
    """Three stages. After each, a 1x1 convolution fuses the input with every stage's output so far."""

    def __init__(self, width: int, stage: Callable[[int], nn.Module]) -> None:
        super().__init__()
        self.stages = nn.ModuleList(stage(width) for _ in range(3))
        self.fusions = nn.ModuleList(nn.Conv2d(count * width, width, 1) for count in (2, 3, 4))

    def forward(self, features: Tensor) -> Tensor:
        collected = [features]
        for stage, fusion in zip(self.stages, self.fusions, strict=True):
            collected.append(stage(features))
            features = fusion(torch.cat(collected, 1)).relu()
        return features


class Carn(nn.Module):
    """A cascade of cascades, with no skip from input to output."""

    mean: Tensor

    def __init__(self, width: int = 64) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor([0.4488, 0.4371, 0.4040]).view(3, 1, 1), persistent=False)
        self.head = conv3(3, width)
        self.body = Cascade(width, lambda width: Cascade(width, ResidualUnit))
        self.tail = conv3(width, 3)

    def forward(self, images: Tensor) -> Tensor:
        return self.tail(self.body(self.head(images - self.mean))) + self.mean
