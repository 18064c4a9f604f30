"""The parts of LIR (Du et al. 2020). The defaults are the published sizes."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from denoise_lib.models.layers import Scaled


def _conv(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Conv2d:
    layer = nn.Conv2d(inputs, outputs, kernel, stride, (kernel - 1) // 2, padding_mode="reflect")
    nn.init.kaiming_normal_(layer.weight)
    return layer


def _normalised(inputs: int, outputs: int, kernel: int, stride: int = 1) -> list[nn.Module]:
    return [_conv(inputs, outputs, kernel, stride), nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]


def _linear(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Conv2d:
    layer = nn.Conv2d(inputs, outputs, kernel, stride, (kernel - 1) // 2)
    nn.init.kaiming_normal_(layer.weight, nonlinearity="linear")
    assert layer.bias is not None
    nn.init.zeros_(layer.bias)
    return layer


def _leaky(inputs: int, outputs: int, kernel: int, stride: int = 1) -> list[nn.Module]:
    return [_linear(inputs, outputs, kernel, stride), nn.LeakyReLU(0.2, inplace=True)]


class Block(nn.Sequential):
    def __init__(self, width: int) -> None:
        super().__init__(*_normalised(width, width, 3), *_normalised(width, width, 3)[:-1])

    def forward(self, features: Tensor) -> Tensor:
        return features + super().forward(features)


def encoder(width: int, blocks: int, kernel: int, plain: bool) -> nn.Sequential:
    """An image as a code of 4 * `width` channels at a quarter of its size."""
    layer = _leaky if plain else _normalised
    stem = layer(3, width, kernel) + layer(width, 2 * width, 4, 2) + layer(2 * width, 4 * width, 4, 2)
    return nn.Sequential(*stem, *(Block(4 * width) for _ in range(blocks)))


def noise_encoder(width: int, kernel: int, plain: bool) -> nn.Sequential:
    return encoder(width, 0, kernel, plain).append((_linear if plain else _conv)(4 * width, 4 * width, 1))


def decoder(width: int, blocks: int, kernel: int, plain: bool) -> nn.Sequential:
    """The reverse of `encoder`. Its layer norm takes its statistics from the whole image."""
    layers = nn.Sequential(*(Block(4 * width) for _ in range(blocks)))
    for outputs in (2 * width, width):
        if plain:
            layers.extend([nn.ConvTranspose2d(2 * outputs, outputs, 2, 2), nn.LeakyReLU(0.2, inplace=True)])
        else:
            norm = nn.GroupNorm(1, outputs)
            nn.init.uniform_(norm.weight)
            conv = _conv(2 * outputs, outputs, min(5, kernel))
            layers.extend([nn.Upsample(scale_factor=2), conv, norm, nn.ReLU(inplace=True)])
    return layers.extend([_linear(width, 3, kernel)] if plain else [_conv(width, 3, kernel), nn.Tanh()])


class LirNet(Scaled):
    """The denoiser: the noisy domain's content encoder, then the clean domain's decoder.

    A `plain` one has no normalisation outside its blocks and no tanh, and enlarges by transposed convolution.
    Statistics from a few small crops erase their colour and contrast, which the code has to carry.
    """

    def __init__(
        self, width: int = 64, blocks: int = 4, kernel: int = 7, centre: float = 0, gain: float = 1, plain: bool = False
    ) -> None:
        super().__init__(16, centre, gain)  # so that the smallest image still has something to reflect
        self.encoder, self.decoder = encoder(width, blocks, kernel, plain), decoder(width, blocks, kernel, plain)

    def body(self, images: Tensor) -> Tensor:
        return self.decoder(self.encoder(images))


def _judge(widths: list[int], kernel: int, slope: float, *pooling: nn.Module) -> nn.Sequential:
    layers = nn.Sequential()
    for inputs, outputs in pairwise(widths):
        layers.extend([nn.Conv2d(inputs, outputs, kernel, 2, 1), nn.LeakyReLU(slope, inplace=True)])
    layers.extend([*pooling, nn.Conv2d(widths[-1], 1, 1)])
    for weights in layers.parameters():
        nn.init.normal_(weights, std=0.02) if weights.ndim > 1 else nn.init.zeros_(weights)
    return layers


def content_discriminator(width: int) -> nn.Sequential:
    return _judge([4 * width] * 5, 3, 0.01, nn.AdaptiveAvgPool2d(1))


class ImageDiscriminator(nn.Module):
    """Judges `gain` * image at each of `scales` sizes. It pads with zeros, where the original reflects."""

    def __init__(self, width: int = 64, scales: int = 3, gain: float = 1) -> None:
        super().__init__()
        self.gain = gain
        self.judges = nn.ModuleList(_judge([3, width, 2 * width, 4 * width, 8 * width], 4, 0.2) for _ in range(scales))

    def forward(self, images: Tensor, target: Tensor) -> Tensor:
        """The least-squares loss against a `target` for each image, summed over the scales."""
        losses = []
        for judge in self.judges:
            losses.append((judge(self.gain * images) - target).square().mean())
            images = F.avg_pool2d(images, 3, 2, 1, count_include_pad=False)
        return torch.stack(losses).sum()
