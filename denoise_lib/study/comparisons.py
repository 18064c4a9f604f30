"""When one score counts as higher than another."""

import math
from functools import cache
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize, stats

Word = Literal["better", "worse", "undecided"]


class Difference(NamedTuple):
    gap: float
    low: float
    high: float
    """The ends of the gap's 95% interval."""
    spread: float
    """The range between seeds, of whichever side has the larger."""
    detectable: float
    """The true gap whose interval would leave out zero four times in five, or the spread if that is larger."""
    word: Word

    def text(self, digits: int = 2) -> str:
        interval = "[one seed]" if math.isnan(self.low) else f"[{self.low:+.{digits}f}, {self.high:+.{digits}f}]"
        return f"{self.gap:+.{digits}f} {interval}"


@cache
def _standard_errors_needed(count: int) -> float:
    critical = stats.t.ppf(0.975, count - 1)
    return float(optimize.brentq(lambda shift: stats.nct.sf(critical, count - 1, shift) - 0.8, 0, 20))


def paired(ours: ArrayLike, theirs: ArrayLike, spread: float | None = None) -> Difference:
    """Compares scores seed by seed, with Student's interval. To compare image by image, give the seeds' `spread`.

    A gap is decided only if its interval leaves out zero and it is larger than the spread.

    >>> paired([3.0, 3.2, 3.1], [1.0, 1.1, 1.2]).text()
    '+2.00 [+1.75, +2.25]'
    """
    sides = np.array([ours, theirs], float)
    gaps, count = sides[0] - sides[1], sides.shape[1]
    gap = float(gaps.mean())
    if count < 2:
        return Difference(gap, math.nan, math.nan, math.nan, math.nan, "undecided")
    spread = float(np.ptp(sides, axis=1).max()) if spread is None else spread
    error = float(gaps.std(ddof=1)) / count**0.5
    half = float(stats.t.ppf(0.975, count - 1)) * error
    word: Word = ("better" if gap > 0 else "worse") if abs(gap) > max(half, spread) else "undecided"
    return Difference(gap, gap - half, gap + half, spread, max(spread, _standard_errors_needed(count) * error), word)
