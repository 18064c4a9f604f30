"""Speed and quality of denoisers on the same images: the first four of CBSD68, at sigma 25."""

import importlib.util
from collections.abc import Callable
from functools import partial
from itertools import islice
from typing import Any

import pandas as pd
import torch
from skimage.restoration import denoise_nl_means
from torch import Tensor

from benchmarks.timing import race, report
from denoise_lib import Study, Task, denoise, load, metrics
from denoise_lib.data.sources import remedies
from denoise_lib.machine import pick_device
from denoise_lib.methods.fixed import released_for
from denoise_lib.models.model import Denoiser

SIGMA = 25
OURS = ("spectral-awgn25", "blind", "fdgan-awgn25", "autoencoder-sidd")
Images = list[tuple[Tensor, Tensor]]
"""Noisy images, each with its clean one."""


def on_arrays(function: Callable[[Any], Any], images: Tensor) -> Tensor:
    outputs = [torch.from_numpy(function(image.permute(1, 2, 0).contiguous().numpy())) for image in images]
    return torch.stack(outputs).permute(0, 3, 1, 2).float().clamp(0, 1)


def classical() -> dict[str, Denoiser]:
    """Both are told the noise level. Non-local means has the settings of scikit-image's gallery for its fast mode."""
    std = SIGMA / 255
    means = partial(denoise_nl_means, patch_size=5, patch_distance=6, h=0.6 * std, sigma=std, channel_axis=-1)
    denoisers: dict[str, Denoiser] = {"Non-local means": partial(on_arrays, means)}
    if importlib.util.find_spec("bm3d"):
        import bm3d

        denoisers["CBM3D"] = partial(on_arrays, partial(bm3d.bm3d_rgb, sigma_psd=std))
    else:
        print("CBM3D is left out. It is for non-commercial use only: `pip install bm3d` adds it.")
    return denoisers


def denoise_all(denoiser: Denoiser, images: Images) -> list[Tensor]:
    return [denoiser(noisy) for noisy, _ in images]


def measure(entries: dict[str, tuple[Denoiser, Images]], rounds: int) -> pd.DataFrame:
    """Each denoiser on its images. The pass that is scored comes first, so that no timed one prepares kernels."""
    passes = {name: partial(denoise_all, *entry) for name, entry in entries.items()}
    outputs = {name: one_pass() for name, one_pass in passes.items()}
    rows = []
    for name, elapsed in race(passes, rounds, calls=1).items():
        cleans = [clean for _, clean in entries[name][1]]
        psnr = torch.cat([metrics.psnr(*pair) for pair in zip(outputs[name], cleans, strict=True)]).mean().item()
        speed = sum(clean[0, 0].numel() for clean in cleans) / 1e6 / elapsed
        rows.append({"method": name, "megapixels_per_second": float(f"{speed:.3g}"), "psnr": round(psnr, 2)})
    return pd.DataFrame(rows)


def first_four(task: Task) -> Images:
    return [(pair.noisy[None], pair.clean[None]) for pair in islice(task.pairs(), 4)]


def main() -> None:
    device, task = pick_device(), Study("cpu").task("gaussian", SIGMA)
    methods = released_for(task)
    if needed := remedies([*task.sources("test"), *(file for method in methods for file in method.files())]):
        raise SystemExit(f"Missing data: {'; '.join(needed)}.")
    networks: dict[str, Denoiser] = {
        name: partial(on_arrays, partial(denoise, model=load(name).to(device))) for name in OURS
    }
    networks |= {f"{each.title}, released": each.denoiser(task, device) for each in methods}
    images = first_four(task)
    entries = {name: (each, images) for name, each in networks.items()}
    # Noise that is not white goes to `blind`'s other network, which is slower.
    entries["blind, on banding"] = networks["blind"], first_four(Study("cpu").task("banding", SIGMA))
    without_networks = {name: (each, images) for name, each in classical().items()}
    table = pd.concat([measure(entries, rounds=11), measure(without_networks, rounds=1)])
    speeds = table.set_index("method").megapixels_per_second
    report("inference", table.assign(times_FFDNet=(speeds / speeds["FFDNet, released"]).round(2).to_numpy()), device)


if __name__ == "__main__":
    main()
