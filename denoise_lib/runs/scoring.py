"""The one protocol that scores every method: whole images, outputs clamped to [0, 1] and not rounded."""

import base64
import io
from collections.abc import Iterable

import numpy as np
import torch
from PIL import Image
from pydantic import BaseModel
from torch import Tensor

from denoise_lib import metrics, spectrum
from denoise_lib.data.tasks import Pair
from denoise_lib.models.model import Denoiser

CROP_SIDE = 80


class Crop(BaseModel):
    """The middle of a test image as a base64 PNG."""

    image: str
    png: str

    @classmethod
    def of(cls, name: str, pixels: Tensor) -> "Crop":
        buffer = io.BytesIO()
        Image.fromarray((255 * pixels).round().byte().permute(1, 2, 0).numpy()).save(buffer, "PNG", optimize=True)
        return cls(image=name, png=base64.b64encode(buffer.getvalue()).decode())

    @property
    def pixels(self) -> Tensor:
        return torch.from_numpy(np.array(Image.open(io.BytesIO(base64.b64decode(self.png))))).permute(2, 0, 1) / 255


class Scores(BaseModel):
    """`psnr`, `ssim` and `lfd` follow `images`. Band errors and spectra (log10 power by ring) are means over images."""

    images: list[str]
    psnr: list[float]
    ssim: list[float]
    lfd: list[float]
    band_errors: list[float]
    spectrum: list[float]
    error_spectrum: list[float]
    clean_spectrum: list[float]
    crops: list[Crop]
    clean_crops: list[Crop]


def centre_crop(images: Tensor, side: int) -> Tensor:
    top, left = (max(0, (size - side) // 2) for size in images.shape[-2:])
    return images[..., top : top + side, left : left + side]


def in_window(images: Tensor, window: tuple[float, float]) -> Tensor:
    """Stretch the range `window` to [0, 1], and clip what lies outside it."""
    low, high = window
    return ((images - low) / (high - low)).clamp(0, 1)


def _log_spectrum(images: Tensor) -> Tensor:
    return spectrum.radial_power(255 * images).clamp_min(1e-6).log10()


def _rounded(values: Tensor) -> list[float]:
    return values.double().round(decimals=5).tolist()


def score(
    denoiser: Denoiser, pairs: Iterable[Pair], window: tuple[float, float] = (0, 1), keep_clean_crops: bool = False
) -> Scores:
    """Scores a denoiser. It keeps one crop from each half of the images: the one whose original has most contrast."""
    names, rows, crops = [], [], []
    for pair in pairs:
        output, clean = (in_window(images, window) for images in (denoiser(pair.noisy[None]), pair.clean[None]))
        names.append(pair.name)
        crops.append(centre_crop(torch.cat([output, clean]), CROP_SIDE).expand(-1, 3, -1, -1).clone())
        rows.append(
            {
                "psnr": metrics.psnr(output, clean),
                "ssim": metrics.ssim(output, clean),
                "lfd": metrics.lfd(output, clean),
                "band_errors": metrics.band_errors(output, clean),
                "spectrum": _log_spectrum(output),
                "error_spectrum": _log_spectrum(output - clean),
                "clean_spectrum": _log_spectrum(clean),
            }
        )
    columns = {key: torch.cat([row[key] for row in rows]) for key in rows[0]}
    halves = [half.tolist() for half in torch.arange(len(names)).chunk(2)]
    shown = [max(half, key=lambda index: float(spectrum.grey(crops[index][1]).std())) for half in halves]
    return Scores(
        images=names,
        **{key: _rounded(values.mean(0) if values.ndim > 1 else values) for key, values in columns.items()},
        crops=[Crop.of(names[index], crops[index][0]) for index in shown],
        clean_crops=[Crop.of(names[index], crops[index][1]) for index in shown if keep_clean_crops],
    )
