"""How a network runs during training: plainly on a CPU, and compiled in bfloat16 on CUDA."""

from collections.abc import Callable
from typing import Literal

import torch
from torch import Tensor, nn
from torch.utils._triton import has_triton

Precision = Literal["auto", "float32", "bfloat16"]
"""`auto` is bfloat16 on a GPU that has it, and float32 elsewhere."""


def compiled(network: nn.Module, device: torch.device) -> Callable[..., Tensor]:
    """Compiling for CUDA needs Triton, which torch lacks on Windows and for old GPUs."""
    return torch.compile(network, dynamic=False) if device.type == "cuda" and has_triton() else network


def accelerated(network: nn.Module, precision: Precision, device: torch.device) -> Callable[..., Tensor]:
    """The network as a function that returns float32, so that losses, FFTs and metrics never run in bfloat16."""
    forward, on_cuda = compiled(network, device), device.type == "cuda"
    automatic = precision == "auto" and on_cuda and torch.cuda.is_bf16_supported(including_emulation=False)
    if not (automatic or precision == "bfloat16"):
        return forward

    def in_bfloat16(*inputs: Tensor) -> Tensor:
        with torch.autocast(device.type, torch.bfloat16):
            return forward(*inputs).float()

    return in_bfloat16
