"""Muon (Jordan et al. 2024): momentum, orthogonalised, so that a layer learns in all its directions at one rate."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn


def orthogonalised(matrices: Tensor) -> Tensor:
    """Wide matrices with their singular values brought near 1, by five Newton-Schulz steps."""
    matrices = matrices / (torch.linalg.matrix_norm(matrices, keepdim=True) + 1e-12)
    for _ in range(5):
        gram = matrices @ matrices.mT
        matrices = 3.4445 * matrices + (2.0315 * gram @ gram - 4.775 * gram) @ matrices
    return matrices


class Muon(torch.optim.Optimizer):
    """For convolution kernels. Those of one shape are updated as one batch. torch's own Muon takes only 2-D weights."""

    def __init__(self, kernels: Sequence[Tensor], lr: float, momentum: float = 0.9, weight_decay: float = 0.01) -> None:
        shapes = dict.fromkeys(kernel.shape for kernel in kernels)
        groups = [{"params": [kernel for kernel in kernels if kernel.shape == shape]} for shape in shapes]
        super().__init__(groups, {"lr": lr, "momentum": momentum, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            directions, rate = [], group["lr"]
            for kernel in group["params"]:
                state = self.state[kernel]
                state["velocity"] = kernel.grad + group["momentum"] * state.get("velocity", 0)
                directions.append((kernel.grad + group["momentum"] * state["velocity"]).flatten(1))
            for kernel, update in zip(group["params"], orthogonalised(torch.stack(directions)), strict=True):
                kernel.mul_(1 - rate * group["weight_decay"]).sub_(update.view(kernel.shape), alpha=rate)


def split_for_muon(network: nn.Module, rate: float) -> tuple[list[Tensor], list[torch.optim.Optimizer]]:
    """The parameters left for another optimiser, and Muon on the hidden kernels. At a `rate` of 0 it takes none."""
    kernels = [each for each in network.parameters() if each.ndim == 4]
    hidden = kernels[1:-1] if rate else []
    rest: list[Tensor] = [each for each in network.parameters() if not any(each is kernel for kernel in hidden)]
    return rest, [Muon(hidden, rate)] if hidden else []
