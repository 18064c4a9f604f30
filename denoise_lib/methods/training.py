"""The maths of a training step that every method shares: the seed, the schedule, the batch and the running average."""

import copy
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager

import torch
from torch import Tensor

from denoise_lib.data.pools import Batches, in_window
from denoise_lib.errors import StudyError
from denoise_lib.machine import computing
from denoise_lib.methods.base import Trained
from denoise_lib.models.model import Model
from denoise_lib.settings import derive_seed

SCHEDULES: dict[str, Callable[[int, int], float]] = {
    # FDGAN: 100 epochs, falling linearly after the 70th, so that the last runs at 1/30.
    "late-linear": lambda step, steps: 1 - max(0, 100 * step // steps - 70) / 30,
    # The autoencoder: a tenth from 60% of training, a hundredth from 90%.
    "two-drops": lambda step, steps: 0.1 ** ((10 * step >= 6 * steps) + (10 * step >= 9 * steps)),
    "linear": lambda step, steps: 1 - step / steps,
    "halving": lambda step, steps: 0.5 ** (3 * step // steps),
    "constant": lambda step, steps: 1,
}


def rate_factor(method: Trained, step: int) -> float:
    """What the learning rates are multiplied by at a step, counted from 0."""
    return SCHEDULES[method.schedule](step, method.steps) * min(1, (step + 1) / (method.warmup + 1))


def average_share(method: Trained, step: int) -> float:
    """How far a step moves the running average to the weights. It is large at first, to forget the initial ones."""
    return 1 - min(method.average, (1 + step) / (10 + step))


def own_random_state(device: torch.device) -> AbstractContextManager[None]:
    """A block that may seed torch freely: the caller's random state is put back after it."""
    return torch.random.fork_rng([device] if device.type == "cuda" else [])


class Training:
    """A method's networks on their way. `model` holds the running average of the denoiser's weights.

    Each step is seeded from the run's seed and its own number, so training can stop and go on at any step.
    """

    def __init__(self, method: Trained, batches: Callable[[], Batches], device: torch.device, seed: int) -> None:
        torch.manual_seed(derive_seed(seed, "weights"))
        self.method, self.batches, self.seed = method, batches, seed
        self._data: dict[int, Batches] = {}
        self.trainer = method.trainer(device)
        self.averaged = copy.deepcopy(self.trainer.networks["denoiser"]).requires_grad_(False)
        self.model = method.model(self.averaged).eval()
        self.rates = [(group, group["lr"]) for each in self.trainer.optimisers for group in each.param_groups]

    def go_on_from(self, weights: Mapping[str, Tensor]) -> None:
        """Take a trunk's weights. A spectral discriminator starts afresh if the patch, and so its size, has changed."""
        own = self.trainer.networks.state_dict()
        fitting = {name: value for name, value in weights.items() if name in own and own[name].shape == value.shape}
        if any(not name.startswith("spectral.") for name in own.keys() - fitting.keys()):
            raise StudyError("A run's networks must have the same sizes as its trunk's.")
        self.trainer.networks.load_state_dict(own | fitting)
        self.averaged.load_state_dict(self.trainer.networks["denoiser"].state_dict())

    def data(self, step: int) -> Batches:
        """What a step draws its batch from. It is made when first needed, and again every `renew_every` steps."""
        every = self.method.renew_every
        turn = step // every if every else 0
        if turn not in self._data:
            self._data.clear()  # first, so that two are never held at once
            torch.manual_seed(derive_seed(self.seed, "data", turn) if every else derive_seed(self.seed, "data"))
            self._data[turn] = self.batches()
        return self._data[turn]

    def step(self, step: int) -> dict[str, Tensor]:
        """Train on one batch, and return its losses."""
        method, data = self.method, self.data(step)
        trunk = method.earlier()
        torch.manual_seed(derive_seed(self.seed, step + (trunk.steps if trunk else 0)))
        for group, rate in self.rates:
            group["lr"] = rate * rate_factor(method, step)
        batch = data.batch(method.batch, method.patch_at(step), method.flip)
        if method.window:
            noisy, clean = batch
            batch = in_window(noisy, method.window), in_window(clean, method.window)
        self.trainer.steps_done = step
        losses = self.trainer.step(batch)
        self._update_average(average_share(method, step))
        return {name: loss.detach().float() for name, loss in losses.items()}

    @torch.no_grad()
    def _update_average(self, share: float) -> None:
        network = self.trainer.networks["denoiser"]
        torch._foreach_lerp_(list(self.averaged.parameters()), list(network.parameters()), share)
        for mean, value in zip(self.averaged.buffers(), network.buffers(), strict=True):
            mean.copy_(value)


@computing()
def trained_briefly(method: Trained, data: Batches, device: torch.device, seed: int) -> Model:
    """All of a method's steps, with no history and no checkpoint."""
    with own_random_state(device):
        training = Training(method, lambda: data, device, seed)
        for step in range(method.steps):
            training.step(step)
    return training.model
