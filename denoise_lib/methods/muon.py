"""Muon (Jordan et al. 2024): momentum, orthogonalised, so that a layer learns in all its directions at one rate."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)
"""Each step takes a singular value s to a s + b s^3 + c s^5. Jordan chose a, b and c for the steepest slope at zero
that still settles between about 0.7 and 1.2, which trains as well as exactly 1 and needs only five steps."""


def orthogonalised(matrices: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
    """Wide matrices with their singular values brought near 1, by five Newton-Schulz steps in `dtype`."""
    a, b, c = NEWTON_SCHULZ
    scaled = (matrices / (torch.linalg.matrix_norm(matrices, keepdim=True) + 1e-12)).to(dtype)
    for _ in range(5):
        gram = scaled @ scaled.mT
        scaled = a * scaled + (c * gram @ gram + b * gram) @ scaled
    return scaled.to(matrices.dtype)


class Muon(torch.optim.Optimizer):
    """For convolution kernels. Those of one shape are updated as one batch. torch's own Muon takes only 2-D weights."""

    def __init__(
        self,
        kernels: Sequence[Tensor],
        lr: float,
        momentum: float = 0.9,
        weight_decay: float = 0.01,
        bfloat16: bool = False,
    ) -> None:
        self.dtype = torch.bfloat16 if bfloat16 else torch.float32
        shapes = dict.fromkeys(kernel.shape for kernel in kernels)
        groups = [{"params": [kernel for kernel in kernels if kernel.shape == shape]} for shape in shapes]
        super().__init__(groups, {"lr": lr, "momentum": momentum, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            kernels = [kernel for kernel in group["params"] if kernel.grad is not None]
            if not kernels:
                continue
            directions, rate = [], group["lr"]
            for kernel in kernels:
                state = self.state[kernel]
                state["velocity"] = kernel.grad + group["momentum"] * state.get("velocity", 0)
                directions.append((kernel.grad + group["momentum"] * state["velocity"]).flatten(1))
            updates = orthogonalised(torch.stack(directions), self.dtype)
            for kernel, update in zip(kernels, updates, strict=True):
                kernel.mul_(1 - rate * group["weight_decay"]).sub_(update.view(kernel.shape), alpha=rate)


def hidden_kernels(network: nn.Module) -> list[Tensor]:
    """All convolution kernels but the first and the last."""
    kernels: list[Tensor] = [each for each in network.parameters() if each.ndim == 4]
    return kernels[1:-1]


def split_for_muon(
    network: nn.Module,
    rate: float,
    bfloat16: bool = False,
    choose: Callable[[nn.Module], list[Tensor]] = hidden_kernels,
) -> tuple[list[Tensor], list[torch.optim.Optimizer]]:
    """The parameters left for another optimiser, and Muon on the chosen ones. At a `rate` of 0 it takes none."""
    hidden = choose(network) if rate else []
    rest: list[Tensor] = [each for each in network.parameters() if not any(each is kernel for kernel in hidden)]
    return rest, [Muon(hidden, rate, bfloat16=bfloat16)] if hidden else []
