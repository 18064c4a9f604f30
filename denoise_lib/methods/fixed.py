"""Methods that are scored without training: the input itself, fixed filters, and existing weights."""

import ast
import inspect
from abc import abstractmethod
from functools import partial
from pathlib import Path
from typing import Annotated, ClassVar, Self

import torch
from pydantic import PositiveFloat
from torch import nn

from denoise_lib.data.registry import File, registry
from denoise_lib.data.sources import Source
from denoise_lib.data.tasks import Task
from denoise_lib.errors import StudyError
from denoise_lib.filters import binomial_blur, low_pass
from denoise_lib.methods.base import Fixed, Weights
from denoise_lib.models import released
from denoise_lib.models.model import Denoiser, Model, build, channels_last, load, shipped_models, weights_checksum
from denoise_lib.settings import derive_seed, one_of


class Input(Fixed):
    name: ClassVar[str] = "input"
    weights: ClassVar[Weights] = "none"

    @property
    def family(self) -> str:
        return "Noisy input"

    def denoiser(self, task: Task, device: torch.device) -> Denoiser:
        return lambda images: images


class Blur(Fixed):
    """What FDGAN-small's generator computes before it is trained, and so the score that its training must beat."""

    name: ClassVar[str] = "blur"
    weights: ClassVar[Weights] = "none"

    @property
    def family(self) -> str:
        return "3x3 blur"

    def denoiser(self, task: Task, device: torch.device) -> Denoiser:
        return binomial_blur


class LowPass(Fixed):
    """The FDGAN paper gives no cut-off. A radius of 80 bins reproduces its low-pass column."""

    name: ClassVar[str] = "lowpass"
    weights: ClassVar[Weights] = "none"

    radius: PositiveFloat = 80

    @property
    def family(self) -> str:
        return "Low-pass"

    def miniature(self) -> Self:
        return self.model_copy(update={"radius": self.radius / 4})  # or it would pass all of so small an image

    def denoiser(self, task: Task, device: torch.device) -> Denoiser:
        return partial(low_pass, radius=self.radius)


def _loaders() -> list[str]:
    """The statements of the functions that read the released files, without comments or docstrings."""
    functions = [each for each in ast.parse(inspect.getsource(released)).body if isinstance(each, ast.FunctionDef)]
    return sorted(ast.unparse(line) for each in functions for line in each.body[bool(ast.get_docstring(each)) :])


class Released(Fixed):
    """Weights that a paper's authors released, in our copy of their network."""

    weights: ClassVar[Weights] = "released"
    network: ClassVar[str]

    @property
    @abstractmethod
    def file(self) -> File: ...

    def files(self) -> list[Source]:
        return [self.file]

    @abstractmethod
    def loaded(self, path: Path, task: Task) -> nn.Module: ...

    def denoiser(self, task: Task, device: torch.device) -> Denoiser:
        return Model(channels_last(self.loaded(self.file.verified(), task), device))

    def stand_in(self, task: Task, device: torch.device) -> Denoiser:
        """The loaders cannot run without their files, so their statements choose the random weights that stand in."""
        torch.manual_seed(derive_seed(_loaders()))
        network = build(self.network)
        for parameter in network.parameters():
            parameter.data *= 1.5  # at torch's default scale, a deep plain network's output hardly depends on its input
        return Model(channels_last(network, device))


class ReleasedFdgan(Released):
    name: ClassVar[str] = "released-fdgan"
    network: ClassVar[str] = "carn"

    trained_on: Annotated[str, one_of("noise", ("AWGN_sigma15", "AWGN_sigma25", "AWGN_sigma50", "SIDD"))]

    @property
    def family(self) -> str:
        return "FDGAN"

    @property
    def file(self) -> File:
        return registry()[f"released_weights/fdgan_{self.trained_on}.pth"]

    def loaded(self, path: Path, task: Task) -> nn.Module:
        return released.fdgan(path)


class ReleasedAutoencoder(Released):
    name: ClassVar[str] = "released-autoencoder"
    network: ClassVar[str] = "autoencoder"

    @property
    def family(self) -> str:
        return "Autoencoder"

    @property
    def file(self) -> File:
        return registry()["released_weights/autoencoder_SIDD.pth"]

    def loaded(self, path: Path, task: Task) -> nn.Module:
        return released.autoencoder(path)


class ReleasedFfdnet(Released):
    """The version trained on clipped noise, which is this study's protocol. It is told the task's noise level."""

    name: ClassVar[str] = "released-ffdnet"
    network: ClassVar[str] = "ffdnet"

    @property
    def family(self) -> str:
        return "FFDNet"

    @property
    def file(self) -> File:
        return registry()["released_weights/FFDNet_Clip_color.mat"]

    def loaded(self, path: Path, task: Task) -> nn.Module:
        if not task.noise:
            raise StudyError("FFDNet must be told the noise level, and real noise has none.")
        return released.ffdnet(path, task.noise.sigma)


class Shipped(Fixed):
    """One of the models inside this package."""

    name: ClassVar[str] = "shipped"
    weights: ClassVar[Weights] = "trained"

    model: Annotated[str, one_of("model", shipped_models())]

    @property
    def family(self) -> str:
        return f"Shipped {self.model}"

    def checksums(self) -> list[str]:
        return [weights_checksum(self.model)]

    def denoiser(self, task: Task, device: torch.device) -> Denoiser:
        return load(self.model).to(device)


def released_for(task: Task) -> list[Fixed]:
    """The released weights that were trained for a task's noise."""
    if not task.noise:
        return [ReleasedFdgan(trained_on="SIDD"), ReleasedAutoencoder()]
    if task.noise.kind != "gaussian":
        return []
    methods: list[Fixed] = [ReleasedFfdnet()] if task.noise.sigma <= 75 else []
    if task.noise.sigma in (15, 25, 50):
        methods.insert(0, ReleasedFdgan(trained_on=f"AWGN_sigma{task.noise.sigma:.0f}"))
    return methods


def shipped_for(task: Task) -> list[Fixed]:
    """The shipped model whose training noise is nearest in kind to a task's."""
    is_camera = not task.noise or task.noise.kind == "camera"
    return [Shipped(model="autoencoder-sidd" if is_camera else "fdgan-awgn25")]
