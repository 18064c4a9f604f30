"""Layers that several networks share."""

from collections.abc import Callable

from torch import Tensor, nn
from torch.nn import functional as F


def conv3(inputs: int, outputs: int) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, 3, padding=1)


def zeroed(layer: nn.Conv2d) -> nn.Conv2d:
    """Make a layer start by adding nothing."""
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


def pad_to_multiple(images: Tensor, multiple: int) -> Tensor:
    """Repeat the last row and column until both sides are multiples of `multiple`."""
    rows, columns = (-side % multiple for side in images.shape[-2:])
    return F.pad(images, (0, columns, 0, rows), mode="replicate") if rows or columns else images


def count_parameters(network: nn.Module) -> int:
    return sum(parameter.numel() for parameter in network.parameters())


class Scaled(nn.Module):
    """A baseline's network. Its `body` works on `gain` * (image - `centre`), padded to a multiple of `stride`."""

    body: Callable[..., Tensor]

    def __init__(self, stride: int, centre: float, gain: float) -> None:
        super().__init__()
        self.stride, self.centre, self.gain, self.black = stride, centre, gain, -gain * centre

    def forward(self, images: Tensor, *more: Tensor) -> Tensor:
        height, width = images.shape[-2:]
        output = self.body(self.gain * (pad_to_multiple(images, self.stride) - self.centre), *more)
        return output[..., :height, :width].to(images.dtype) / self.gain + self.centre
