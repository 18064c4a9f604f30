"""The config of one run, and its identity."""

from typing import Any

from pydantic import Field, NonNegativeInt, SerializeAsAny

from denoise_lib.data.sources import Source
from denoise_lib.data.tasks import Task
from denoise_lib.identity import is_named
from denoise_lib.methods.base import Fixed, Method, Trained
from denoise_lib.settings import Settings, digest


class Run(Settings):
    """A method on a task. The seed sets the initial weights and the batches."""

    task: Task
    method: SerializeAsAny[Method]
    seed: NonNegativeInt = 0
    subset: int = Field(default=0, ge=0, multiple_of=2)
    """How many of the test images to score. 0 is all."""
    further: bool = False
    """Whether to score FSIM and the other definitions of SSIM too."""
    realism: bool = False
    """Whether to score what a GAN aims at: `scoring.REALISM`."""

    @property
    def trunk(self) -> "Run | None":
        """The training that this run goes on from, if any. It is never scored, and has no record."""
        earlier = self.method.earlier() if isinstance(self.method, Trained) else None
        return Run(task=self.task, method=earlier, seed=self.seed) if earlier else None

    @property
    def _splits(self) -> tuple[str, ...]:
        if isinstance(self.method, Fixed):
            return (*self.method.reads, "test")
        assert isinstance(self.method, Trained)
        return ("paired", "validation", "test") if self.method.paired else ("noisy", "clean", "validation", "test")

    @property
    def id(self) -> str:
        """A hash of all that decides the result. It takes checksums from the registry, so it needs no data."""
        identity: dict[str, Any] = {
            "settings": self.method.identity(),
            "version": self.method.version,
            "seed": self.seed if isinstance(self.method, Trained) else None,
            "noise": self.task.noise_label,
            "images": {split: self.task.checksum(split) for split in self._splits},
            "weights": self.method.checksums(),
        } | self.model_dump(include={"subset", "further", "realism"}, exclude_defaults=True)
        return f"{self.method.name}-{self.task.dataset}-{self.task.noise_label}-{digest(identity)[:12]}"

    @property
    def users_code(self) -> list[str]:
        """The names of the user's own functions, classes and files among its settings."""
        noise = self.task.noise.model_dump() if self.task.noise else {}
        own = [each for each in (*self.method.identity().values(), *noise.values()) if is_named(each)]
        return own + (self.trunk.users_code if self.trunk else [])

    def sources(self) -> list[Source]:
        """What doing this run reads."""
        return [*self.task.sources(*self._splits), *self.method.files()]
