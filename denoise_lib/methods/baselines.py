"""The baselines that regress on a target: a clean image, a second noisy one, or the input's own hidden pixels.

Defaults are the published sizes and optimisers. Where a paper counts epochs, `steps` is our estimate.
"""

from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor

from denoise_lib.data.pools import Batch, Batches, Paired, as_batch, stored
from denoise_lib.data.tasks import Task
from denoise_lib.errors import StudyError
from denoise_lib.losses.distances import l1, l2
from denoise_lib.methods.base import Schedule
from denoise_lib.methods.pairs import Forward, OnPairs


class Baseline(OnPairs):
    """A plain network of some `width` and `depth`, which sees `gain` * (image - `centre`)."""

    published_as: ClassVar[str]
    validate_every: ClassVar[int] = 10
    muon_follows_lr: ClassVar[bool] = True

    flip: bool = True
    width: int = Field(ge=2)
    depth: int = Field(ge=2)
    centre: float = 0
    gain: PositiveFloat = 1
    noisy_half: bool = False
    """Whether it gets only the pairs of FDGAN's noisy pool, as in that paper's tables, and not all training pairs."""

    @property
    def family(self) -> str:
        return self.published_as

    @property
    def scaled_down(self) -> bool:
        return self.width < type(self).model_fields["width"].default

    @property
    def architecture(self) -> dict[str, Any]:
        return {"network": self.name} | self.model_dump(
            include={"width", "depth", "centre", "gain", "sigma", "residual"}
        )

    def batches(self, task: Task, device: torch.device, seed: int) -> Batches:
        return task.paired(device, self.noisy_half) if self.paired else task.unpaired(device)

    def loss(self, network: Forward, noisy: Tensor, target: Tensor) -> Tensor:
        return l2(network(noisy), target)

    def losses(self, network: Forward, batch: Batch) -> dict[str, Tensor]:
        return {"loss": self.loss(network, *batch)}


class DnCnn(Baseline):
    name: ClassVar[str] = "dncnn"
    published_as: ClassVar[str] = "DnCNN"

    steps: PositiveInt = 200_000
    batch: PositiveInt = 128
    patch: PositiveInt = 40
    schedule: Schedule = "two-drops"
    lr: PositiveFloat = 1e-3
    width: PositiveInt = 64
    depth: int = Field(default=20, ge=2)


class FfdNet(Baseline):
    """It trains on white noise of every level up to 75, whatever the task's, and is then told `sigma`."""

    name: ClassVar[str] = "ffdnet"
    published_as: ClassVar[str] = "FFDNet"

    steps: PositiveInt = 1_000_000
    batch: PositiveInt = 64
    patch: PositiveInt = 64
    schedule: Schedule = "halving"
    lr: PositiveFloat = 1e-4
    width: PositiveInt = 96
    depth: int = Field(default=12, ge=2)
    sigma: PositiveFloat = 25
    residual: bool = False
    """Add the input to the output. Without this, a short run is spent on learning to copy the image."""

    def loss(self, network: Forward, noisy: Tensor, target: Tensor) -> Tensor:
        stds = 75 / 255 * torch.rand_like(target[:, :1, :1, :1])
        return l1(network(stored(target + stds * torch.randn_like(target)), stds), target)


class RedNet(Baseline):
    name: ClassVar[str] = "rednet"
    published_as: ClassVar[str] = "RedNet-30"

    steps: PositiveInt = 240_000
    batch: PositiveInt = 16
    patch: PositiveInt = 50
    schedule: Schedule = "constant"
    lr: PositiveFloat = 1e-4
    width: PositiveInt = 64
    depth: PositiveInt = 15


class RedCnn(Baseline):
    name: ClassVar[str] = "redcnn"
    published_as: ClassVar[str] = "RED-CNN"

    steps: PositiveInt = 18_000
    batch: PositiveInt = 160
    patch: PositiveInt = 64
    schedule: Schedule = "halving"
    lr: PositiveFloat = 1e-5
    width: PositiveInt = 96
    depth: PositiveInt = 5

    def loss(self, network: Forward, noisy: Tensor, target: Tensor) -> Tensor:
        return l2(network(noisy[:, :1]), target[:, :1])  # a slice's three channels are equal


@dataclass(frozen=True)
class TwiceNoisy:
    """Two draws of the noise on the same crops."""

    pairs: Paired

    def batch(self, count: int, side: int, flip: bool) -> Batch:
        assert self.pairs.noise
        noisy, clean = self.pairs.batch(count, side, flip)
        return as_batch(noisy, self.pairs.noise.draw(clean))


class Noise2Noise(Baseline):
    """Its targets are clipped like all our noisy images, which biases it where strong noise meets black or white."""

    name: ClassVar[str] = "noise2noise"
    published_as: ClassVar[str] = "Noise2Noise"

    steps: PositiveInt = 300_000
    batch: PositiveInt = 4
    patch: PositiveInt = 256
    schedule: Schedule = "late-linear"
    lr: PositiveFloat = 3e-4
    width: int = Field(default=48, ge=2)
    depth: int = Field(default=5, ge=2)
    centre: float = 0.5

    def batches(self, task: Task, device: torch.device, seed: int) -> Batches:
        if not task.noise:
            raise StudyError("Noise2Noise needs two noisy copies of each image, and real noise gives one.")
        return TwiceNoisy(task.paired(device, self.noisy_half))


def blind_spots(images: Tensor, spacing: int) -> tuple[Tensor, Tensor]:
    """Hide one value in each square of side `spacing` behind a random one from the 5x5 around it.

    It returns the images and a mask that is 1 where a value is hidden. Each channel of a colour image has its own
    spots. A grey image's three equal channels share theirs, or the network would read a value from the other two.
    """
    side, device = images.shape[-1], images.device
    corners = torch.arange(0, side - spacing + 1, spacing, device=device)
    shape = (*images.shape[:2], len(corners), len(corners))
    rows, columns = (each + torch.randint(spacing, shape, device=device) for each in (corners[:, None], corners))
    near = ((each + torch.randint(-2, 3, shape, device=device)).clamp(0, side - 1) for each in (rows, columns))
    spots, sources = ((row * side + column).flatten(2) for row, column in ((rows, columns), tuple(near)))
    is_grey = (images == images[:, :1]).flatten(1).all(1)[:, None, None]
    spots, sources = (torch.where(is_grey, each[:, :1], each) for each in (spots, sources))
    flat = images.flatten(2)
    hidden, mask = flat.scatter(2, spots, flat.gather(2, sources)), torch.zeros_like(flat).scatter(2, spots, 1)
    return hidden.view(images.shape).contiguous(memory_format=torch.channels_last), mask.view(images.shape)


class Noise2Void(Baseline):
    """It sees the noisy pool alone, and learns to predict values that are hidden from it."""

    name: ClassVar[str] = "noise2void"
    published_as: ClassVar[str] = "Noise2Void"
    paired: ClassVar[bool] = False

    steps: PositiveInt = 80_000
    batch: PositiveInt = 128
    patch: PositiveInt = 64
    schedule: Schedule = "halving"
    lr: PositiveFloat = 4e-4
    width: PositiveInt = 96
    depth: PositiveInt = 2
    centre: float = 0.5
    gain: PositiveFloat = 4
    spacing: int = Field(default=21, ge=2)

    def loss(self, network: Forward, noisy: Tensor, target: Tensor) -> Tensor:
        hidden, mask = blind_spots(noisy, min(self.spacing, self.patch))
        return (mask * (network(hidden) - noisy).square()).sum() / mask.sum()
