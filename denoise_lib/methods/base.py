"""What the training loop and the records ask of a method."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from denoise_lib.data.pools import Batch, Batches
from denoise_lib.data.sources import Source
from denoise_lib.data.tasks import Task
from denoise_lib.methods.accelerate import Precision
from denoise_lib.models.model import Denoiser, Window
from denoise_lib.settings import Settings

Weights = Literal["trained", "released", "none"]
Schedule = Literal["late-linear", "two-drops", "linear", "halving", "constant"]
Train = Callable[["Trained", Batches], Denoiser]


class Method(Settings):
    """The settings of a way to denoise.

    A run's identity holds only the settings that differ from their defaults, so a new setting leaves old records
    valid. Never change a default: change a profile.
    """

    name: ClassVar[str]
    version: ClassVar[int] = 1
    """Raise this when the method's maths changes, so that old records are not reused."""
    weights: ClassVar[Weights]

    @property
    @abstractmethod
    def title(self) -> str:
        """The method's name in tables."""

    def files(self) -> Sequence[Source]:
        """The registered files that the method reads, besides the task's images."""
        return []

    def checksums(self) -> list[str]:
        return [file.checksum for file in self.files()]


class Fixed(Method):
    """A method that needs no training."""

    reads: ClassVar[tuple[str, ...]] = ()
    """The splits that it reads, besides the test images."""
    slow: ClassVar[bool] = False

    @abstractmethod
    def denoiser(self, task: Task, device: torch.device) -> Denoiser: ...


class Trainer(ABC):
    """A method's networks and optimisers. `networks["denoiser"]` is the one that is kept."""

    networks: nn.ModuleDict
    optimisers: list[torch.optim.Optimizer]

    @abstractmethod
    def step(self, batch: Batch) -> dict[str, Tensor]:
        """Update the networks once, and return each loss, unweighted, in the order of computation."""


class Trained(Method):
    """A method that the loop trains. `average` is the decay of a running average of the weights; 0 keeps the last."""

    weights: ClassVar[Weights] = "trained"
    paired: ClassVar[bool]
    validate_every: ClassVar[int] = 1
    """Rows of the history between validation scores."""

    steps: int = Field(gt=0)
    batch: int = Field(gt=0)
    patch: int = Field(gt=0)
    flip: bool
    schedule: Schedule
    warmup: int = Field(default=0, ge=0)
    average: float = Field(default=0, ge=0, lt=1)
    precision: Precision = "auto"
    window: Window | None = None
    """The values that the network sees, stretched to [0, 1]. CT's contrast lies in a tenth of its range."""

    @property
    @abstractmethod
    def architecture(self) -> dict[str, Any]:
        """The arguments of `models.model.build` for the denoiser."""

    @property
    def inherited_seconds(self) -> float:
        """The training time of the weights that it starts from, which counts towards its own."""
        return 0

    @abstractmethod
    def trainer(self, device: torch.device) -> Trainer: ...

    def batches(self, task: Task, device: torch.device, train: Train) -> Batches:
        """What the method trains on. This is seeded and timed, and is done again when a run resumes.

        A method that needs a first denoiser to make its batches gets one from `train`.
        """
        return task.paired(device) if self.paired else task.unpaired(device)


def descend(loss: Tensor, *optimisers: torch.optim.Optimizer) -> None:
    for optimiser in optimisers:
        optimiser.zero_grad()
    loss.backward()
    for optimiser in optimisers:
        optimiser.step()
