"""The planes of a file or a series, channel by channel."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from contextlib import suppress

import numpy as np

from denoise_lib.errors import StudyError
from denoise_lib.images.formats.frames import Frame, Samples, Span

MOST_SAMPLED = 64_000_000
"""How many values a sample of planes may hold, unless one plane alone holds more."""


def varies(plane: Samples) -> bool:
    """Whether a plane holds data of more than one value. Only then can it hold noise."""
    return bool(np.ma.count(plane) and plane.min() < plane.max())


class Channel:
    """The planes that share one noise: a channel of a stack, a band, or the RGB of a photograph.

    `channel[i]` decodes a plane as HxWx1 or HxWx3. It is a masked array if some samples hold no data.
    """

    def __init__(self, frames: list[Frame], part: slice) -> None:
        self.frames, self.part = frames, part
        # PET scales each slice to fill its integers, so only physical units are comparable from slice to slice.
        self.in_physical_units = len({frame.rescale for frame in frames}) > 1

    @property
    def span(self) -> Span | None:
        """The values of black and white in the planes, where the file states them."""
        first = self.frames[0]
        if first.span is None or self.in_physical_units:
            return first.span
        slope, intercept = first.rescale
        return (first.span[0] - intercept) / slope, (first.span[1] - intercept) / slope

    def __len__(self) -> int:
        return len(self.frames)

    def __getitem__(self, index: int) -> Samples:
        frame = self.frames[index]
        return self.to_shared_units(frame.plane(frame.load(), self.part), frame)

    def __iter__(self) -> Iterator[Samples]:
        return (self[index] for index in range(len(self)))

    def to_shared_units(self, plane: Samples, frame: Frame) -> Samples:
        slope, intercept = np.array(frame.rescale, np.float32)
        return plane.astype(np.float32) * slope + intercept if self.in_physical_units else plane

    def to_stored_units(self, plane: Samples, frame: Frame) -> Samples:
        slope, intercept = frame.rescale
        return (plane - intercept) / slope if self.in_physical_units else plane

    def varied_planes(self, most: int = 16) -> list[Samples]:
        """One plane from each of `most` stretches, or fewer if they are huge. Blank and damaged ones are left out."""
        height, width, _ = self.frames[0].shape
        values = max(1, height * width * (self.part.stop - (self.part.start or 0)))
        count = max(1, min(most, len(self), math.floor(MOST_SAMPLED / values)))
        planes = []
        for stretch in np.array_split(np.arange(len(self)), count):
            for index in np.roll(stretch, -(len(stretch) // 2)).tolist():  # the middle plane first
                with suppress(StudyError):
                    if varies(plane := self[index]):
                        planes.append(plane)
                        break
        return planes

    def sample(self, most: int = 16) -> list[Samples]:
        """At least one plane and at most `most`, spread through the channel."""
        return self.varied_planes(most) or [self[0]]


def channel_key(frame: Frame, part: slice) -> Hashable:
    return frame.channel, part.start, part.stop


def channels_of(frames: Iterable[Frame]) -> dict[Hashable, Channel]:
    members: dict[Hashable, list[Frame]] = defaultdict(list)
    parts = {}
    for frame in frames:
        for part in frame.parts:
            key = channel_key(frame, part)
            members[key].append(frame)
            parts[key] = part
    return {key: Channel(members[key], parts[key]) for key in members}
