"""FFDNet for colour images (Zhang et al. 2018), which is told the noise level."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from denoise_lib.models.layers import Scaled, conv3


class FfdNet(Scaled):
    """Plain convolutions at half resolution, with the noise level as an extra input channel.

    The level is `sigma`, in 8-bit levels, unless `stds` gives one for each image, in the images' own units.
    """

    def __init__(
        self,
        sigma: float = 25,
        width: int = 96,
        depth: int = 12,
        residual: bool = False,
        centre: float = 0,
        gain: float = 1,
    ) -> None:
        super().__init__(2, centre, gain)
        self.sigma, self.residual = sigma, residual
        self.hidden = nn.ModuleList(conv3(width if index else 13, width) for index in range(depth - 1))
        self.tail = conv3(width, 12)

    def body(self, images: Tensor, stds: Tensor | None = None) -> Tensor:
        features = F.pixel_unshuffle(images, 2)
        level = torch.ones_like(features[:, :1]) * (self.gain * (self.sigma / 255 if stds is None else stds))
        features = torch.cat([features, level], 1)
        for layer in self.hidden:
            features = layer(features).relu_()
        output = F.pixel_shuffle(self.tail(features), 2)
        return images + output if self.residual else output
