"""Profiles: which data the notebooks use, and how far the methods are scaled down."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from denoise_lib.data.tasks import Task
from denoise_lib.methods.base import Fixed
from denoise_lib.methods.fixed import released_for, shipped_for
from denoise_lib.noise import Noise


@dataclass(frozen=True)
class Size:
    """Settings that replace a method's defaults, which are the paper's, and the time a step takes on one CPU core."""

    settings: dict[str, Any]
    seconds_per_step: float


@dataclass(frozen=True)
class Profile:
    caveat: str
    datasets: dict[str, str]
    """The data set for each synthetic noise that has its own; `gaussian`'s serves the others."""
    real: dict[str, Task]
    """The tasks whose noise is not chosen by level."""
    references: Callable[[Task], list[Fixed]]
    """The existing weights that are shown beside a trained run."""
    sizes: dict[str, Size]


SMALL_FDGAN = {
    "generator": "unet",
    "width": 32,
    "renoiser_width": 8,
    "renoiser_blocks": 1,
    "discriminator_width": 16,
    "discriminator_centre": 0.5,
    "discriminator_gain": 12,
    "vgg": "timm/vgg16.tv_in1k",
    "vgg_crops": 1,
    "batch": 8,
    "patch": 32,
    "lr": 1e-3,
    "discriminator_lr": 1e-3,
    "average": 0.99,
    "w_clean": 0.1,
    "w_texture": 0.1,
    "w_spectral": 0.02,
    "w_cycle": 0.5,
    "w_frequency": 0.05,
    "w_ssim": 0.1,
    "w_vgg": 0.002,
    "w_background": 0.5,
    "w_tv": 0.1,
}
SMALL_AUTOENCODER = {
    "width": 32,
    "centre": 0.3,
    "gain": 4,
    "batch": 4,
    "patch": 48,
    "flip": True,
    "recolour": 0.5,
    "muon_lr": 0.02,
    "schedule": "linear",
    "warmup": 50,
    "average": 0.99,
}
QUICK_AUTOENCODER = Size(SMALL_AUTOENCODER | {"steps": 500, "width": 16, "patch": 36}, 0.04)

PROFILES = {
    "quick": Profile(
        caveat="A demonstration on six bundled photographs with simulated noise. These scores are not a benchmark.",
        datasets={"gaussian": "demo"},
        real={"real": Task(dataset="demo", noise=Noise(kind="camera", sigma=20))},
        references=shipped_for,
        sizes={
            "fdgan": Size(SMALL_FDGAN | {"steps": 1600, "w_vgg": 0}, 0.08),
            "autoencoder": QUICK_AUTOENCODER,
            "loss_study": QUICK_AUTOENCODER,
        },
    ),
    "cpu": Profile(
        caveat="Real data, with networks and schedules scaled down to a laptop.",
        datasets={"gaussian": "cbsd68", "poisson": "kodak24"},
        real={"real": Task(dataset="sidd_blocks")},
        references=released_for,
        sizes={
            "fdgan": Size(SMALL_FDGAN | {"steps": 4000, "average": 0.995}, 0.1),
            "autoencoder": Size(SMALL_AUTOENCODER | {"steps": 7000}, 0.14),
            "loss_study": Size(SMALL_AUTOENCODER | {"steps": 1600}, 0.14),
        },
    ),
    "paper": Profile(
        caveat="The papers' data, networks and schedules. This needs a GPU.",
        datasets={"gaussian": "div2k_cbsd68", "poisson": "div2k_kodak24"},
        real={"real": Task(dataset="sidd_medium"), "ct": Task(dataset="mayo")},
        references=released_for,
        sizes={"fdgan": Size({}, 45), "autoencoder": Size({}, 22), "loss_study": Size({}, 22)},
    ),
}


def default_profile() -> str:
    return os.environ.get("DENOISE_PROFILE") or "quick"
