"""Speed and quality of denoisers on the same images: the first four of CBSD68, at sigma 25."""

import importlib.util
from collections.abc import Callable
from functools import partial
from itertools import islice
from statistics import median
from typing import Any

import pandas as pd
import torch
from skimage.restoration import denoise_nl_means
from torch import Tensor

from benchmarks.timing import report, seconds
from denoise_lib import Study, Task, denoise, load, metrics
from denoise_lib.data.sources import remedies
from denoise_lib.machine import pick_device
from denoise_lib.methods.fixed import released_for
from denoise_lib.models.model import Denoiser

SIGMA = 25
OURS = ("spectral-awgn25", "blind", "fdgan-awgn25", "autoencoder-sidd")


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


def measure(denoiser: Denoiser, images: list[tuple[Tensor, Tensor]], is_network: bool) -> dict[str, float]:
    """A network's time is the median of four passes, in the first of which it prepares its kernels."""
    outputs: list[Tensor] = []

    def one_pass() -> None:
        outputs[:] = [denoiser(noisy) for noisy, _ in images]

    elapsed = median(seconds(one_pass) for _ in range(4 if is_network else 1))
    psnr = torch.cat([metrics.psnr(output, clean) for output, (_, clean) in zip(outputs, images, strict=True)])
    megapixels = sum(clean[0, 0].numel() for _, clean in images) / 1e6
    return {"megapixels_per_second": float(f"{megapixels / elapsed:.3g}"), "psnr": round(psnr.mean().item(), 2)}


def first_four(task: Task) -> list[tuple[Tensor, Tensor]]:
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
    rows = [
        {"method": name} | measure(each, images, name in networks) for name, each in (networks | classical()).items()
    ]
    # Noise that is not white goes to `blind`'s other network, which is slower.
    striped = first_four(Study("cpu").task("banding", SIGMA))
    table = pd.DataFrame([*rows, {"method": "blind, on banding"} | measure(networks["blind"], striped, True)])
    speeds = table.set_index("method").megapixels_per_second
    report("inference", table.assign(times_FFDNet=(speeds / speeds["FFDNet, released"]).round(2).to_numpy()), device)


if __name__ == "__main__":
    main()
