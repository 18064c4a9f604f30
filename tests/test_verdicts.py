"""The rules that judge one comparison, on made-up intervals."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from denoise_lib.study.comparisons import Difference
from denoise_lib.study.statistics import UNKNOWN_VARIANCE, Variance
from denoise_lib.study.verdicts import Comparison, weakness, what_would_decide


def lead(low, high):
    """A gap over three seeds with this 95% interval. Student's t for two degrees of freedom is 4.303."""
    error = (high - low) / 2 / 4.302653
    return Difference((low + high) / 2, "3 seeds", one_seed=Variance(3 * error**2, 2), seeds=3)


@pytest.mark.parametrize(
    ("ours", "others", "verdict"),
    [
        (lead(0.2, 1.5), {}, "holds"),
        (lead(2, 3), {}, "holds"),
        (lead(0.2, 0.8), {}, "holds, but smaller"),
        (lead(-0.2, 1.5), {}, "undecided"),
        (lead(-0.2, 0.998), {}, "undecided"),  # the paper prints two decimals
        (lead(-0.2, 0.8), {}, "not at this scale"),
        (lead(-3, -2), {}, "not at this scale"),
        (lead(-3, -2), {"full_size": True}, "does not hold"),
        (lead(-0.2, 0.8), {"full_size": True}, "does not hold"),
        (lead(0.2, 0.8), {"full_size": True}, "holds, but smaller"),
        (lead(2, 3), {"released": lead(-2, -1)}, "does not hold"),
        (lead(-3, -2), {"released": lead(2, 3)}, "not at this scale"),
        (lead(2, 3), {"flaw": "weak"}, "not tested"),
        (lead(-0.2, 1.5), {"flaw": "weak"}, "not tested"),
        (lead(-3, -2), {"flaw": "weak"}, "not at this scale"),
        (lead(2, 3), {"flaw": "weak", "released": lead(-2, -1)}, "does not hold"),
        (lead(-3, -2), {"flaw": "at chance", "is_idle": True}, "not tested"),
        (None, {}, "not tested"),
        (Difference(9.0, "1 seed", one_seed=UNKNOWN_VARIANCE), {}, "undecided"),
    ],
)
def test_the_five_verdicts_for_a_published_gap_of_one(ours, others, verdict):
    assert Comparison("rival", 1.0, ours, **others).verdict == verdict


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.floats(-3, 3), st.floats(0.01, 3), st.floats(-1, 3), st.booleans())
def test_only_a_win_over_a_sound_rival_holds_and_a_small_run_never_refutes(low, width, published, is_weak):
    ours = lead(low, low + width)
    verdict = Comparison("rival", published, ours, flaw="weak" if is_weak else "").verdict
    assert verdict.startswith("holds") == (ours.low > 0 and not is_weak)
    assert verdict != "does not hold"


@pytest.mark.parametrize(
    ("score", "published_score", "is_weak"),
    [(28.6, 29, False), (28.4, 29, True), (25.1, None, False), (24.9, None, True)],
)
def test_a_rival_is_held_to_its_published_score_or_else_to_the_blur(score, published_score, is_weak):
    assert bool(weakness(score, published_score, published_gap=0.5, blur=25)) == is_weak


def test_an_undecided_gap_says_what_would_decide_it():
    # The textbook's sample size for a paired test, at an effect of half a standard deviation, is 34.
    assert (
        what_would_decide(Difference(0, "", one_seed=Variance(1, 2), seeds=3), 0.5) == "about 34 seeds would decide it"
    )
    assert "more test images" in what_would_decide(Difference(0, "", Variance(1, 3), Variance(0.1, 18)), 0.5)
    assert "two seeds" in what_would_decide(Difference(0, "", one_seed=UNKNOWN_VARIANCE), 0.5)
