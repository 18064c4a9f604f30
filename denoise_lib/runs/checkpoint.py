"""Resume checkpoints: all that training needs to go on, in one safetensors file."""

import time
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import safetensors.torch
import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn

from denoise_lib.errors import StudyError
from denoise_lib.files import write_atomically
from denoise_lib.methods.training import Training
from denoise_lib.settings import Settings

FORMAT_VERSION = 2


class Progress(Settings):
    """How far training has got. It holds no random state: each step's seed comes from the run's seed and the step."""

    step: int = 0
    seconds: float = 0
    history: list[dict[str, float]] = []
    unlogged: list[dict[str, float]] = []
    """The losses of each step since the last row of `history`."""

    def followed_by(self, later: "Progress") -> "Progress":
        """A trunk's and its branch's, as one."""
        history = self.history + [row | {"step": self.step + row["step"]} for row in later.history]
        return Progress(step=self.step + later.step, seconds=self.seconds + later.seconds, history=history)


@dataclass
class State:
    """A training in progress: its networks and optimisers, and how far it has got."""

    training: Training
    progress: Progress
    origin: str = ""
    """What the caller keeps with the checkpoint, to tell later which code and settings it came from."""

    def _modules(self) -> nn.Module:
        return nn.ModuleDict({"networks": self.training.trainer.networks, "averaged": self.training.averaged})

    def save(self, path: Path) -> None:
        tensors: dict[str, Tensor] = dict(self._modules().state_dict())
        for index, optimiser in enumerate(self.training.trainer.optimisers):
            for slot, values in optimiser.state_dict()["state"].items():
                tensors |= {f"optimiser.{index}.{slot}.{name}": value for name, value in values.items()}
        metadata = {
            "format_version": str(FORMAT_VERSION),
            "saved": repr(time.time()),
            "origin": self.origin,
            "progress": self.progress.model_dump_json(),
        }
        packed = {name: value.cpu().contiguous() for name, value in tensors.items()}
        write_atomically(path, safetensors.torch.save(packed, metadata))

    def restore(self, path: Path) -> None:
        with safe_open(path, "pt") as file:
            self.progress = Progress.model_validate_json(file.metadata()["progress"])
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        modules = self._modules()
        modules.load_state_dict({name: tensors.pop(name) for name in modules.state_dict()})
        for key, value in tensors.items():
            _, index, slot, name = key.split(".")
            optimiser = self.training.trainer.optimisers[int(index)]
            parameter = [each for group in optimiser.param_groups for each in group["params"]][int(slot)]
            # A fused optimiser needs its moments in the parameter's own memory layout, which the file does not keep.
            blank = torch.empty_like(parameter) if value.ndim else torch.empty((), device=parameter.device)
            optimiser.state[parameter][name] = blank.copy_(value)


def networks_in(path: Path) -> dict[str, Tensor]:
    """The weights of all the networks in a checkpoint."""
    tensors = safetensors.torch.load_file(path)
    return {name.removeprefix("networks."): value for name, value in tensors.items() if name.startswith("networks.")}


class Saved(NamedTuple):
    progress: Progress
    origin: str


def read_saved(path: Path, not_before: float = 0) -> Saved | None:
    """What a checkpoint says of itself, or None where it is absent, cut short, or older than the time `not_before`."""
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata()
    except (FileNotFoundError, SafetensorError):
        return None
    if int(metadata["format_version"]) > FORMAT_VERSION:
        raise StudyError(f"{path} has checkpoint format {metadata['format_version']}: upgrade denoise_lib to read it.")
    if float(metadata["saved"]) < not_before:
        return None
    return Saved(Progress.model_validate_json(metadata["progress"]), metadata.get("origin", ""))  # format 1 had none
