"""The two pools of `denoise fit`: the user's images, and clean ones that come with scikit-image."""

import math
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from denoise_lib.data.pools import spread_tiles
from denoise_lib.data.sources import Bundled
from denoise_lib.errors import StudyError
from denoise_lib.own import formats
from denoise_lib.own.folders import images_in
from denoise_lib.spans import span_of
from denoise_lib.spectrum import grey

MOST_IMAGES, MOST_TILES, SMALLEST_SIDE = 200, 200, 64
COLOUR_SCENES = ("astronaut", "chelsea", "coffee", "rocket", "stereo_motorcycle", "immunohistochemistry", "retina")
GREY_SCENES = ("camera", "coins", "brick", "grass", "text", "page")


@dataclass(frozen=True)
class Folder:
    """A bounded sample of a folder's pixels, as (C, H, W) tiles in [0, 1], with the name of each tile's file."""

    tiles: list[Tensor]
    names: list[str]
    modality: str
    levels: int
    skipped: list[str]


def read_folder(folder: Path) -> Folder:
    """Unusable files are named and skipped. Where colour and grey are mixed, the colour ones are used."""
    paths = images_in(folder)
    paths = paths[:: math.ceil(len(paths) / MOST_IMAGES)]
    tiles, modalities, deep, skipped = [], set(), False, []
    for path in paths:
        try:
            picture = formats.read(path)
            if min(picture.samples.shape[:2]) < SMALLEST_SIDE or not picture.colours:
                raise StudyError(f"fitting needs more than two levels, and sides of {SMALLEST_SIDE} pixels or more.")
            samples = picture.samples[..., : min(3, picture.colours)]
            black, white = (picture.span or span_of(samples))[:: -1 if picture.colours == 4 else 1]
        except (StudyError, OSError) as error:
            skipped.append(f"{path.relative_to(folder) if folder.is_dir() else path.name}: {error}")
            print(f"denoise: skipping {skipped[-1]}", file=sys.stderr)
            continue
        image = (
            torch.from_numpy(samples.astype(np.float32)).sub_(black).div_(white - black).clamp_(0, 1).permute(2, 0, 1)
        )
        image = image[:1] if (image == image[:1]).all() else image
        whole = image[0].numel() <= 1024**2
        tiles += [
            (path.name, each.clone()) for each in ([image] if whole else spread_tiles(image, MOST_TILES // len(paths)))
        ]
        modalities.add(picture.modality)
        deep |= abs(white - black) != 255
    if not tiles:
        raise StudyError(f"No image in {folder} can be used.")
    if len(modalities) > 1:
        raise StudyError(f"{folder} mixes CT slices with other images. Fit each kind on its own.")
    channels = max(len(tile) for _, tile in tiles)
    kept = [(name, tile) for name, tile in tiles if len(tile) == channels]
    return Folder(
        [tile for _, tile in kept], [name for name, _ in kept], modalities.pop(), 4096 if deep else 255, skipped
    )


def with_channels(image: Tensor, channels: int) -> Tensor:
    return grey(image) if len(image) > channels else image.expand(channels, -1, -1)


def bundled_photographs() -> Iterator[Tensor]:
    """Each at several sizes. All are first reduced, which averages away their own grain and JPEG blocks."""
    for name in (*COLOUR_SCENES, *GREY_SCENES):
        image = Bundled(name).load()[None]
        for scale in (0.8, 0.6, 0.45) if name in COLOUR_SCENES else (0.7,):
            small = F.interpolate(image, scale_factor=scale, mode="bicubic", antialias=True)
            yield small[0].clamp(0, 1)
        if name in COLOUR_SCENES:  # a camera's full-size picture is much softer than any of those
            yield F.interpolate(small, scale_factor=2, mode="bicubic")[0].clamp(0, 1)
