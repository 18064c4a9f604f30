"""A small U-Net that does all its work at half resolution or less, which makes it fast on a CPU."""

from torch import Tensor, nn

from denoise_lib.filters import binomial_blur
from denoise_lib.models.layers import conv3, pad_to_multiple, zeroed


class Block(nn.Module):
    """Two convolutions whose result is added to their input. The second starts at zero, so a new block does nothing.

    Between the two there are `inner` channels or, with 0, as many as outside.
    """

    def __init__(self, width: int, inner: int = 0) -> None:
        super().__init__()
        self.first, self.second = conv3(width, inner or width), zeroed(conv3(inner or width, width))

    def forward(self, features: Tensor) -> Tensor:
        return self.second(self.first(features).relu_()).add_(features)


class Level(nn.Sequential):
    """Halves the resolution, runs `blocks` blocks of `width` channels, doubles it, and adds the result to the input.

    The input has `outer` channels. With `bottom` above 0, another `Level` of that width follows the first block.
    """

    def __init__(self, outer: int, width: int, blocks: int, bottom: int = 0) -> None:
        down, inner = nn.Conv2d(outer, width, 2, stride=2), list[nn.Module](Block(width) for _ in range(blocks))
        if bottom:
            inner.insert(1, Level(width, bottom, blocks=1))
        super().__init__(down, *inner, nn.ConvTranspose2d(width, outer, 2, stride=2))

    def forward(self, features: Tensor) -> Tensor:
        return super().forward(features).add_(features)


class UNet(nn.Module):
    """Predicts a correction to its input or, with `blur`, to a 3x3 blur of it.

    An unpaired GAN that starts from the identity is held there by its cycle loss. One that starts from a blur is not.

    `width`, `deep` and `bottom` are the channels at a half, a quarter and an eighth of the resolution. A `deep` of 0
    means 1.5 `width`, and a `bottom` of 0 leaves that level out. Each 2x2 block of RGB pixels goes in as 12 channels,
    scaled as `gain` * (image - `centre`), which gives a photograph about unit spread.
    """

    def __init__(
        self, width: int = 32, deep: int = 0, bottom: int = 0, blur: bool = True, centre: float = 0.5, gain: float = 4
    ) -> None:
        super().__init__()
        self.stride, self.blur, self.centre, self.gain = 8 if bottom else 4, blur, centre, gain
        self.head = nn.Sequential(nn.PixelUnshuffle(2), conv3(12, width), Block(width))
        self.middle = Level(width, deep or width * 3 // 2, 2, bottom)
        self.tail = nn.Sequential(Block(width), zeroed(conv3(width, 12)), nn.PixelShuffle(2))

    def forward(self, images: Tensor) -> Tensor:
        height, width = images.shape[-2:]
        features = self.head(self.gain * (pad_to_multiple(images, self.stride) - self.centre))
        correction = self.tail(self.middle(features)) / self.gain
        return (binomial_blur(images) if self.blur else images) + correction[..., :height, :width]
