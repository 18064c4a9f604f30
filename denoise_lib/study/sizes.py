"""What a study's `size` can be: that of a profile, or `brief`, which trains a table on a user's data in minutes."""

from typing import Any

from denoise_lib.data.tasks import Task
from denoise_lib.study.profiles import PROFILES, Size

_CPU = PROFILES["cpu"].sizes
_SPECTRAL = [budget for budget in _CPU if budget.startswith("spectral")]


def _shortened(budget: str, seconds_per_step: float | None = None, **settings: float) -> Size:
    size = _CPU[budget]
    return Size(size.settings | settings, seconds_per_step or size.seconds_per_step)


# In so few steps the discriminators learn little, and the cycle holds the denoiser near its input. So this leans on
# total variation. Without VGG, nothing has to be downloaded.
BRIEF_FDGAN = {
    "w_clean": 0.02,
    "w_texture": 0.05,
    "w_cycle": 0.05,
    "w_frequency": 0.005,
    "w_ssim": 0.02,
    "w_tv": 1.6,
    "w_vgg": 0,
    "average": 0.99,
}
BRIEF = {
    "dncnn": _shortened("dncnn", steps=1000),
    "noise2void": _shortened("noise2void", steps=1200),
    **{name: _shortened(name, steps=1000) for name in ("ffdnet", "rednet", "redcnn", "noise2noise", "lir")},
    **dict.fromkeys(("fdgan", "table"), _shortened("small_fdgan", 0.05, steps=700, batch=4, **BRIEF_FDGAN)),
    **dict.fromkeys(_SPECTRAL, _shortened("spectral", 0.08, steps=300, patch=48, patches=400)),
    "spectral ct": _shortened("spectral ct", steps=300, patches=400, first_round=0),
    "autoencoder": _shortened("autoencoder", steps=500),
}
"""The `cpu` profile's networks, each trained for about half a minute."""

NETWORK = {
    "quick": Size({"steps": 150, "batch": 8, "patch": 32, "lr": 3e-3}, 0),
    "brief": Size({"steps": 600, "batch": 8, "patch": 32, "lr": 3e-3}, 0),
    "cpu": Size({"steps": 2500, "batch": 8, "patch": 32, "lr": 3e-3}, 0),
}
"""For a user's own network. At any other size it has the defaults of `methods.own.Network`. Its speed is unknown."""

_OF_METHODS = {name: profile.sizes for name, profile in PROFILES.items()} | {"brief": _CPU | BRIEF}
SIZES = {name: sizes | {"network": NETWORK.get(name, Size({}, 0))} for name, sizes in _OF_METHODS.items()}


def ct_window(task: Task) -> dict[str, Any]:
    """For CT, the scored window and a quarter more on each side, so that its noise is not clipped."""
    low, high = task.splits.window
    return {"window": (low - (high - low) / 4, high + (high - low) / 4)} if task.splits.modality == "ct" else {}
