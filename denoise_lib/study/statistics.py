"""95% intervals over seeds or over scenes, and how many seeds an effect needs to be seen."""

import math
from bisect import bisect_left
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import optimize, special, stats

FEWEST_SCENES = 5
"""With fewer scenes than this, an interval over scenes would be too wide to say anything."""
POWER = 0.8
"""An experiment is large enough for an effect if it would find it this often."""
MOST_SEEDS = 10_000
THESE_SCENES_ONLY = "these scenes only"


def _student(freedom: float) -> float:
    """How many standard errors a 95% interval reaches to each side, with so many degrees of freedom."""
    return float(stats.t.ppf(0.975, freedom))


class Variance(NamedTuple):
    """An estimate of a variance, with its degrees of freedom. Both are NaN if there was only one sample."""

    value: float
    freedom: float

    def plus(self, other: "Variance") -> "Variance":
        """The variance of a sum of two independent errors. Its interval is never narrower than either one's.

        Student's factor is the mean of the two, weighted by variance, as Cochran and Cox have it. With few samples
        that alone could still narrow the interval, so the factor is kept from falling that far.
        """
        value = self.value + other.value
        if math.isnan(value):
            return UNKNOWN_VARIANCE
        if not (self.value and other.value):
            return self if self.value else other
        weighted = (self.value * _student(self.freedom) + other.value * _student(other.freedom)) / value
        factor = max(weighted, max(self.margin, other.margin) / math.sqrt(value))
        return Variance(value, float(special.stdtridf(0.975, factor)))  # the degrees of freedom that give this factor

    def times(self, factor: float) -> "Variance":
        return Variance(factor * self.value, self.freedom) if factor else NO_VARIANCE

    @property
    def margin(self) -> float:
        """Half the width of Student's 95% interval, for an estimate that has this variance."""
        return _student(self.freedom) * math.sqrt(self.value)

    def power(self, effect: float) -> float:
        """How often that interval would leave out zero, on the right side, if `effect` were the truth."""
        if self.value == 0:
            return float(effect != 0)
        # Beyond 40 standard errors the answer is 1 to many digits, and scipy may give NaN.
        shift = min(abs(effect) / math.sqrt(self.value), 40)
        return float(stats.nct.sf(_student(self.freedom), self.freedom, shift))

    @property
    def detectable(self) -> float:
        """The smallest effect that would be found four times in five."""
        if not self.value > 0:
            return self.value
        error = math.sqrt(self.value)
        return error * optimize.brentq(lambda shift: self.power(shift * error) - POWER, 0, 20)


NO_VARIANCE = Variance(0, math.inf)
UNKNOWN_VARIANCE = Variance(math.nan, math.nan)


def variance_of_mean(values: ArrayLike, groups: Sequence[Hashable] | None = None) -> Variance:
    """The variance of the mean of independent values, or of values in independent `groups`, such as scenes.

    With G groups and n values it is G / (G - 1) * sum(d^2) / n^2, where d is a group's summed distance from the mean.
    For groups of one size, that is the usual variance of the mean of the groups' means.
    """
    samples = np.asarray(values, float)
    labels = np.arange(len(samples)) if groups is None else pd.factorize(pd.Series(groups))[0]
    count = len(set(labels))
    if count < 2 or not np.isfinite(samples).all():
        return UNKNOWN_VARIANCE
    distances = np.bincount(labels, weights=samples - samples.mean())
    return Variance(count / (count - 1) * float(np.square(distances).sum()) / len(samples) ** 2, count - 1)


def variance_over_scenes(values: ArrayLike, scenes: Sequence[Hashable]) -> tuple[Variance, str]:
    """The variance of a mean over images, given each image's scene, and the words for what it is taken over.

    Shots of one scene are alike, so the scene is the sample. With too few scenes the image has to be, and the result
    then says nothing about other scenes.
    """
    count = len(set(scenes))
    if count >= FEWEST_SCENES:
        return variance_of_mean(values, scenes), f"{count} scenes"
    return variance_of_mean(values), f"{counted(len(scenes), 'image')}, {THESE_SCENES_ONLY}"


def variance_between_seeds(scores: pd.DataFrame) -> Variance:
    """The variance of one run's score between seeds, pooled over a table of seeds (rows) by variants (columns).

    A variant counts by its degrees of freedom, since it may lack some of the seeds.
    """
    freedom = scores.count() - 1
    if not freedom.sum():
        return UNKNOWN_VARIANCE
    return Variance(float((scores.var() * freedom).sum() / freedom.sum()), int(freedom.sum()))


class Interval(NamedTuple):
    """A mean, the ends of its 95% interval, and what the interval is over."""

    mean: float
    low: float
    high: float
    over: str


def mean_interval(values: ArrayLike, scenes: Sequence[Hashable], seeds: Variance = NO_VARIANCE) -> Interval:
    """The mean of one score an image, with its interval over `scenes`. `seeds` is the variance that training adds.

    >>> mean_interval([30, 31, 32, 33, 34, 35], scenes="aabbcc").over
    '6 images, these scenes only'
    """
    variance, over = variance_over_scenes(values, scenes)
    mean, margin = float(np.mean(np.asarray(values, float))), variance.plus(seeds).margin
    return Interval(mean, mean - margin, mean + margin, over)


def seeds_needed(effect: float, one_seed: Variance, scenes: Variance = NO_VARIANCE) -> int | None:
    """The fewest seeds that would tell `effect` from zero four times in five, or None if no number would.

    `one_seed` is the variance of a gap between seeds, which more seeds divide. `scenes` is the part that they leave.

    >>> seeds_needed(0.2, Variance(0.17**2, 3))
    8
    """

    def is_enough(count: int) -> bool:
        return Variance(one_seed.value / count, count - 1).plus(scenes).power(effect) >= POWER

    counts = range(2, MOST_SEEDS)
    place = bisect_left(counts, True, key=is_enough)
    return counts[place] if place < len(counts) else None


def seeds_for_margin(margin: float, one_seed: float) -> int:
    """The fewest seeds whose 95% interval is expected to reach `margin` to each side, given one seed's variance.

    >>> seeds_for_margin(0.08, 0.17**2)
    20
    """
    counts = range(2, MOST_SEEDS)
    return 2 + bisect_left(counts, True, key=lambda count: Variance(one_seed / count, count - 1).margin <= margin)


def counted(count: int, noun: str) -> str:
    """Such as "1 seed" or "3 seeds"."""
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"
