"""What a run's code computes on a tiny fixed input, as a few numbers. They tell new maths from code that only moved.

Records keep these numbers, so what a part measures must never change: add a part under a new name.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields, is_dataclass, replace
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves

from denoise_lib.data.miniature import miniature
from denoise_lib.data.registry import File
from denoise_lib.data.sources import Source
from denoise_lib.estimation.likelihood import Fit, prior
from denoise_lib.estimation.matching import match_noise
from denoise_lib.estimation.noise_model import NoiseModel
from denoise_lib.estimation.patches import content_ladder, flattest
from denoise_lib.filters import binomial_blur
from denoise_lib.machine import computing
from denoise_lib.methods.base import Fixed, Trained
from denoise_lib.methods.spectral import Spectral
from denoise_lib.methods.training import Training, average_share, rate_factor
from denoise_lib.models.model import Denoiser
from denoise_lib.runs.code import library_key
from denoise_lib.runs.run import Run
from denoise_lib.runs.scoring import score, scored_items

Parts = dict[str, list[list[float]]]
"""By name, a list of short vectors. Each vector is compared as a whole, relative to its length."""


CPU = torch.device("cpu")
TOLERANCES = {
    "schedule": 1e-6,
    "optimisers": 1e-6,
    "data": 3e-3,
    "batches": 5e-3,
    "noise fit": 5e-3,
    "noise prior": 5e-2,
    "matched noise": 5e-3,
    "losses": 1e-3,
    "gradients": 1e-2,
    "updates": 1e-1,
    "noise": 1e-4,
    "output": 1e-3,
    "scores": 2e-4,
    "findings": 2e-3,
}
"""How far each part may move. Rounding differs between processors, and an optimiser magnifies it: Adam takes a full
step on a gradient of any size, even one that is only a rounding error."""
CROPS = 64
"""Enough for a batch to hold the rarer kinds of crop, such as the one in twenty that is recoloured."""
SIGNS = 4099
"""The period of the signs in a sketch: a prime, so that it falls in step with no image's rows."""


def differing(before: Parts, now: Parts) -> list[str]:
    """The names of the parts that have moved by more than rounding explains."""
    return [name for name in before if name not in now or gap(before[name], now[name]) > TOLERANCES[name]]


def gap(before: list[list[float]], now: list[list[float]]) -> float:
    """The largest relative distance between matching vectors."""
    if list(map(len, before)) != list(map(len, now)):
        return math.inf
    pairs = zip(before, now, strict=True)
    return max((math.dist(a, b) / max(math.hypot(*a), math.hypot(*b), 1e-6) for a, b in pairs), default=0)


@cache
def _signs() -> Tensor:
    return 2 * torch.randint(2, (SIGNS, 3), generator=torch.Generator().manual_seed(0)).double() - 1


def _sketch(tensors: Iterable[Tensor]) -> list[float]:
    """The length of all the values as one vector, and three sums with random signs. Any change of them moves these."""
    values = torch.cat([each.detach().flatten().double() for each in tensors])
    folded = nn.functional.pad(values, (0, -len(values) % SIGNS)).view(-1, SIGNS).sum(0)
    return [values.norm().item(), *(folded @ _signs()).tolist()]


def _awaken(network: nn.Module) -> nn.Module:
    """Give small weights to the layers that start at zero, which would hide all the layers before them."""
    for parameter in network.parameters():
        if parameter.ndim > 1 and not parameter.any():
            parameter.data.copy_(0.02 * torch.randn(parameter.shape))
    return network


@dataclass(frozen=True)
class _Sample(File):
    """A file that comes with scikit-image or pydicom, in place of a registered one."""

    def verified(self) -> Path:
        if self.path == "slice":
            return Path(str(files("pydicom.data") / "test_files" / "CT_small.dcm"))
        return Path(str(files("skimage.data") / "chelsea.png"))


def _without_download(source: Any, kind: str) -> Any:
    """A source that reads a bundled file wherever this one reads a registered one."""
    if isinstance(source, File):
        return _Sample(kind, 0, library_key(), "")  # the key keeps a cached simulation from outliving its code
    if not is_dataclass(source) or isinstance(source, type):
        return source
    inner = {each.name: getattr(source, each.name) for each in fields(source)}
    changes = {name: _without_download(each, kind) for name, each in inner.items() if isinstance(each, Source)}
    return replace(source, **changes) if changes else source


def _reading(run: Run, split: str) -> list[list[float]]:
    """How a split's first item is read: the clean image, and the noise that real or simulated low dose adds."""
    item = getattr(run.task.splits, split)[0]
    kind = "slice" if run.task.splits.modality == "ct" else "photograph"
    clean = _without_download(item.clean, kind).load()
    noise = [_without_download(item.noisy, kind).load() - clean] if item.noisy else []
    return [_sketch([each]) for each in (clean, *noise)]


def _in_float32[AnyTrained: Trained](method: AnyTrained) -> AnyTrained:
    """bfloat16 rounds too coarsely, and too differently on each processor, to be compared."""
    plain = {"precision": "float32", "muon_bfloat16": False}
    return method.model_copy(update={name: plain[name] for name in plain.keys() & type(method).model_fields})


def _optimisers(training: Training) -> list[list[float]]:
    """The size and the settings of each group of parameters. Most act too slowly to show in a few steps."""
    numbers = []
    for group, _ in training.rates:
        numbers.append(sum(each.numel() for each in group["params"]))
        numbers += [*group.get("betas", ()), *(group.get(name, 0) for name in ("lr", "eps", "momentum"))]
        numbers.append(group.get("weight_decay", 0) * (-1 if group.get("decoupled_weight_decay") else 1))
    return [[float(each)] for each in numbers]


def _noise_fit(whole: Spectral, run: Run) -> Parts:
    """The length of the whole fit. Then what a brief one finds: its parameters, their misfit and prior, its noise."""
    task = miniature(run.task)
    # At 8 bits, a value that one processor rounds up and another down could change which patches are the flattest.
    task.__dict__["splits"] = replace(task.splits, levels=2**16 - 1)
    pools = task.unpaired(CPU)
    model, pool = whole.miniature().fitted(pools, task.splits.window), pools.clean
    found = [_sketch([each]) for each in model.state_dict().values()]
    fit = Fit(model, flattest(pools.noisy, 2, task.splits.window), content_ladder(pool))
    misfit = fit.misfit(torch.arange(2)).mean().exp()
    model.requires_grad_().zero_grad()
    prior(model).backward()
    pulls = [_sketch([each.grad]) for each in model.parameters() if each.grad is not None]
    model.gamma.fill_(2)  # a camera's curve, which the made-up images lack
    noise = model.draw(pool[0][None], flat=whole.noise_model == "flat-spectrum") - pool[0]
    singles = [float(whole.fit_steps), float(len(pool)), misfit.item(), noise.mean().item()]
    return {"noise fit": [*([each] for each in singles), *found, _sketch([noise])], "noise prior": pulls}


def _matching(whole: Spectral, run: Run) -> Parts:
    """The clean pool after the rounds. Then the noise that is matched on a noisy ramp, with a blur as the denoiser."""
    task = miniature(run.task)
    _, pool = _in_float32(whole.miniature()).learnt(task.unpaired(CPU), task.splits.window, CPU, 0)
    torch.default_generator.manual_seed(0)
    channels, (low, high) = task.splits.channels, task.splits.window
    ramp = torch.linspace(0.7 * low + 0.3 * high, 0.3 * low + 0.7 * high, 192).expand(channels, 192, 192)
    noisy = ramp + (high - low) / 30 * torch.randn(ramp.shape)
    model = NoiseModel(channels, 1, levels=2**16 - 1)
    model.stripes.data.fill_(-30)  # none
    matched = match_noise(model, binomial_blur, [noisy], whole.region, task.splits.window)
    assert matched
    return {"matched noise": [[float(len(pool))], _sketch([matched.draw(ramp[None]) - ramp])]}


def training(run: Run) -> Parts:
    """All that decides a run's weights. A method with no training has no parts."""
    whole = run.method
    if not isinstance(whole, Trained):
        return {}
    method, task = _in_float32(whole.miniature()), miniature(run.task)
    data = method.batches(task, CPU, 0)
    batch = tree_leaves(data.batch(CROPS, method.patch, method.flip))
    if len(batch) == 2 and batch[0].shape == batch[1].shape:
        data = task.paired(CPU)  # plain pairs, so that the steps do not magnify the rounding in a fitted noise
    begun = Training(method, lambda: data, CPU, seed=0)
    networks = [_awaken(each) for each in begun.trainer.networks.values()] + [begun.averaged]
    steps = [0, 1, *(whole.steps * share // 20 for share in range(1, 20)), whole.steps - 1]
    parts: Parts = {
        "data": _reading(run, "paired" if whole.paired else "noisy"),
        "noise": [_sketch([pair.noisy - pair.clean]) for pair in task.pairs()],
        "schedule": [[rate_factor(whole, step) for step in steps], [average_share(whole, step) for step in steps]],
        "optimisers": _optimisers(begun),
        "batches": [_sketch([each.float() - each.float().mean()]) for each in batch if isinstance(each, Tensor)],
    }
    before = [[each.detach().clone() for each in network.parameters()] for network in networks]
    parts["losses"] = [[loss.item()] for loss in begun.step(0).values()]
    gradients = ([each.grad for each in network.parameters() if each.grad is not None] for network in networks)
    parts["gradients"] = [_sketch(each) for each in gradients if each]
    for step in range(1, method.steps):
        begun.step(step)
    changes = (map(torch.sub, network.parameters(), old) for network, old in zip(networks, before, strict=True))
    parts["updates"] = [_sketch(each) for each in changes]
    if isinstance(whole, Spectral) and whole.is_fitted:
        parts |= _noise_fit(whole, run) | (_matching(whole, run) if whole.first_round else {})
    if run.trunk:
        begun.go_on_from({name: value + 1 for name, value in begun.trainer.networks.state_dict().items()})
        parts["updates"] += [_sketch(network.parameters()) for network in networks]
    return parts


def _stand_in(run: Run) -> Denoiser:
    method = run.method.miniature()
    if isinstance(method, Trained):
        return method.model(_awaken(method.network())).eval()
    assert isinstance(method, Fixed)
    return method.stand_in(miniature(run.task), CPU)


def scoring(run: Run) -> Parts:
    """All that takes a run's weights to its scores: the test noise, inference and the metrics."""
    task = miniature(run.task)
    pair, denoiser = next(task.pairs()), _stand_in(run)
    output = denoiser(pair.noisy[None])
    scores = score(lambda images: output, [pair], task.splits.window, further=run.further, realism=run.realism)
    single = [scores.psnr, scores.ssim, scores.lfd, *scores.further.values()]
    curves = [scores.band_errors, scores.spectrum, scores.error_spectrum, scores.clean_spectrum]
    if run.subset:
        task.__dict__["splits"] = replace(task.splits, test=task.splits.paired)
        curves.append([float(task.splits.test.index(item)) for item in scored_items(task, 2)])
    findings = tree_leaves(run.method.miniature().findings(denoiser, task))
    return ({"findings": [findings]} if findings else {}) | {
        "data": _reading(run, "test"),
        "noise": [_sketch([pair.noisy - pair.clean])],
        "output": [_sketch([output - pair.clean])],
        "scores": single + curves,
    }


@computing()
def observed(probe: Callable[[Run], Parts], run: Run) -> Parts | None:
    """A probe's parts to seven digits, or None if the method cannot work on so small an input."""
    with torch.random.fork_rng([]), torch.enable_grad():
        torch.default_generator.manual_seed(0)
        try:
            parts = probe(run)
        except Exception:  # a user's code may raise anything, and if it is a true fault the run itself will show it
            return None
    return {name: [list(map(_rounded, each)) for each in vectors] for name, vectors in parts.items()}


def _rounded(value: float) -> float:
    """JSON has no infinity, which is the PSNR of an exact output, and so a large number stands for it."""
    return float(f"{value:.7g}") if math.isfinite(value) else 1e30
