"""FFDNet for colour images (Zhang et al. 2018), which is told the noise level."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from denoise_lib.models.layers import conv3, pad_to_multiple


class FfdNet(nn.Module):
    """Plain convolutions at half resolution, with `sigma` (in 8-bit levels) as an extra input channel."""

    def __init__(self, sigma: float, width: int = 96, depth: int = 12) -> None:
        super().__init__()
        self.sigma = sigma
        self.hidden = nn.ModuleList(conv3(width if index else 13, width) for index in range(depth - 1))
        self.tail = conv3(width, 12)

    def forward(self, images: Tensor) -> Tensor:
        height, width = images.shape[-2:]
        features = F.pixel_unshuffle(pad_to_multiple(images, 2), 2)
        features = torch.cat([features, torch.full_like(features[:, :1], self.sigma / 255)], 1)
        for layer in self.hidden:
            features = layer(features).relu_()
        return F.pixel_shuffle(self.tail(features), 2)[..., :height, :width]
