"""The rules that turn one comparison into a verdict. A claim takes the worst verdict among its comparisons."""

import math
from dataclasses import dataclass
from typing import Literal, get_args

from denoise_lib.study.comparisons import Difference

Verdict = Literal["does not hold", "not at this scale", "not tested", "undecided", "holds, but smaller", "holds"]
WORST_FIRST: tuple[Verdict, ...] = get_args(Verdict)


@dataclass(frozen=True)
class Comparison:
    """A claim's method against one rival, at one level of noise. The claim is that the gap lies above zero."""

    against: str
    published: float
    """The gap in the paper."""
    ours: Difference | None
    """The gap between our own runs. None if the profile does not have them."""
    full_size: bool = False
    """Whether both of those runs have their published size."""
    released: Difference | None = None
    """The gap with the authors' released weights in the place of our run."""
    flaw: str = ""
    """Why a win would show nothing, such as a rival that is too weak."""
    is_idle: bool = False
    """Whether the flaw is that the part under test did no work. A loss then shows nothing either."""
    remark: str = ""
    """Anything else that a reader must know to read the figures rightly."""
    decimals: int = 2
    """How many the paper prints. An interval leaves out the published gap only if it does so at that precision."""

    @property
    def verdict(self) -> Verdict:
        """By the first rule that applies."""
        ours = self.ours
        is_refuted = self.released is not None and self.released.word == "worse"
        word = ours.word if ours else "undecided"
        is_smaller = ours is not None and round(ours.high, self.decimals) < round(self.published, self.decimals)
        falls_short = word == "worse" or (word == "undecided" and is_smaller)
        # Beating a weak rival shows nothing. Failing to beat it does.
        if self.is_idle or ((ours is None or self.flaw) and not (is_refuted or falls_short)):
            return "not tested"
        if is_refuted or (falls_short and self.full_size):
            return "does not hold"
        if word == "better":
            return "holds, but smaller" if is_smaller else "holds"
        return "not at this scale" if falls_short else "undecided"


def what_would_decide(lead: Difference, published: float) -> str:
    """How many seeds would tell the published gap from zero four times in five, in words."""
    if math.isnan(lead.low):
        return "an interval needs two seeds or more"
    count = lead.seeds_needed(published)
    return f"about {count} seeds would decide it" if count else "it needs more test images, whatever the seeds"


def weakness(score: float, published_score: float | None, published_gap: float, blur: float) -> str:
    """Why a rival with this `score` is too weak to be worth beating, or "" if it is not.

    On the paper's own test set, it may fall short of its `published_score` by no more than the published gap. On any
    other there is no such score, and it has to reach that of a tuned `blur`.
    """
    if published_score is None:
        return "scores below a tuned blur" if score < blur else ""
    return "scores too far below its published figure" if published_score - score > max(published_gap, 0) else ""
