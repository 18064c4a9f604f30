"""A trained denoiser, and the safetensors file that holds it."""

import hashlib
import json
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn

from denoise_lib.data.pools import Window, in_window
from denoise_lib.errors import StudyError, unknown
from denoise_lib.files import PACKAGE, write_atomically
from denoise_lib.models import baselines, blind, ladder
from denoise_lib.models.autoencoder import ResidualAutoencoder
from denoise_lib.models.baselines import FfdNet
from denoise_lib.models.fdgan import Carn
from denoise_lib.models.lir import LirNet
from denoise_lib.models.unet import UNet

FORMAT_VERSION = 1
SHIPPED = PACKAGE / "shipped"
NETWORKS: dict[str, Callable[..., nn.Module]] = {
    "carn": Carn,
    "unet": UNet,
    "autoencoder": ResidualAutoencoder,
    "dncnn": baselines.DnCnn,
    "ffdnet": FfdNet,
    "rednet": baselines.RedNet,
    "redcnn": baselines.RedCnn,
    "noise2noise": baselines.Noise2NoiseNet,
    "noise2void": baselines.Noise2VoidNet,
    "lir": LirNet,
    "blind": blind.blind,
    "wiener": blind.wiener,
    "rung": ladder.rung,
}

Denoiser = Callable[[Tensor], Tensor]
"""The contract of every method, classical or learned: (B, C, H, W) floats in [0, 1] in, the same out."""


def through_window(denoiser: Denoiser, images: Tensor, window: Window | None) -> Tensor:
    """Denoise the values within `window`, stretched to [0, 1]. The others stay as they are."""
    if not window:
        return denoiser(images)
    seen = in_window(images, window)
    return torch.where(
        (images > window[0]) & (images < window[1]), window[0] + denoiser(seen) * (window[1] - window[0]), images
    )


def build(network: str, **options: Any) -> nn.Module:
    return NETWORKS[network](**options)


def channels_last(network: nn.Module, device: torch.device) -> nn.Module:
    return network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]


class Model(nn.Module):
    """A network as a `Denoiser`. `config["architecture"]` rebuilds it, and the other keys say how it was trained."""

    def __init__(self, network: nn.Module, config: dict[str, Any] | None = None) -> None:
        super().__init__()
        self.network, self.config = network, config or {}

    @property
    def modality(self) -> str:
        """What the model was trained on: `photograph` or `ct`."""
        return str(self.config.get("modality", "photograph"))

    @torch.no_grad()
    def forward(self, images: Tensor) -> Tensor:
        if isinstance(self.network, blind.Blind):
            return self.network(images.to(next(self.parameters())).contiguous()).to(images)
        return through_window(self._denoised, images, self.config.get("window"))

    def _denoised(self, images: Tensor) -> Tensor:
        """A grey image goes through as three equal channels, and comes out as their mean."""
        colour = images.to(next(self.parameters())).expand(-1, 3, -1, -1)
        lowest, highest = images.aminmax()
        output = self.network(colour.contiguous(memory_format=torch.channels_last)).to(images)
        output = output.clamp(min(0, lowest.item()), max(1, highest.item()))
        return output.mean(1, keepdim=True) if images.shape[1] == 1 else output

    def save(self, path: str | Path, dtype: torch.dtype = torch.float32) -> None:
        weights = {name: value.to("cpu", dtype).contiguous() for name, value in self.network.state_dict().items()}
        metadata = {"format_version": str(FORMAT_VERSION), "config": json.dumps(self.config)}
        write_atomically(Path(path), safetensors.torch.save(weights, metadata))


def shipped_models() -> dict[str, Path]:
    return {path.stem: path for path in sorted(SHIPPED.glob("*.safetensors"))}


def load(name_or_path: str | Path) -> Model:
    """A shipped model by name, or a model file that a run wrote. It is on the CPU until moved with `.to`."""
    path = shipped_models().get(str(name_or_path), Path(name_or_path))
    if not path.is_file():
        raise StudyError(f"No model file {path}.") if path.suffix else unknown("model", str(path), shipped_models())
    try:
        with safe_open(path, "pt") as file:
            metadata, weights = file.metadata(), {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if int(metadata["format_version"]) > FORMAT_VERSION:
            raise StudyError(f"{path} has model format {metadata['format_version']}: upgrade denoise_lib to read it.")
        config = json.loads(metadata["config"])
        if "@" in config["architecture"]["network"]:  # as `identity.named` names a user's code
            raise StudyError(
                f"{path} holds the weights of your own network. "
                "Build that network and load them into it, as docs/extending.md shows."
            )
        with torch.device("meta"):  # so that a config which declares a huge network costs nothing
            network = build(**config["architecture"])
        if {name: value.shape for name, value in network.state_dict().items()} != {
            n: v.shape for n, v in weights.items()
        }:
            raise ValueError("the weights do not fit the network")
        if not all(value.isfinite().all() for value in weights.values()):
            raise ValueError("the weights are not finite")
        with torch.random.fork_rng([]):
            network = build(**config["architecture"])
        network.load_state_dict(weights)
    except (SafetensorError, KeyError, TypeError, ValueError, RuntimeError) as error:
        raise StudyError(f"{path} is damaged, or is not a denoise_lib model file.") from error
    return Model(channels_last(network, torch.device("cpu")), config).eval()


def load_blind(name: str) -> blind.Blind:
    """The networks of a shipped model that measures the noise."""
    network = load(name).network
    assert isinstance(network, blind.Blind)
    return network


@cache
def weights_checksum(name: str) -> str:
    """Of a shipped model's weights alone. The file's own bytes change each time that it is saved."""
    values = torch.cat([each.detach().flatten() for each in load(name).parameters()])
    return hashlib.sha256(values.numpy().tobytes()).hexdigest()
