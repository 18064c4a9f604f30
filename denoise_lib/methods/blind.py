"""How `blind`'s network is trained: on the whole mixture, told what the frozen estimator measures in each image."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn

from denoise_lib.data.miniature import beside
from denoise_lib.data.mixture import EVERYTHING
from denoise_lib.data.sources import Source
from denoise_lib.data.tasks import Task
from denoise_lib.estimation import units
from denoise_lib.estimation.estimator import Estimator
from denoise_lib.estimation.measurement import Measurement
from denoise_lib.methods.base import Schedule
from denoise_lib.methods.muon import hidden_kernels
from denoise_lib.methods.pairs import Forward
from denoise_lib.methods.stages import ShippedModel, Stage, training_seconds
from denoise_lib.models import blind
from denoise_lib.models.model import Model, load, load_blind, weights_checksum
from denoise_lib.models.unet import Block
from denoise_lib.noise import Noise

CPU = torch.device("cpu")
PHOTOGRAPHS = {"cid22": 0.3, "gb82": 0.04, "gb82_screens": 0.04}
"""The share of the clean images that each further data set gives. The rest come from the run's task. BSDS is JPEG with
halved colour resolution, so alone it would teach that colour has no detail. These are lossless, and hold charts."""
PATCHES = 64
"""How many patches of a training image are measured."""


class Lesson(NamedTuple):
    """What the network is shown of one image, and the noise that it should find. A batch has one more axis in front."""

    maps: Tensor
    summary: Tensor
    unit: Tensor
    noise: Tensor
    """`unit` and `noise` are relative to the image's level, which keeps them within the range of half precision."""


def lesson(noisy: Tensor, clean: Tensor, measured: Measurement) -> Lesson:
    maps, summary, unit, _ = units.shown(noisy[None], measured)
    noise = units.folded(units.in_opponent_colours((noisy - clean)[None]))
    level = max(measured.sigma, noise.square().mean().sqrt().item())
    return Lesson(maps[0].half(), summary[0], unit[0] / level, (noise[0] / level).half())


@dataclass(frozen=True)
class Lessons:
    """Lessons are slow to make, so many crops are taken from each."""

    made: list[Lesson]
    device: torch.device

    def batch(self, count: int, side: int, flip: bool) -> Any:
        crops = []
        for index in torch.randint(len(self.made), (count,)).tolist():
            maps, summary, unit, noise = self.made[index]
            top, left = torch.randint(maps.shape[-1] - side // 2 + 1, (2,)).tolist()
            place = (..., slice(top, top + side // 2), slice(left, left + side // 2))
            crops.append(Lesson(maps[place], summary, unit[place], noise[place]))
        maps, summary, unit, noise = (torch.stack(each).to(self.device).float() for each in zip(*crops, strict=True))
        return Lesson(maps, summary, unit, noise)


def narrowed(remover: blind.Remover, inner: Sequence[int]) -> blind.Remover:
    """A copy whose first and last blocks keep only so many inner channels: those with the largest weights."""
    lean = copy.deepcopy(remover)
    for place, count in zip((0, -1), inner, strict=True):
        weights = lean.body[place].state_dict()
        reading, writing = weights["first.weight"], weights["second.weight"]
        strengths = reading.square().sum((1, 2, 3)) * writing.square().sum((0, 2, 3))
        kept = strengths.argsort(descending=True)[:count]
        weights["first.weight"], weights["first.bias"] = reading[kept], weights["first.bias"][kept]
        weights["second.weight"] = writing[:, kept]
        lean.body[place] = Block(len(writing), count)
        lean.body[place].load_state_dict(weights)
    return lean


class Blind(Stage):
    """The run's task gives photographs, and its own noise only scores the run. `phone` gives real pairs."""

    name: ClassVar[str] = "blind"
    validate_every: ClassVar[int] = 5

    steps: PositiveInt = 200_000
    batch: PositiveInt = 8
    patch: int = Field(default=64, ge=16, le=256, multiple_of=8)
    flip: bool = True
    schedule: Schedule = "linear"
    warmup: NonNegativeInt = 100
    lr: PositiveFloat = 1e-3
    muon_lr: NonNegativeFloat = 0.006
    renew_every: PositiveInt = 2500
    images: PositiveInt = 1100
    """How many training images are made at each renewal."""
    image_side: int = Field(default=176, ge=64, le=256, multiple_of=8)

    width: PositiveInt = 48
    deep: PositiveInt = 64
    bottom: PositiveInt = 96
    white: tuple[PositiveInt, PositiveInt] | None = None
    """With this, white noise gets a network of its own, whose first and last blocks are this wide inside."""
    phone: str = "sidd_blocks"
    estimator: ShippedModel = "estimator"

    @property
    def family(self) -> str:
        return "Blind"

    @property
    def architecture(self) -> dict[str, Any]:
        widths = self.model_dump(mode="json", include={"width", "deep", "bottom", "white"}, exclude_none=True)
        return {"network": "blind"} | widths

    def _further_tasks(self) -> dict[str, Task]:
        clean = {name: Task(dataset=name, noise=Noise(kind="none")) for name in PHOTOGRAPHS}
        return clean | {"phone": Task(dataset=self.phone)}

    def files(self) -> list[Source]:
        return [source for task in self._further_tasks().values() for source in task.sources("paired")]

    def checksums(self) -> list[str]:
        return [*super().checksums(), weights_checksum(self.estimator)]

    @property
    def inherited_seconds(self) -> float:
        """The earlier stage's time, and whatever of the estimator's that did not yet include."""
        counted = training_seconds(load(self.start).config["method"]["estimator"]) if self.start else 0
        return super().inherited_seconds + training_seconds(self.estimator) - counted

    def miniature(self) -> Self:
        return super().miniature().model_copy(update={"images": 12, "image_side": 64, "patch": 16})

    def network(self) -> nn.Module:
        start = load_blind(self.start).remover if self.start else blind.Remover(self.width, self.deep, self.bottom)
        if self.white and isinstance(start, blind.Remover):
            return blind.TwoRemovers(start, narrowed(start, self.white))
        return start

    def hidden(self, network: nn.Module) -> list[Tensor]:
        removers = [each for each in network.modules() if isinstance(each, blind.Remover)]
        return [kernel for each in removers for kernel in hidden_kernels(each)]

    def model(self, network: nn.Module) -> Model:
        estimator = load_blind(self.estimator).estimator.to(next(network.parameters()).device)
        return super().model(self.around(estimator, network))

    def around(self, estimator: Estimator, remover: nn.Module) -> blind.Blind:
        return blind.Blind(estimator, remover)

    def knowledge(self, measured: Measurement, noisy: Tensor, clean: Tensor) -> Measurement:
        """What the network is told of a training image's noise."""
        return measured

    def adam(self, parameters: list[Tensor]) -> torch.optim.Optimizer:
        return torch.optim.Adam(parameters, self.lr, (0.9, 0.99), fused=True)

    def batches(self, task: Task, device: torch.device, seed: int) -> Lessons:
        pools = {name: beside(task, other).paired(CPU).pool for name, other in self._further_tasks().items()}
        photographs = {pools[name]: share for name, share in PHOTOGRAPHS.items()}
        photographs[task.paired(CPU).pool] = 1 - sum(PHOTOGRAPHS.values())
        mixture = self.mixture(photographs, pools["phone"], EVERYTHING)
        estimator = load_blind(self.estimator).estimator
        made = []
        for _ in range(self.images):
            noisy, clean = mixture.example(self.image_side)
            measured = estimator.glance([noisy], PATCHES)
            # Where no noise is measured, the network is never asked.
            if measured.sigma and (told := self.knowledge(measured, noisy, clean)).sigma:
                made.append(lesson(noisy, clean, told))
        return Lessons(made, device)

    def losses(self, network: Forward, batch: Lesson) -> dict[str, Tensor]:
        return {"rmse": remaining_noise(network, batch)}


def _mean_square(crops: Tensor) -> Tensor:
    return crops.square().mean((1, 2, 3))


def remaining_noise(network: Forward, batch: Lesson) -> Tensor:
    """The root mean square of each crop's error, relative to that crop's noise, averaged over the crops.

    Where the content is much stronger than the noise, the inputs are large, and so is the gradient, although little
    can be gained. Such crops count for less.
    """
    error = network(batch.maps, batch.summary) * batch.unit - batch.noise
    variance = torch.maximum(_mean_square(batch.unit), _mean_square(batch.noise))
    weight = (1 + _mean_square(batch.maps[:, units.DETAIL]) / 4).rsqrt()
    return (weight * (_mean_square(error) / variance + 1e-3).sqrt()).mean()
