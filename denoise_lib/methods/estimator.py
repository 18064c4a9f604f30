"""How the noise estimator is trained: on one set of photographs, under synthetic noise only.

Its target is the spectrum of noisy minus clean, so clipping and JPEG need no special case.
"""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.utils.data import default_collate

from denoise_lib.data.chance import one_from
from denoise_lib.data.mixture import SYNTHETIC
from denoise_lib.data.tasks import Task
from denoise_lib.estimation import evidence
from denoise_lib.estimation.estimator import WEAKEST, Estimator, log_variance
from denoise_lib.estimation.evidence import BIN_SHARES, RING_MEANS, Evidence
from denoise_lib.methods.accelerate import Precision
from denoise_lib.methods.base import Schedule
from denoise_lib.methods.pairs import Forward
from denoise_lib.methods.stages import Stage
from denoise_lib.models.blind import Blind, WienerFilter
from denoise_lib.models.model import Model, load_blind

PATCHES = 81
"""How many patches of each training image the estimator is shown."""
SIDES = {1 / 3: 0.08, 2 / 3: 0.22, 1: 0.45, 3 / 2: 0.25}
"""The sides of the training images as multiples of the method's `patch`, and how often each is drawn."""


class Lesson(NamedTuple):
    """The evidence in one image, and its true noise in the same units. A batch has one more axis in front."""

    evidence: Evidence
    log_power: Tensor
    log_variances: Tensor


def lesson(noisy: Tensor, clean: Tensor) -> Lesson | None:
    """None where no patch of the image can show noise."""
    patches, noise = (evidence.cut(each, PATCHES).expand(-1, 3, -1, -1) for each in (noisy, noisy - clean))
    places = evidence.usable(patches).nonzero()[:, 0]
    if not len(places):
        return None
    places = places[torch.arange(PATCHES) * len(places) // PATCHES]  # some repeat, so that all lessons are of one size
    gathered = evidence.gather(patches[places], noisy.min().item(), noisy.max().item())
    noise = noise[places] / gathered.unit
    power = evidence.periodograms(noise).mean(0)
    variances = evidence.bin_means(evidence.cell_means(noise.square()), gathered.order)
    return Lesson(gathered.evidence, (power + WEAKEST**2).log(), (variances + WEAKEST**2).log())


@dataclass(frozen=True)
class Lessons:
    """Lessons are slow to make, so each is drawn several times."""

    made: list[Lesson]
    device: torch.device

    def batch(self, count: int, side: int, flip: bool) -> Any:
        chosen = default_collate([self.made[index] for index in torch.randint(len(self.made), (count,)).tolist()])
        shown = Evidence(*(each.to(self.device) for each in chosen.evidence))
        return Lesson(shown, chosen.log_power.to(self.device), chosen.log_variances.to(self.device))


class Estimating(Stage):
    """It takes its photographs from the run's task. The run is scored with a Wiener filter on what it measures."""

    name: ClassVar[str] = "estimator"
    validate_every: ClassVar[int] = 10

    steps: PositiveInt = 100_000
    batch: PositiveInt = 16
    patch: int = Field(default=192, ge=64, multiple_of=2)
    flip: bool = True
    schedule: Schedule = "linear"
    warmup: NonNegativeInt = 30
    lr: PositiveFloat = 2e-3
    muon_lr: NonNegativeFloat = 0.01
    precision: Precision = "float32"
    renew_every: PositiveInt = 500
    images: PositiveInt = 1500
    """How many training images are made at each renewal."""

    @property
    def family(self) -> str:
        return "Measured Wiener filter"

    @property
    def architecture(self) -> dict[str, Any]:
        return {"network": "wiener"}

    def miniature(self) -> Self:
        return super().miniature().model_copy(update={"images": 12})

    def network(self) -> nn.Module:
        return load_blind(self.start).estimator if self.start else Estimator()

    def model(self, network: nn.Module) -> Model:
        assert isinstance(network, Estimator)
        return super().model(Blind(network, WienerFilter()))

    def hidden(self, network: nn.Module) -> list[Tensor]:
        """Every square layer. The others take the evidence in, or give a prediction out."""
        return [each for each in network.parameters() if each.ndim > 1 and each.shape[0] == each.shape[1]]

    def batches(self, task: Task, device: torch.device, seed: int) -> Lessons:
        mixture = self.mixture({task.paired(torch.device("cpu")).pool: 1}, None, SYNTHETIC)
        sides = (max(evidence.SIDE, 2 * round(self.patch * one_from(SIDES) / 2)) for _ in range(self.images))
        made = (lesson(*mixture.example(side)) for side in sides)
        return Lessons([each for each in made if each], device)

    def losses(self, network: Forward, batch: Lesson) -> dict[str, Tensor]:
        """Absolute errors of logarithms. A factor of two costs the same for weak noise as for strong."""
        log_power, log_variances = network(batch.evidence)
        error = (log_power - batch.log_power).abs()
        # Low rings have few frequencies, and the peaks fewer still, but they matter as much as the rest.
        shares = batch.log_power.flatten(1).softmax(1)
        by_ring, by_power = (error @ RING_MEANS.to(error)).mean(), (shares * error.flatten(1)).sum(1).mean()
        level = (log_variance(log_power) - log_variance(batch.log_power)).abs().mean()
        curve_error = (log_variances - batch.log_variances).abs()
        curve = (curve_error.mean() + (curve_error @ BIN_SHARES.to(error)).mean()) / 2
        spectrum = (by_ring + by_power) / 2
        return {"loss": spectrum + curve + level / 2, "spectrum": spectrum, "curve": curve, "level": level}
