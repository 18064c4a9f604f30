"""A user's own methods: a function, a model file, another tool's outputs, and a network to train."""

import copy
import hashlib
from collections.abc import Callable
from pathlib import Path
from statistics import fmean
from typing import Any, ClassVar

import numpy as np
import torch
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, PrivateAttr
from torch import Tensor, nn

from denoise_lib.data import folder
from denoise_lib.data.planes import OwnImage
from denoise_lib.data.pools import Batch
from denoise_lib.data.tasks import Task
from denoise_lib.errors import StudyError
from denoise_lib.identity import recall
from denoise_lib.losses.custom import LossName, loss_named
from denoise_lib.methods.base import Fixed, Method, Schedule, Weights
from denoise_lib.methods.pairs import Forward, OnPairs, PairTrainer
from denoise_lib.models.layers import pad_to_multiple
from denoise_lib.models.model import Denoiser, Model, load, through_window
from denoise_lib.noise import seeded
from denoise_lib.settings import digest

CONTRACT = "A denoiser takes a (B, C, H, W) float tensor in [0, 1], and returns the same."
MULTIPLE = 32
"""A network that cannot take every size gets images padded to a multiple of this: enough for five halvings."""


class Labelled(Method):
    """`label` is the user's name for it. It is no part of the run's identity, so a new name costs no new run."""

    label: str = Field(exclude=True)

    @property
    def family(self) -> str:
        return self.label


def _checked(output: Any, images: Tensor, label: str) -> Tensor:
    """What a user's function returned, as a tensor like `images`, unless it breaks the contract."""
    if isinstance(output, np.ndarray):
        output = torch.from_numpy(output.copy())
    if not isinstance(output, Tensor) or output.shape != images.shape:
        got = tuple(output.shape) if isinstance(output, Tensor) else type(output).__name__
        raise StudyError(f"{label} returned {got} for images of shape {tuple(images.shape)}. {CONTRACT}")
    if not output.isfinite().all():
        raise StudyError(f"{label} returned NaN or infinite values.")
    if not output.is_floating_point() or output.mean() > 2:
        raise StudyError(f"{label} returned {output.dtype} up to {output.max():g}. {CONTRACT}")
    return output.to(images)


def _through(network: Forward, images: Tensor, channels: int, multiple: int) -> Tensor:
    """Give a network the `channels` and sides that it needs, and return images like those that came in."""
    height, width = images.shape[-2:]
    given = images[:, :1] if channels == 1 else images.expand(-1, 3, -1, -1)
    output = network(pad_to_multiple(given, multiple).contiguous())[..., :height, :width]
    return output.mean(1, keepdim=True) if images.shape[1] == 1 else output.expand_as(images)


@torch.no_grad()
def needs_of(network: nn.Module, channels: int, label: str) -> dict[str, int]:
    """Try a network on a small image: does it take grey as one channel or as three, and does it take odd sides?"""
    network, failure = copy.deepcopy(network).cpu().eval(), ""
    for tried in dict.fromkeys((channels, 3)):
        for multiple, height, width in ((1, 67, 77), (MULTIPLE, 64, 96)):
            images = torch.zeros(2, tried, height, width)
            try:
                output = network(images)
            except RuntimeError as error:
                failure = f"fails on images of shape {tuple(images.shape)}: {' '.join(str(error).split())}"
                continue
            if isinstance(output, Tensor) and output.shape == images.shape:
                return {"channels": tried, "multiple": multiple}
            got = tuple(output.shape) if isinstance(output, Tensor) else type(output).__name__
            failure = f"returned {got} for images of shape {tuple(images.shape)}"
    raise StudyError(f"{label} {failure}. {CONTRACT}")


class Function(Labelled, Fixed):
    """`function` is what `identity.named` gave for a function, or for an `nn.Module` with its weights."""

    name: ClassVar[str] = "function"
    weights: ClassVar[Weights] = "none"

    function: str

    def denoiser(self, task: Task, device: torch.device) -> Denoiser:
        function: Callable[[Tensor], Any] = recall(self.function)
        if isinstance(function, nn.Module):
            needs = needs_of(function, task.splits.channels, self.label)
            network = copy.deepcopy(function).to(device).eval()

            def function(images: Tensor) -> Tensor:
                return _through(network, images.to(device), **needs)

        @torch.no_grad()
        def denoise(images: Tensor) -> Tensor:
            with seeded(0):  # so that a function that draws random numbers has one score
                return _checked(function(images.contiguous().clone()), images, self.label)

        return denoise


class ModelFile(Labelled, Fixed):
    """`file` is what `identity.named` gave for the path of a model that this library wrote."""

    name: ClassVar[str] = "model-file"
    weights: ClassVar[Weights] = "trained"

    file: str

    def denoiser(self, task: Task, device: torch.device) -> Denoiser:
        return load(recall(self.file)).to(device)


def _fingerprint(image: Tensor) -> bytes:
    return hashlib.sha256(image.numpy().tobytes()).digest()


class Outputs(Labelled, Fixed):
    """Files that another tool made of the noisy test images. `content` is a hash of their pixels."""

    name: ClassVar[str] = "outputs"
    weights: ClassVar[Weights] = "none"

    content: str
    _images: dict[bytes, OwnImage] = PrivateAttr(default_factory=dict)

    @classmethod
    def read(cls, path: Path, task: Task, label: str) -> "Outputs":
        """Match the files in the folder `path` with the task's test images, or name those that do not match."""
        sizes, means, fingerprints = {}, [], {}
        for name, noisy, _ in task.pairs():
            sizes[name], fingerprints[name] = tuple(noisy.shape[1:]), _fingerprint(noisy)
            means.append(float(noisy.mean()))
        images = folder.outputs(path, task.splits, sizes, fmean(means))
        method = cls(label=label, content=digest([images[name].checksum for name in sizes]))
        method._images = {fingerprints[name]: image for name, image in images.items()}
        return method

    def files(self) -> list[OwnImage]:
        return list(self._images.values())

    def denoiser(self, task: Task, device: torch.device) -> Denoiser:
        """It knows each noisy image by its pixels, and answers with that image's file."""
        return lambda images: torch.stack([self._images[_fingerprint(image)].load() for image in images])

    def stand_in(self, task: Task, device: torch.device) -> Denoiser:
        return lambda images: images


class _OwnModel(Model):
    """A user's network as a denoiser.

    Images are padded and given its number of channels here, and not by a layer around it. So the saved weights have
    the user's own names, and load into a network made by the same function.
    """

    @torch.no_grad()
    def forward(self, images: Tensor) -> Tensor:
        def denoise(seen: Tensor) -> Tensor:
            output = _through(self.network, seen.to(next(self.parameters())), **self.config["needs"])
            return output.clamp(0, 1).to(images)

        return through_window(denoise, images, self.config.get("window"))


class Network(Labelled, OnPairs):
    """Any network, trained on pairs with Adam. `make` names a function that builds it, or a network to start from."""

    name: ClassVar[str] = "network"
    validate_every: ClassVar[int] = 10

    make: str
    channels: PositiveInt = 3
    multiple: PositiveInt = 1
    """What `needs_of` found."""

    steps: PositiveInt = 100_000
    batch: PositiveInt = 16
    patch: PositiveInt = 64
    flip: bool = True
    schedule: Schedule = "linear"
    warmup: NonNegativeInt = 0
    lr: PositiveFloat = 1e-3
    loss: LossName = "l2"

    @property
    def architecture(self) -> dict[str, Any]:
        return {"network": self.make}

    def network(self) -> nn.Module:
        return made_by(recall(self.make), self.label)

    def model(self, network: nn.Module) -> Model:
        needs = {"channels": self.channels, "multiple": self.multiple}
        return _OwnModel(network, super().model(network).config | {"needs": needs})

    def losses(self, network: Forward, batch: Batch) -> dict[str, Tensor]:
        noisy, clean = batch
        return {"loss": loss_named(self.loss)(_through(network, noisy, self.channels, self.multiple), clean)}

    def trainer(self, device: torch.device) -> PairTrainer:
        trainer = super().trainer(device)
        # The library's own layout, channels last, breaks networks that call `view`.
        trainer.networks.to(memory_format=torch.contiguous_format)
        return trainer


def made_by(make: Callable[[], nn.Module] | nn.Module, label: str) -> nn.Module:
    """A new network from a function or a class, or a copy of a network."""
    network = copy.deepcopy(make) if isinstance(make, nn.Module) else make()
    if not isinstance(network, nn.Module) or not any(each.requires_grad for each in network.parameters()):
        raise StudyError(f"{label} must be an nn.Module with weights to train, or a function that returns one.")
    return network.train()
