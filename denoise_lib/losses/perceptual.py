"""The perceptual loss: a distance between VGG features (Johnson et al. 2016)."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import torch
from safetensors import safe_open
from torch import Tensor, nn
from torch.nn import functional as F

from denoise_lib.data.sources import Source
from denoise_lib.errors import StudyError

VggName = Literal["timm/vgg19.tv_in1k", "timm/vgg16.tv_in1k"]
Form = Literal["published", "released", "study"]

CONVOLUTIONS_PER_BLOCK = {"timm/vgg19.tv_in1k": (2, 2, 4, 4, 4), "timm/vgg16.tv_in1k": (2, 2, 3, 3, 3)}
MEGABYTES = {"timm/vgg19.tv_in1k": 575, "timm/vgg16.tv_in1k": 553}
"""Of the whole network in float32: 143.7 and 138.4 million weights, most of them in layers that go unused here."""


@dataclass(frozen=True)
class VggWeights(Source):
    """ImageNet weights on the Hugging Face hub. The first run that needs them downloads them."""

    name: VggName

    @property
    def checksum(self) -> str:
        """Nothing, since the name is among the method's settings."""
        return ""

    def load(self) -> Tensor:
        raise TypeError("Weights are not an image.")


def _cached(name: VggName) -> str | None:
    """The path of a network's weights, if they have been downloaded."""
    from huggingface_hub import try_to_load_from_cache

    path = try_to_load_from_cache(name, "model.safetensors")
    return path if isinstance(path, str) else None


def downloads(sources: Iterable[Source]) -> list[str]:
    """What will be downloaded when the runs that read these `sources` start, each with its size."""
    names = sorted({source.name for source in sources if isinstance(source, VggWeights)})
    absent = [name for name in names if not _cached(name)]
    return [f"the VGG weights {name} from the Hugging Face hub, {MEGABYTES[name]} MB" for name in absent]


def vgg_layers(name: VggName, deepest: bool) -> nn.Sequential:
    """Untrained VGG up to conv4_1, or up to its last convolution, before the ReLU. Layers are numbered as in timm."""
    counts = CONVOLUTIONS_PER_BLOCK[name] if deepest else (*CONVOLUTIONS_PER_BLOCK[name][:3], 1)
    layers: list[nn.Module] = []
    channels = 3
    for count, width in zip(counts, (64, 128, 256, 512, 512), strict=False):
        for _ in range(count):
            layers += [nn.Conv2d(channels, width, 3, padding=1), nn.ReLU(inplace=True)]
            channels = width
        layers.append(nn.MaxPool2d(2))
    return nn.Sequential(*layers[:-2])


def seeded_vgg(name: VggName, deepest: bool) -> nn.Sequential:
    """`vgg_layers` with fixed random weights, which do the same arithmetic as ImageNet's and need no download."""
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(0)
        layers = vgg_layers(name, deepest)
    for parameter in layers.parameters():
        parameter.data *= 6**0.5  # from torch's default to He's scale, at which features keep their size with depth
    return layers


def pretrained_vgg(name: VggName, deepest: bool) -> nn.Sequential:
    """`vgg_layers` with its ImageNet weights, which the Hugging Face hub downloads once and caches."""
    from huggingface_hub import hf_hub_download

    try:
        path = _cached(name) or hf_hub_download(name, "model.safetensors")
    except OSError as error:
        raise StudyError(
            f"Missing VGG weights: run `hf download {name} model.safetensors` while online, or set w_vgg to 0."
        ) from error
    layers = vgg_layers(name, deepest)
    with safe_open(path, "pt") as file:
        layers.load_state_dict({key: file.get_tensor(f"features.{key}") for key in layers.state_dict()})
    return layers


class VggFeatures(nn.Module):
    """The features whose mean squared difference is the loss, in one of three forms.

    - `published`: the last convolution (conv5_4 of VGG-19, conv5_3 of VGG-16), raw features.
    - `released`: conv4_1, instance-normalised, from BGR input in 0-255, which these weights were not trained on.
    - `study`: conv4_1, instance-normalised, from the input scaling that the weights expect.
    """

    mean: Tensor
    std: Tensor

    def __init__(self, name: VggName, form: Form, pretrained: bool = True) -> None:
        super().__init__()
        self.form = form
        make = pretrained_vgg if pretrained else seeded_vgg
        self.layers = make(name, deepest=form == "published").requires_grad_(False)
        # ImageNet's mean and spread in RGB, and Caffe's mean in BGR.
        mean, std = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
        if form == "released":
            mean, std = [103.939 / 255, 116.779 / 255, 123.680 / 255], [1 / 255] * 3
        self.register_buffer("mean", torch.tensor(mean).view(3, 1, 1))
        self.register_buffer("std", torch.tensor(std).view(3, 1, 1))

    def forward(self, images: Tensor) -> Tensor:
        ordered = images.flip(1) if self.form == "released" else images
        features = self.layers((ordered - self.mean) / self.std)
        return features if self.form == "published" else F.instance_norm(features.float())
