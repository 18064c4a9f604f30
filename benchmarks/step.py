"""The library's FDGAN step against the plain one."""

from functools import partial
from typing import Any
from unittest.mock import patch

import pandas as pd
import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.plain import PlainTrainer
from benchmarks.timing import race, report, seconds
from denoise_lib.data.tasks import Task
from denoise_lib.machine import pick_device
from denoise_lib.methods.fdgan import Fdgan, FdganTrainer
from denoise_lib.noise import Noise
from denoise_lib.study.profiles import PROFILES


def matrix_rate(device: torch.device) -> float:
    """FLOP/s in a large matrix product, in the precision that training uses on this device."""
    side, dtype = (8192, torch.bfloat16) if device.type == "cuda" else (2048, torch.float32)
    matrix = torch.randn(side, side, dtype=dtype, device=device)
    return 2 * side**3 / min(seconds(lambda: matrix @ matrix) for _ in range(6))


def compare(settings: Fdgan, device: torch.device, rounds: int, calls: int) -> dict[str, Any]:
    data = Task(dataset="demo", noise=Noise(kind="gaussian")).unpaired(device)
    torch.manual_seed(0)
    batch = data.batch(settings.batch, settings.patch, settings.flip)
    trainers, first = {}, {}
    for name, kind in {"plain": PlainTrainer, "library": FdganTrainer}.items():
        torch.manual_seed(0)
        trainers[name] = kind(settings, device)
        first[name] = {term: loss.item() for term, loss in trainers[name].step(batch).items()}
    gap = max(abs(first["library"][term] / value - 1) for term, value in first["plain"].items())
    # The plain step calls each discriminator once more, so its spectral norms are one power iteration ahead.
    if gap > (0.1 if device.type == "cuda" else 0.05):
        raise SystemExit(f"The two steps do not compute the same losses: {first}")

    # Count on tensors with no data, which takes no time and compiles nothing.
    meta = torch.device("meta")
    counted = FdganTrainer(settings, meta)
    with FlopCounterMode(display=False) as counter, patch.object(torch.optim.Adam, "step"):
        counted.step((batch[0].to(meta), batch[1].to(meta)))
    times = race({name: partial(trainer.step, batch) for name, trainer in trainers.items()}, rounds, calls)
    rate = counter.get_total_flops() / times["library"]
    return {
        "plain_ms": round(1000 * times["plain"], 1),
        "library_ms": round(1000 * times["library"], 1),
        "speed_up": round(times["plain"] / times["library"], 2),
        "gflop_per_second": round(rate / 1e9),
        "share_of_matrix_rate": round(rate / matrix_rate(device), 2),
        "largest_loss_gap": float(f"{gap:.1g}"),
    }


def main() -> None:
    device = pick_device()
    # Random weights in VGG cost the same as ImageNet's, and need no download.
    small = Fdgan(**PROFILES["cpu"].sizes["small_fdgan"].settings, vgg_pretrained=False)
    # A CPU needs half a minute for the paper's batch of 16, and gains nothing from it.
    full = Fdgan(batch=16 if device.type == "cuda" else 2, vgg_pretrained=False)
    cases = [(full, 7, 10)] if device.type == "cuda" else [(small, 9, 10), (full, 5, 1)]
    rows: list[dict[str, Any]] = [
        {"method": settings.title, "batch": settings.batch} | compare(settings, device, rounds, calls)
        for settings, rounds, calls in cases
    ]
    report("gpu_step" if device.type == "cuda" else "step", pd.DataFrame(rows), device)
    if any(row["speed_up"] < 1 for row in rows):
        raise SystemExit("The library's step should be no slower than the plain one. Is the machine busy?")


if __name__ == "__main__":
    main()
