"""`denoise fit`: pool the noise over a folder, train a shipped model further on it, and keep that only if it helped."""

import math
import tempfile
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from denoise_lib.data.pools import Batches, Pool
from denoise_lib.errors import StudyError
from denoise_lib.estimation.measurement import Measurement
from denoise_lib.estimation.outliers import filled
from denoise_lib.files import write_atomically
from denoise_lib.images import report
from denoise_lib.images.apply import DEFAULT_MODELS
from denoise_lib.images.checking import compared
from denoise_lib.images.measuring import shipped_estimator
from denoise_lib.images.pooling import Pooled
from denoise_lib.images.report import Fitted
from denoise_lib.images.sampling import Folder, bundled_photographs, read_folder, with_channels
from denoise_lib.machine import computing, pick_device
from denoise_lib.methods import blind
from denoise_lib.methods.base import Trained
from denoise_lib.methods.spectral import Spectral
from denoise_lib.methods.synthesis import Synthesised
from denoise_lib.methods.training import own_random_state
from denoise_lib.models.blind import Blind
from denoise_lib.models.model import Model, load
from denoise_lib.runs.loop import optimise

FEWEST_STEPS = 50
LEVELS = 2**15 - 1
"""The depth at which the clean images are pooled."""
RENEW_EVERY, IMAGES, IMAGE_SIDE = 400, 200, 128
"""How often `blind` gets new training images, how many, and how large."""
SHARE_IN_STEPS = 0.75
"""The share of the time that is left for training steps, beside making those images and the check."""


def _noisy_copies(clean: Tensor, noises: Sequence[Measurement]) -> Tensor:
    """Clean crops under the noise of one of the folder's images."""
    return clean + noises[int(torch.randint(len(noises), ()))].draw(clean)


def _lessons(pool: Pool, noises: Sequence[Measurement], count: int, device: torch.device) -> Batches:
    """For `blind`. Each clean crop is given the brightness of one of the folder's images, and then its noise."""
    made = []
    for index in torch.randint(len(noises), (count,)).tolist():
        noise = noises[index]
        crop = pool.crops(1, min(IMAGE_SIDE, pool.shortest_side // 8 * 8), flip=True).contiguous()
        clean = noise.brightness.min() + (noise.brightness.max() - noise.brightness.min()) * crop
        noisy = (clean + noise.draw(clean)).clamp(noise.black, noise.white)
        if (measured := shipped_estimator().glance([noisy[0]], blind.PATCHES)).sigma:
            made.append(blind.lesson(noisy[0], clean[0], measured))
    return blind.Lessons(made, device)


def _recipe(start: str, model: Model, steps: int) -> Trained:
    """How to go on from `model`, the shipped model named `start`."""
    # A longer run takes smaller steps, or it would learn the few clean photographs by heart.
    pace = min(1, math.sqrt(500 / Spectral(steps=steps).steps))
    settings: dict[str, Any] = {"start": start, "steps": steps, "batch": 8, "patch": 48, "warmup": min(30, steps // 5)}
    settings |= {"lr": 1e-3 * pace, "muon_lr": 4e-3 * pace, "precision": "float32"}
    method: type[Trained] = Spectral
    if isinstance(model.network, Blind):
        method, settings["renew_every"] = blind.Blind, RENEW_EVERY
    settings |= {name: value for name, value in model.config["architecture"].items() if name in method.model_fields}
    return method(**settings)


def _steps_until(deadline: float, method: Trained, data: Batches, device: torch.device) -> int:
    trainer, times = method.trainer(device), []
    for _ in range(7):
        began = time.perf_counter()
        next(iter(trainer.step(data.batch(method.batch, method.patch, method.flip)).values())).item()
        times.append(time.perf_counter() - began)
    seconds = sorted(times)[len(times) // 2]
    return max(FEWEST_STEPS, int(SHARE_IN_STEPS * (deadline - time.perf_counter()) / seconds))


def _clean_pool(clean: str | Path | None, folder: Folder) -> Pool:
    given = read_folder(Path(clean)) if clean else None
    if (given.modality if given else "photograph") != folder.modality:
        raise StudyError("CT slices need --clean with full-dose CT slices, and other images need ordinary clean ones.")
    tiles = (filled(tile) for shot in given.shots for tile in shot.tiles) if given else bundled_photographs()
    return Pool((with_channels(tile, folder.channels).clamp(0, 1) for tile in tiles), torch.device("cpu"), LEVELS)


def _with_usual_spectrum(model: Model, colour: Tensor) -> Model:
    """A model that measures is told the folder's spectrum. Any other stays as it is."""
    if isinstance(model.network, Blind):
        model.network.usual = colour.to(next(model.parameters()).device)
        model.config["architecture"] = model.config["architecture"] | {"usual_channels": len(colour)}
    return model


@computing()
def fit(noisy: str | Path, clean: str | Path | None = None, minutes: float = 5, steps: int | None = None) -> Fitted:
    """Measure the noise in a folder or one image, and make a model for it.

    `clean` holds clean images of any other scenes. After reading, it takes about `minutes`; give `steps` instead to
    make it repeatable.
    """
    if not 0 < minutes < math.inf:
        raise StudyError(f"The minutes must be a number above 0, not {minutes}.")
    folder = read_folder(Path(noisy))
    pool, start = _clean_pool(clean, folder), DEFAULT_MODELS[folder.modality]
    deadline, device = time.perf_counter() + 60 * minutes, pick_device()
    shipped = load(start).to(device)
    method = _recipe(start, shipped, FEWEST_STEPS if steps is None else steps)
    pooled = Pooled.of(folder)
    if pooled.colour is None:
        return Fitted(shipped, folder, pooled, start)

    noises = [each.noise for each in pooled.noisy]

    def batches(images: int) -> Batches:
        if isinstance(method, blind.Blind):
            return _lessons(pool, noises, images, device)
        return Synthesised(Pool(pool, device, LEVELS), partial(_noisy_copies, noises=noises), jitter=0.12)

    with own_random_state(device):
        torch.manual_seed(0)
        if steps is None:
            method = _recipe(start, shipped, _steps_until(deadline, method, batches(FEWEST_STEPS), device))
        trained, _ = optimise(method, partial(batches, min(IMAGES, max(FEWEST_STEPS, method.steps))), device)
        trained, shipped = (_with_usual_spectrum(each, pooled.colour) for each in (trained, shipped))
        check = compared(shipped, trained, pooled.noisy)
    model = trained if check.helped else shipped
    about = {"start": start, "steps": method.steps, "training_kept": check.helped}
    model.config = {"architecture": model.config["architecture"], "modality": folder.modality, "fit": about}
    return Fitted(model, folder, pooled, start, method.steps, check)


def fit_to_files(noisy: Path, clean: Path | None, minutes: float, output: Path, overwrite: bool = False) -> Path:
    """Write the model to `output` and its report beside it, and return the report's path."""
    if output.suffix.lower() != ".safetensors" or output.is_dir():
        raise StudyError(f"The output must be a file named like MODEL.safetensors, not {output}.")
    page = output.with_suffix(".html")
    for path in (output, page):
        if path.exists() and not overwrite:
            raise StudyError(f"{path} exists. Choose another output, or pass --overwrite.")
    check_writable(output.parent)
    fitted = fit(noisy, clean, minutes)
    fitted.model.save(output)
    write_atomically(page, report.page(fitted, output.name).encode())
    return page


def check_writable(folder: Path) -> None:
    """Fail now, and not after minutes of training."""
    folder.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=folder).close()
