"""The made-up examples that `blind` and its estimator train on."""

import pytest
import torch

from denoise_lib.data.calm_areas import with_calm_area
from denoise_lib.data.chance import counts
from denoise_lib.data.mixture import EVERYTHING, KINDS, SYNTHETIC, Mixture
from denoise_lib.data.pools import Pool
from denoise_lib.data.sources import Bundled
from tests.helpers import CPU

SCENE = Bundled("coffee").load()
PHOTOGRAPHS, PAIRS = {Pool([SCENE], CPU): 1}, Pool([torch.cat([SCENE.roll(1, 2), SCENE])], CPU)


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_gives_finite_pairs_and_only_clean_ones_are_equal(kind):
    for _ in range(20):
        noisy, clean = Mixture(PHOTOGRAPHS, PAIRS, {kind: 1}).example(32)
        assert noisy.shape == clean.shape and noisy.shape in ((1, 32, 32), (3, 32, 32))
        assert noisy.isfinite().all() and clean.isfinite().all()
        assert torch.equal(noisy, clean) == (kind in ("clean", "collage"))


def test_a_calm_area_takes_the_noise_from_part_of_an_image_and_adds_none():
    clean = SCENE[:, :96, :96]
    pair = torch.stack([clean + 0.05 * torch.randn(clean.shape).sign(), clean])
    noises = torch.stack([torch.sub(*with_calm_area(pair)).abs() for _ in range(60)])
    calm_shares = (noises < 0.005).float().mean((1, 2, 3))
    assert noises.max() < 0.0501 and 0.05 < calm_shares.median() < 0.5


def test_few_photons_have_their_originals_mean():
    pairs = [Mixture(PHOTOGRAPHS, None, {"few_photons": 1}).example(64) for _ in range(30)]
    assert torch.tensor([noisy.mean() / clean.mean() for noisy, clean in pairs]).mean() == pytest.approx(1, abs=0.02)


def test_the_shares_add_up_and_the_estimators_hold_no_real_pair():
    assert [sum(each.values()) for each in (EVERYTHING, SYNTHETIC)] == pytest.approx([1, 1])
    assert "phone" not in SYNTHETIC


@pytest.mark.parametrize("mean", [0.05, 1, 5.9, 6.1, 400])
def test_counts_have_poissons_mean_and_variance(mean):
    drawn = counts(torch.full((100_000,), mean, dtype=torch.double))
    assert (drawn.mean().item(), drawn.var().item()) == pytest.approx((mean, mean), rel=0.05)


def test_photons_from_an_even_scene_are_finite(monkeypatch):
    monkeypatch.setattr(Mixture, "_scientific", lambda self, side: torch.full((1, side, side), 0.3).double())
    assert all(Mixture(PHOTOGRAPHS, None, {"photons": 1}).example(24)[0].isfinite().all() for _ in range(100))
