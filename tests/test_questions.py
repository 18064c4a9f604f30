"""The questions to a released generator, put to filters whose answers are known."""

import pytest
import torch
from torch import nn
from torch.nn import functional as F

from denoise_lib import metrics
from denoise_lib.filters import binomial_blur
from denoise_lib.methods import questions
from denoise_lib.runs.scoring import spectral_distance


def test_the_gains_on_a_noisy_image_are_wieners_and_its_square_root():
    clean = torch.randn(200, 3, 32, 32)
    gains = questions.ring_gains(clean + 3**0.5 * torch.randn_like(clean), clean)
    assert gains["best"][10:20].numpy() == pytest.approx(1 / 4, abs=0.02)
    assert gains["matched"][10:20].numpy() == pytest.approx(1 / 2, abs=0.02)
    assert (gains["best"][:10] == 1).all()


def test_a_ring_gain_scales_a_wave_in_its_ring_and_no_other():
    waves = torch.cos(torch.pi * torch.tensor([[9.0], [25.0]]) * (torch.arange(32) + 0.5) / 32)
    images, gain = waves[:, None, None].expand(2, 1, 32, 32), torch.ones(23)
    gain[12] = 0.5
    expected = images * torch.tensor([1, 0.5]).view(2, 1, 1, 1)
    assert torch.allclose(questions.with_ring_gain(images, gain), expected, atol=1e-5)


def test_a_fitted_discriminator_tells_a_blur_and_not_two_draws_of_one_kind():
    first, second, third, fourth = torch.rand(4, 200, 3, 32, 32)
    for change, expected in ((binomial_blur, 1), (lambda images: images, 0.5)):
        discriminator = questions.fitted_discriminator(change(first), second)
        assert metrics.auc(discriminator(third), discriminator(change(fourth))) == pytest.approx(expected, abs=0.1)


def test_the_true_error_agrees_with_itself_and_its_negative_does_not():
    noisy, clean = torch.rand(2, 2, 3, 8, 8)
    terms = {
        "true": lambda denoised, _: 3 * F.mse_loss(denoised, clean),
        "wrong": lambda denoised, _: -F.mse_loss(denoised, clean),
    }
    cosines = questions.agreement(nn.Conv2d(3, 3, 1), terms, noisy, clean)
    assert list(cosines.values()) == pytest.approx([1, 1, -1, -1])


def test_half_the_contrast_is_six_decibels_from_the_clean_spectrum():
    clean = torch.rand(2, 3, 64, 64)
    assert spectral_distance(clean / 2, clean).tolist() == pytest.approx([6.02, 6.02], abs=0.01)
