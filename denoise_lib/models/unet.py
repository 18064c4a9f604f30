"""A small U-Net that does all its work at half and quarter resolution, which makes it fast on a CPU."""

from torch import Tensor, nn

from denoise_lib.blur import binomial_blur
from denoise_lib.models.layers import conv3, pad_to_multiple, zeroed


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = conv3(width, width), zeroed(conv3(width, width))

    def forward(self, features: Tensor) -> Tensor:
        return features + self.second(self.first(features).relu())


class UNet(nn.Module):
    """Predicts a correction to a 3x3 blur of its input.

    An unpaired GAN that starts from the identity is held there by its cycle loss. One that starts from a blur is not.
    """

    def __init__(self, width: int = 32) -> None:
        super().__init__()
        deep = width * 3 // 2
        self.head = nn.Sequential(nn.PixelUnshuffle(2), conv3(12, width), Block(width))
        self.middle = nn.Sequential(
            nn.Conv2d(width, deep, 2, stride=2), Block(deep), Block(deep), nn.ConvTranspose2d(deep, width, 2, stride=2)
        )
        self.tail = nn.Sequential(Block(width), zeroed(conv3(width, 12)), nn.PixelShuffle(2))

    def forward(self, images: Tensor) -> Tensor:
        height, width = images.shape[-2:]
        features = self.head(4 * (pad_to_multiple(images, 4) - 0.5))
        correction = self.tail(features + self.middle(features)) / 4
        return binomial_blur(images) + correction[..., :height, :width]
