"""A task is a data set and its noise. It loads the images of each split."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Annotated, NamedTuple, Self

import torch
from pydantic import BeforeValidator, model_validator
from torch import Tensor

from denoise_lib.data import folder as own
from denoise_lib.data.pools import Paired, Pool, Unpaired, spread_tiles
from denoise_lib.data.sources import Item, Source, Splits
from denoise_lib.data.splits import DATASETS
from denoise_lib.errors import StudyError, unknown
from denoise_lib.noise import Noise
from denoise_lib.settings import Settings, digest

OWN = "own"
"""The data set of every task that reads a user's folder."""


class Pair(NamedTuple):
    name: str
    noisy: Tensor
    clean: Tensor


def _known(dataset: object) -> object:
    if dataset != OWN and dataset not in list(DATASETS):
        raise unknown("data set", dataset, DATASETS)
    return dataset


class Task(Settings):
    """`noise` is None where the data set brings real noise. Every run of a task is tested on the same noisy images.

    With a `noise`, a set of real pairs gives only its clean images. `Task(folder=...)` reads a user's folder.
    """

    dataset: Annotated[str, BeforeValidator(_known)] = OWN
    noise: Noise | None = None
    folder: Path | None = None

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if (self.dataset == OWN) != (self.folder is not None):
            raise StudyError("A task needs either a `dataset` or a `folder`.")
        return self

    @cached_property
    def splits(self) -> Splits:
        if self.folder:
            return own.splits(self.folder, paired=self.noise is None)
        splits = DATASETS[self.dataset]()
        is_real = splits.test[0].noisy is not None
        if not is_real and not self.noise:
            raise StudyError(f"{self.dataset} needs a noise.")
        return splits.clean_alone() if is_real and self.noise else splits

    @property
    def noise_label(self) -> str:
        return self.noise.label if self.noise else "real"

    @property
    def title(self) -> str:
        noise = self.noise.title if self.noise else "real"
        return f"{self.splits.title}, {'no' if noise == 'none' else noise} noise"

    @property
    def scenes(self) -> dict[str, str]:
        """The scene of each test image, by the image's name."""
        return {item.name: item.scene for item in self.splits.test}

    def sources(self, *splits: str) -> list[Source]:
        items = (item for split in splits for item in getattr(self.splits, split))
        return [source for item in items for source in (item.clean, item.noisy) if source]

    def checksum(self, split: str) -> str:
        return digest([source.checksum for source in self.sources(split)])

    def _noisy(self, item: Item, seed: int = 0) -> Tensor:
        if item.noisy:
            return item.noisy.load()
        assert self.noise
        return self.noise.frozen(item.clean.load(), item.name, seed, self.splits.levels)

    def pair(self, item: Item, seed: int = 0) -> Pair:
        return Pair(item.name, self._noisy(item, seed), item.clean.load())

    def pairs(self, split: str = "test", seed: int = 0) -> Iterator[Pair]:
        """A split's images, one at a time. Runs always use seed 0; another seed redraws synthetic noise."""
        for item in getattr(self.splits, split):
            yield self.pair(item, seed)

    def _entries(self, images: Iterable[Tensor]) -> Iterator[Tensor]:
        """What a pool keeps of images: each whole or, where they are large, some tiles of each."""
        for image in images:
            yield from spread_tiles(image, self.splits.tiles) if self.splits.tiles else [image]

    def _pool(self, images: Iterable[Tensor], device: torch.device) -> Pool:
        return Pool(self._entries(images), device, self.splits.levels)

    def require_training(self, paired: bool) -> None:
        if not self.splits.can_train(paired):
            needed = "one scene" if paired else "two scenes"
            raise StudyError(f"{self.splits.title} is too small to train on: that needs {needed} besides the test's.")

    def paired(self, device: torch.device, noisy_half: bool = False) -> Paired:
        """All training pairs or, with `noisy_half`, those of the images in the unpaired methods' noisy pool."""
        self.require_training(paired=not noisy_half)
        items = self.splits.noisy if noisy_half else self.splits.paired
        if self.noise:
            return Paired(self._pool((item.clean.load() for item in items), device), self.noise)
        pairs = map(self.pair, items)
        return Paired(self._pool((torch.cat([pair.noisy, pair.clean]) for pair in pairs), device), None)

    def unpaired(self, device: torch.device) -> Unpaired:
        self.require_training(paired=False)
        return Unpaired(
            noisy=self._pool(map(self._noisy, self.splits.noisy), device),
            clean=self._pool((item.clean.load() for item in self.splits.clean), device),
        )


def task_on(data: str, noise: Noise, prefer_pairs: bool) -> Task:
    """A task on a folder or, if there is no such folder, on the data set of that name."""
    folder = Path(data).expanduser().resolve()
    if data in DATASETS and not folder.exists():
        is_paired = prefer_pairs and DATASETS[data]().test[0].noisy is not None
        return Task(dataset=data, noise=None if is_paired else noise)
    task = Task(folder=folder, noise=None if prefer_pairs and own.has_pairs(folder) else noise)
    _ = task.splits  # so that a fault in the folder is named now
    return task
