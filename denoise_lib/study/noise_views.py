"""What a source of noise does to images, as numbers and figures. It may be a true noise or a fitted one."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from torch import Tensor

from denoise_lib import plots, spectrum
from denoise_lib.data.tasks import Task
from denoise_lib.estimation.matching import MatchedNoise
from denoise_lib.estimation.noise_model import NoiseModel
from denoise_lib.runs.scoring import centre_crop

SIDE = 64


@dataclass(frozen=True)
class Sample:
    """A part of a task's two pools, small enough to hold as floats whatever the size of the data set."""

    noisy: list[Tensor]
    originals: list[Tensor]
    """The clean original of each noisy image. They are for checking a fit, and never for making one."""
    clean: list[Tensor]

    @classmethod
    def of(cls, task: Task, count: int = 40, pixels: int = 8_000_000) -> "Sample":
        """The middles of at most `count` images, spread through each pool, with at most `pixels` in a pool."""
        noisy_items, clean_items = (
            items[:: math.ceil(len(items) / count)] for items in (task.splits.noisy, task.splits.clean)
        )
        side = math.isqrt(pixels // max(len(noisy_items), len(clean_items)))

        def middle(image: Tensor) -> Tensor:
            return centre_crop(image, side).clone()  # a view would keep the whole image in memory

        noisy, originals = [], []
        for pair in map(task.pair, noisy_items):
            noisy.append(middle(pair.noisy))
            originals.append(middle(pair.clean))
        return cls(noisy, originals, [middle(item.clean.load()) for item in clean_items])


def imitations(sample: Sample, fitted: NoiseModel, matched: MatchedNoise | None, side: int = 192) -> dict[str, Tensor]:
    """The middles of a sample's originals: `clean`, with their `true` noise, and with each round's imitation of it.

    With no `matched` noise, the second round has kept the fitted one.
    """
    owners = matched.image.tolist() if matched else range(len(sample.noisy))
    region_of = {image: region for region, image in enumerate(owners) if fitted.share[image]}
    images, regions = torch.tensor(list(region_of)), torch.tensor(list(region_of.values()))
    true, clean = (
        torch.stack([centre_crop(pool[index], side) for index in region_of])
        for pool in (sample.noisy, sample.originals)
    )
    first, second = fitted.draw(clean, images), (matched or fitted).draw(clean, regions)
    return {"clean": clean, "true": true, "fitted": first, "matched": second}


@dataclass(frozen=True)
class Portrait:
    """In 8-bit levels: the noise's centred spectrum, and its standard deviation at each `brightness`."""

    power: Tensor
    brightness: Tensor
    level: Tensor

    @classmethod
    def of_pairs(cls, noisy: Tensor, clean: Tensor) -> "Portrait":
        """From (B, C, H, W) pairs. A brightness that few pixels have is left out."""
        noise = 255 * (noisy - clean)
        bins = (clean * 12).long().clamp(max=11).flatten()
        counts = bins.bincount(minlength=12)
        level = (bins.bincount(noise.square().flatten(), minlength=12) / counts).sqrt()
        tiles = noise.unfold(2, SIDE, SIDE).unfold(3, SIDE, SIDE).flatten(0, 3)
        common = counts > len(bins) / 500
        return cls(
            spectrum.power(spectrum.windowed(tiles)).mean(0),
            ((torch.arange(12) + 0.5) * 255 / 12)[common],
            level[common],
        )

    @property
    def profile(self) -> Tensor:
        return spectrum.azimuthal_profile(self.power)[: SIDE // 2]


def draw_portraits(row: list[Axes], portraits: Mapping[str, Portrait], title: str = "") -> None:
    """Three panels: the last portrait's spectrum in two dimensions, then each one's radial spectrum and level."""
    plane, radial, brightness = row
    name, last = list(portraits.items())[-1]
    power = last.power.clamp_min(1e-3).log10()
    lowest = min(power.min().item(), power.max().item() - 1.5)
    shown = plots.show_spectrum(plane, power, f"{title}: {name}" if title else name, vmin=lowest)
    plane.figure.colorbar(shown, ax=plane, label="log10 power")
    plots.spectra(radial, {name: each.profile for name, each in portraits.items()})
    radial.set_ylim(min(radial.get_ylim()[0], radial.get_ylim()[1] / 20), 2 * radial.get_ylim()[1])
    for each in portraits.values():
        brightness.plot(each.brightness, each.level, ".-")
    brightness.set(xlabel="Brightness (8-bit levels)", ylabel="Noise (8-bit levels, RMS)", xlim=(0, 255))
    brightness.set_ylim(0, 1.15 * brightness.get_ylim()[1])


def portraits(rows: Mapping[str, Mapping[str, Portrait]]) -> Figure:
    figure, grid = plots.subplots(len(rows), 3, figsize=(10.5, 2.8 * len(rows)), squeeze=False)
    for axes, (title, row) in zip(grid, rows.items(), strict=True):
        draw_portraits(axes, row, title)
    return figure
