"""Training images, held as one tensor on the training device and cropped there per batch."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

from denoise_lib.errors import StudyError
from denoise_lib.noise import Noise

Batch = tuple[Tensor, Tensor]
"""Noisy crops and clean crops, in three channels."""
Window = tuple[float, float]
"""The lowest and the highest value that matters, as the range of soft tissue does in CT."""

TILE_SIDE = 512


class Batches(Protocol):
    def batch(self, count: int, side: int, flip: bool) -> Batch: ...


def spread_tiles(image: Tensor, count: int) -> Iterator[Tensor]:
    """At most `count` tiles that do not overlap, spread over the whole image."""
    side = min(TILE_SIDE, *image.shape[1:])
    grid = image.unfold(1, side, side).unfold(2, side, side)
    rows, columns = grid.shape[1:3]
    for index in torch.randperm(rows * columns, generator=torch.Generator().manual_seed(0))[:count].tolist():
        yield grid[:, index // columns, index % columns]


class Pool(Sequence[Tensor]):
    """Images of any sizes as integers up to `levels`, laid end to end as rows of pixels."""

    def __init__(self, images: Iterable[Tensor], device: torch.device, levels: int = 255) -> None:
        # torch cannot index uint16 everywhere, so levels above 32,767 wrap round in int16 until they are read.
        dtype = torch.uint8 if levels < 256 else torch.int16
        packed, shapes = bytearray(), []  # a bytearray grows in place, where torch.cat would hold everything twice
        for image in images:
            packed += (image * levels).round().int().to(dtype).permute(1, 2, 0).contiguous().numpy().data
            shapes.append(image.shape)
        sizes = torch.tensor(shapes)[:, 1:]
        areas = sizes.prod(1)
        self.levels, self.shortest_side = levels, int(sizes.min())
        self.pixels = torch.frombuffer(packed, dtype=dtype).view(-1, shapes[0][0]).to(device)
        self.sizes, self.starts = sizes.to(device), (areas.cumsum(0) - areas).to(device)

    def __len__(self) -> int:
        return len(self.sizes)

    def __getitem__(self, index: int) -> Tensor:  # type: ignore[override]
        """One whole image in [0, 1], on the CPU."""
        (height, width), start = self.sizes[index].tolist(), int(self.starts[index])
        pixels = self.pixels[start : start + height * width].cpu()
        return self._fractions(pixels.view(height, width, -1).permute(2, 0, 1))

    def _fractions(self, pixels: Tensor) -> Tensor:
        return (pixels.int() % 2**16 if self.levels >= 2**15 else pixels).float() / self.levels

    def crops(self, count: int, side: int, flip: bool) -> Tensor:
        """Random crops in [0, 1], mirrored half of the time if `flip`."""
        if side > self.shortest_side:
            raise StudyError(f"A patch of {side} px does not fit the smallest training image, {self.shortest_side} px.")
        device = self.pixels.device
        chosen = torch.randint(len(self.sizes), (count,), device=device)
        sizes = self.sizes[chosen]
        corners = (torch.rand(count, 2, device=device) * (sizes - side + 1)).long()
        offsets = torch.arange(side, device=device)
        rows, columns = corners[:, :1] + offsets, corners[:, 1:] + offsets
        if flip:
            columns = torch.where(torch.rand(count, 1, device=device) < 0.5, columns.flip(1), columns)
        index = (self.starts[chosen, None] + rows * sizes[:, 1:])[:, :, None] + columns[:, None, :]
        return self._fractions(self.pixels[index].permute(0, 3, 1, 2))


def stored(images: Tensor, levels: int = 255) -> Tensor:
    """Clipped to [0, 1] and rounded to 1 / `levels`, as a file holds them."""
    return (images.clamp(0, 1) * levels).round() / levels


def in_window(images: Tensor, window: Window) -> Tensor:
    """Stretch the range `window` to [0, 1], and clip what lies outside it."""
    low, high = window
    return ((images - low) / (high - low)).clamp(0, 1)


def random_gains(images: Tensor, share: float) -> Tensor:
    """For a `share` of the images, a gain for each channel between 1/4 and 4. For the others, 1."""
    chance, exposure, tint = torch.rand(len(images), 5, 1, 1, device=images.device).split([1, 1, 3], dim=1)
    return torch.where(chance < share, 2 ** (3 * tint - 2 + exposure), 1)


def recoloured(batch: Batch, share: float) -> Batch:
    """Give a `share` of the pairs random colours, alike on both sides."""
    noisy, clean = batch
    gain = random_gains(noisy, share)
    return as_batch((gain * noisy).clamp(max=1), (gain * clean).clamp(max=1))


def random_part(batch: Batch, side: int) -> Batch:
    """A smaller square of each crop, all from one random place."""
    noisy, clean = batch
    top, left = torch.randint(max(1, noisy.shape[-1] - side + 1), (2,)).tolist()
    part = (..., slice(top, top + side), slice(left, left + side))
    return as_batch(noisy[part], clean[part])


def as_batch(noisy: Tensor, clean: Tensor) -> Batch:
    noisy, clean = (each.expand(-1, 3, -1, -1).contiguous(memory_format=torch.channels_last) for each in (noisy, clean))
    return noisy, clean


@dataclass(frozen=True)
class Unpaired:
    """Noisy images with their noise frozen, and clean images of other scenes. It holds no noisy image's original."""

    noisy: Pool
    clean: Pool

    def batch(self, count: int, side: int, flip: bool) -> Batch:
        return as_batch(self.noisy.crops(count, side, flip), self.clean.crops(count, side, flip))


@dataclass(frozen=True)
class Paired:
    """Clean images that get fresh `noise` in each batch or, with no `noise`, real pairs stacked along the channels."""

    pool: Pool
    noise: Noise | None

    def batch(self, count: int, side: int, flip: bool) -> Batch:
        crops = self.pool.crops(count, side, flip)
        if self.noise:
            return as_batch(self.noise.draw(crops, levels=self.pool.levels), crops)
        return as_batch(*crops.chunk(2, dim=1))
