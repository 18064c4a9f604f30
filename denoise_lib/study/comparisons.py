"""When one score counts as higher than another: when the 95% interval of their paired differences leaves out zero."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from denoise_lib.data.tasks import Task
from denoise_lib.runs.record import Record
from denoise_lib.study import statistics
from denoise_lib.study.statistics import NO_VARIANCE, Interval, Variance, counted

Word = Literal["better", "worse", "undecided"]


@dataclass(frozen=True)
class Difference:
    """How far one mean score lies above another, with the two sources of its error."""

    gap: float
    over: str
    """What the interval is taken over, such as "3 seeds" or "68 scenes"."""
    scenes: Variance = NO_VARIANCE
    """The variance of the gap that comes from the choice of test scenes."""
    one_seed: Variance = NO_VARIANCE
    """The variance that the luck of training would give it, if it rested on one seed."""
    seeds: int = 1

    @property
    def variance(self) -> Variance:
        return self.scenes.plus(self.one_seed.times(1 / self.seeds))

    @property
    def low(self) -> float:
        return self.gap - self.variance.margin

    @property
    def high(self) -> float:
        return self.gap + self.variance.margin

    @property
    def word(self) -> Word:
        if self.low > 0:
            return "better"
        return "worse" if self.high < 0 else "undecided"

    @property
    def detectable(self) -> float:
        """The true gap whose interval would leave out zero four times in five."""
        return self.variance.detectable

    def seeds_needed(self, effect: float) -> int | None:
        """How many seeds would tell `effect` from zero four times in five. None if the test scenes are too few."""
        return statistics.seeds_needed(effect, self.one_seed, self.scenes)

    def text(self, digits: int = 2) -> str:
        interval = "no interval" if math.isnan(self.low) else f"{self.low:+.{digits}f}, {self.high:+.{digits}f}"
        return f"{self.gap:+.{digits}f} [{interval}]"


def _gaps(ours: ArrayLike, theirs: ArrayLike) -> np.ndarray:
    """Equal scores differ by zero, even if both are the infinite PSNR of a perfect output."""
    first, second = np.array([ours, theirs], float)
    return np.subtract(first, second, out=np.zeros_like(first), where=first != second)


def paired(ours: ArrayLike, theirs: ArrayLike, each: str = "pair") -> Difference:
    """Student's interval for scores that come in independent pairs: one for each seed, or one for each image.

    >>> paired([3.0, 3.2, 3.1], [1.0, 1.1, 1.2]).text()
    '+2.00 [+1.75, +2.25]'
    """
    gaps = _gaps(ours, theirs)
    one_pair = statistics.variance_of_mean(gaps).times(len(gaps))
    return Difference(float(gaps.mean()), counted(len(gaps), each), one_seed=one_pair, seeds=len(gaps))


def over_scenes(
    ours: ArrayLike, theirs: ArrayLike, scenes: Sequence[Hashable], seeds: Variance = NO_VARIANCE
) -> Difference:
    """Compares one score an image, given each image's scene. `seeds` is the variance that training adds to the gap."""
    gaps = _gaps(ours, theirs)
    variance, over = statistics.variance_over_scenes(gaps, scenes)
    return Difference(float(gaps.mean()), over, variance, seeds)


def shared_images(*records: Record) -> list[str]:
    """The images that all of the records scored: the subset, if one of them is a slow method's."""
    return min((record.scores.images for record in records), key=len)


def on_images(record: Record, images: Sequence[str], metric: str = "psnr") -> list[float]:
    """A record's score on each of `images`."""
    values = record.scores.further.get(metric) or getattr(record.scores, metric)
    scores = dict(zip(record.scores.images, values, strict=True))
    return [scores[name] for name in images]


def scenes_of(task: Task, images: Sequence[str]) -> list[str]:
    """The scene that each of these test images shows."""
    scenes = task.scenes
    return [scenes[name] for name in images]


def between(
    task: Task, ours: Record, theirs: Record, metric: str = "psnr", seeds: Variance = NO_VARIANCE
) -> Difference:
    """Compares two methods with one run each, over the scenes that both scored.

    One run cannot show its own luck. So `seeds`, a run's variance between seeds, is added for each that was trained.
    """
    images = shared_images(ours, theirs)
    trained = sum(record.steps > 0 for record in (ours, theirs))
    first, second = on_images(ours, images, metric), on_images(theirs, images, metric)
    return over_scenes(first, second, scenes_of(task, images), seeds.times(trained))


def interval(task: Task, record: Record, metric: str = "psnr", seeds: Variance = NO_VARIANCE) -> Interval:
    """One run's mean score with its interval over scenes. `seeds` is added if the run was trained."""
    images = record.scores.images
    added = seeds if record.steps else NO_VARIANCE
    return statistics.mean_interval(on_images(record, images, metric), scenes_of(task, images), added)
