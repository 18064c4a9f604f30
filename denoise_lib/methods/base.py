"""What the training loop and the records ask of a method."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, Literal, Self

import torch
from pydantic import Field
from torch import Tensor, nn

from denoise_lib.data.pools import Batches, Window
from denoise_lib.data.sources import Source
from denoise_lib.data.tasks import Task
from denoise_lib.identity import is_users, named
from denoise_lib.methods.accelerate import Precision
from denoise_lib.models.model import Denoiser, Model, build
from denoise_lib.settings import Settings

Weights = Literal["trained", "released", "none"]
Schedule = Literal["late-linear", "two-drops", "linear", "halving", "constant"]
Findings = dict[str, list[float]]


class Method(Settings):
    """The settings of a way to denoise.

    A run's identity holds only the settings that differ from their defaults, so a new setting leaves old records
    valid.
    """

    name: ClassVar[str]
    version: ClassVar[int] = 1
    """Edits are noticed without this. Raising it discards the method's records even where nothing has changed."""
    weights: ClassVar[Weights]
    muon_follows_lr: ClassVar[bool] = False
    """Whether `muon_lr` is tuned as a multiple of `lr`. The multiple is then what a run's identity holds."""

    _class: str = ""

    def model_post_init(self, context: Any) -> None:
        """A user's subclass is named after its source, so that an edit to it makes a new run."""
        self._class = named(type(self)) if is_users(type(self)) else ""

    @property
    def family(self) -> str:
        """The method's name in the papers, whatever its size or weights here."""
        return self.name

    @property
    def scaled_down(self) -> bool:
        """Whether its network is smaller than the published one."""
        return False

    @property
    def beyond_paper(self) -> bool:
        """Whether it is told more about the noise than the form of it that the papers' tables list."""
        return False

    @property
    def title(self) -> str:
        """The method's name in tables."""
        return f"{self.family}-small" if self.scaled_down else self.family

    def identity(self) -> dict[str, Any]:
        """The settings that name a run: those that differ from their defaults.

        Where Muon's rate follows `lr`, it is named by the ratio of the two, under `muon`, as in the ids of stored runs.
        """
        settings = self.model_dump(exclude_defaults=True)
        if self.muon_follows_lr and "muon_lr" in settings:
            settings["muon"] = round(settings.pop("muon_lr") / dict(self)["lr"], 9)
        return settings | ({"class": self._class} if self._class else {})

    def files(self) -> Sequence[Source]:
        """The registered files that the method reads, besides the task's images."""
        return []

    def checksums(self) -> list[str]:
        return [file.checksum for file in self.files() if file.checksum]

    def findings(self, denoiser: Denoiser, task: Task) -> Findings:
        """What an experiment measures of its finished denoiser, besides the usual scores. Its record keeps this."""
        return {}

    def miniature(self) -> Self:
        """The method with its work cut to a fraction of a second, on `data.miniature`'s images and with no files.

        What it computes there shows whether the library's maths has changed since a record was made.
        """
        return self


class Fixed(Method):
    """A method that needs no training."""

    reads: ClassVar[tuple[str, ...]] = ()
    """The splits that it reads, besides the test images."""
    slow: ClassVar[bool] = False

    @abstractmethod
    def denoiser(self, task: Task, device: torch.device) -> Denoiser: ...

    def stand_in(self, task: Task, device: torch.device) -> Denoiser:
        """As much of `denoiser` as works with no download and no optional package, for a miniature task."""
        return self.denoiser(task, device)


class Trainer(ABC):
    """A method's networks and optimisers. `networks["denoiser"]` is the one that is kept."""

    networks: nn.ModuleDict
    optimisers: list[torch.optim.Optimizer]
    steps_done: int = 0
    """The loop sets this before each step."""

    @abstractmethod
    def step(self, batch: Any) -> dict[str, Tensor]:
        """Update the networks once, and return each loss, unweighted, in the order of computation."""

    def examine(self, denoised: Tensor, clean: Tensor) -> dict[str, float]:
        """Further figures for the history, from validation images. Nothing may be learnt from them."""
        return {}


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
    renew_every: int = Field(default=0, ge=0)
    """Above 0, `batches` is called afresh after every so many steps."""
    history_rows: int | None = Field(default=None, gt=0)
    """Fewer rows than the loop's usual 40 spare a brief run much validation, and keep its record small."""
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

    def miniature(self) -> Self:
        return self.model_copy(update={"steps": 2, "warmup": 0, "batch": 2, "patch": min(self.patch, 64)})

    def earlier(self) -> "Trained | None":
        """A training whose networks this one goes on from: its *trunk*. Runs with one trunk and one seed share it."""
        return None

    def patch_at(self, step: int) -> int:
        """The side of the crops at a step, counted from 0."""
        return self.patch

    def network(self) -> nn.Module:
        """The denoiser's network, with the weights that training starts from."""
        return build(**self.architecture)

    def model(self, network: nn.Module) -> Model:
        """A trained network as the denoiser that is validated, scored and saved."""
        return Model(network, {"architecture": self.architecture} | ({"window": self.window} if self.window else {}))

    @abstractmethod
    def trainer(self, device: torch.device) -> Trainer: ...

    def batches(self, task: Task, device: torch.device, seed: int) -> Batches:
        """What the method trains on. This is timed, and is done again when a run resumes.

        torch is already seeded. `seed` is the run's, for a method that derives further seeds from it.
        """
        return task.paired(device) if self.paired else task.unpaired(device)


def descend(loss: Tensor, *optimisers: torch.optim.Optimizer) -> None:
    for optimiser in optimisers:
        optimiser.zero_grad()
    loss.backward()
    for optimiser in optimisers:
        optimiser.step()
