"""The one protocol that scores every method: whole images, outputs clamped to [0, 1] and not rounded."""

import base64
import io
from collections.abc import Callable, Iterable, Sequence
from functools import partial

import numpy as np
import torch
from PIL import Image
from pydantic import BaseModel, ConfigDict
from torch import Tensor

from denoise_lib import metrics, spectrum
from denoise_lib.data.pools import in_window
from denoise_lib.data.sources import Item
from denoise_lib.data.tasks import Pair, Task
from denoise_lib.fsim import fsim
from denoise_lib.models.model import Denoiser

CROP_SIDE = 80
FURTHER_METRICS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "uniform_ssim": partial(metrics.uniform_ssim, data_range=1),
    "range_2_ssim": partial(metrics.uniform_ssim, data_range=2),
    "fsim": fsim,
}
PERCEPTUAL_SIDE = 192


class Crop(BaseModel):
    """The middle of a test image as a lossless WebP, in base64."""

    image: str
    webp: str

    @classmethod
    def of(cls, name: str, pixels: Tensor) -> "Crop":
        buffer = io.BytesIO()
        Image.fromarray((255 * pixels).round().byte().permute(1, 2, 0).numpy()).save(
            buffer, "WEBP", lossless=True, quality=100
        )
        return cls(image=name, webp=base64.b64encode(buffer.getvalue()).decode())

    @property
    def pixels(self) -> Tensor:
        return torch.from_numpy(np.array(Image.open(io.BytesIO(base64.b64decode(self.webp))))).permute(2, 0, 1) / 255


class Scores(BaseModel):
    """Band errors and spectra (log10 power by ring) are means over the images. The other scores follow `images`."""

    model_config = ConfigDict(ser_json_inf_nan="strings")  # an image that comes back exact has an infinite PSNR

    images: list[str]
    psnr: list[float]
    ssim: list[float]
    lfd: list[float]
    further: dict[str, list[float]] = {}
    band_errors: list[float]
    spectrum: list[float]
    error_spectrum: list[float]
    clean_spectrum: list[float]
    crops: list[Crop]
    clean_crops: list[Crop]


def centre_crop(images: Tensor, side: int) -> Tensor:
    top, left = (max(0, (size - side) // 2) for size in images.shape[-2:])
    return images[..., top : top + side, left : left + side]


def middle_fsim(images: Tensor, references: Tensor) -> Tensor:
    """FSIM, a perceptual score, of the middle of each image. That takes a tenth of the time of the whole."""
    return fsim(centre_crop(images, PERCEPTUAL_SIDE), centre_crop(references, PERCEPTUAL_SIDE))


def _log_spectrum(images: Tensor) -> Tensor:
    return spectrum.radial_power(255 * images).clamp_min(1e-6).log10()


def spectral_distance(images: Tensor, references: Tensor) -> Tensor:
    """How many dB each image's power lies from its reference's, as a root mean square over the rings."""
    return 10 * (_log_spectrum(images) - _log_spectrum(references)).square().mean(1).sqrt()


REALISM = {"middle_fsim": middle_fsim, "spectral_distance": spectral_distance}


def _rounded(values: Tensor) -> list[float]:
    return values.double().round(decimals=5).tolist()


def _most_contrast(crops: Sequence[Tensor], parts: int) -> list[int]:
    """The place of the crop with most contrast in each of `parts` stretches, half of them in each half of the list.

    Several shots may share one original, so a crop that is already chosen is passed over where there is another.
    """
    stretches = [part.tolist() for half in torch.arange(len(crops)).chunk(2) for part in half.tensor_split(parts // 2)]
    chosen: list[int] = []
    for stretch in filter(None, stretches):
        new = [index for index in stretch if not any(torch.equal(crops[index], crops[each]) for each in chosen)]
        chosen.append(max(new or stretch, key=lambda index: float(spectrum.grey(crops[index]).std())))
    return chosen


def _crop(images: Tensor) -> Tensor:
    return centre_crop(images, CROP_SIDE).expand(-1, 3, -1, -1).clone()


def scored_items(task: Task, subset: int) -> Sequence[Item]:
    """All the test images or a `subset` of them, spread through the list. It holds the two that figures show."""
    items = task.splits.test
    if not subset or subset >= len(items):
        return items
    crops = [_crop(in_window(item.clean.load()[None], task.splits.window))[0] for item in items]
    return [items[index] for index in _most_contrast(crops, subset)]


def score(
    denoiser: Denoiser,
    pairs: Iterable[Pair],
    window: tuple[float, float] = (0, 1),
    keep_clean_crops: bool = False,
    further: bool = False,
    realism: bool = False,
) -> Scores:
    """Scores a denoiser. It keeps one crop from each half of the images: the one whose original has most contrast."""
    names, rows, crops = [], [], []
    others = (FURTHER_METRICS if further else {}) | (REALISM if realism else {})
    for pair in pairs:
        output, clean = (in_window(images, window) for images in (denoiser(pair.noisy[None]), pair.clean[None]))
        names.append(pair.name)
        crops.append(_crop(torch.cat([output, clean])))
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
            | {name: metric(output, clean) for name, metric in others.items()}
        )
    columns = {key: torch.cat([row[key] for row in rows]) for key in rows[0]}
    shown = _most_contrast([both[1] for both in crops], 2)
    return Scores(
        images=names,
        further={name: _rounded(columns.pop(name)) for name in others},
        **{key: _rounded(values.mean(0) if values.ndim > 1 else values) for key, values in columns.items()},
        crops=[Crop.of(names[index], crops[index][0]) for index in shown],
        clean_crops=[Crop.of(names[index], crops[index][1]) for index in shown if keep_clean_crops],
    )
