"""`measure`, tested by planting a noise."""

import numpy as np
import pytest
import skimage
import torch
from scipy.ndimage import gaussian_filter

from denoise_lib import load, measure
from denoise_lib.data.tasks import Task
from denoise_lib.estimation import estimator
from denoise_lib.images import planes
from denoise_lib.methods.estimator import Estimating
from denoise_lib.noise import Noise
from denoise_lib.spectrum import frequencies

SCENE = skimage.data.coffee()[50:306, 150:406].astype(float)


def white(shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


@pytest.mark.needs("cbsd432")
@pytest.mark.parametrize(
    ("kind", "sigma"), [("gaussian", 5), ("gaussian", 25), ("camera", 15), ("structured", 25), ("poisson", 25)]
)
def test_a_planted_level_is_found_within_a_tenth_on_nine_validation_images_in_ten(kind, sigma):
    pairs = Task(dataset="cbsd_tuning", noise=Noise(kind=kind, sigma=sigma)).pairs()
    ratios = [
        measure(noisy.permute(1, 2, 0).numpy()).sigma / (noisy - clean).square().mean().sqrt().item()
        for _, noisy, clean in pairs
    ]
    assert np.mean(np.abs(np.array(ratios) - 1) <= 0.1) >= 0.9


@pytest.mark.parametrize(("dtype", "scale", "offset"), [("f8", 1e-4, -3), ("u2", 40, 20_000), ("i4", 1e4, 0)])
@pytest.mark.parametrize("scene", [SCENE, SCENE[..., 1]], ids=["colour", "grey"])
def test_the_level_is_in_the_images_own_units(scene, dtype, scale, offset):
    noise = measure((offset + scale * (scene + 12 * white(scene.shape))).astype(dtype))
    assert noise.sigma == pytest.approx(12 * scale, rel=0.1)
    assert noise.spectrum.mean().item() == pytest.approx(noise.sigma**2, rel=1e-4)
    assert offset - 60 * scale < noise.brightness.min() < noise.brightness.max() < offset + 300 * scale


def test_the_spectrum_of_blurred_noise_is_that_of_the_blur():
    grain = gaussian_filter(white(SCENE.shape), (0.7, 0.7, 0), mode="wrap")
    found = measure(SCENE + 15 * grain / grain.std()).colour.mean(0)
    expected = torch.exp(-((2 * torch.pi * 0.7 * frequencies(32, 32)) ** 2))
    assert (found - expected / expected.mean()).abs().mean() < 0.2


def test_a_scene_is_never_taken_for_a_texture(monkeypatch):
    monkeypatch.setattr(estimator, "LOOKS", 0)  # so that looking again would fail
    grain = gaussian_filter(white(SCENE.shape[:2]), 0.8)
    assert measure(SCENE[..., 1] + 15 * grain / grain.std()).sigma > 0.9 * 15


@pytest.mark.parametrize("sign", [1, -1])
def test_fine_gravel_is_no_noise_and_white_noise_on_coarse_gravel_is(sign):
    gravel = sign * skimage.data.gravel().astype(float)
    assert measure(skimage.transform.rescale(gravel, 0.4)).sigma == 0
    assert measure(gravel + 20 * white(gravel.shape)).sigma == pytest.approx(20, rel=0.25)


def test_strong_grey_grain_on_a_faint_scene_is_noise():
    for width in (0.5, 0.7, 0.9):
        grain = gaussian_filter(white(SCENE.shape[:2]), width)
        faint = gaussian_filter(SCENE[..., 1], 2) / 4
        assert measure(faint + 15 * grain / grain.std()).sigma == pytest.approx(15, rel=0.15)


def test_stripes_are_a_line_across_them():
    colour = measure(SCENE + 10 * white(SCENE.shape) + 10 * white((len(SCENE), 1, 1), seed=1)).colour[0]
    assert colour[:, 16].median() > 10 * colour[16, :].median()


def test_the_brightness_curve_of_photon_noise_is_a_square_root():
    noise = measure(np.random.default_rng(0).poisson(5 + 0.4 * SCENE[..., 1]).astype("u2"))
    torch.testing.assert_close(noise.levels, noise.brightness.sqrt(), rtol=0.2, atol=0)


def test_each_unrelated_channel_gets_its_own_level():
    noise = measure(100 + white((128, 128, 3)) * [2, 30, 0])
    assert noise.levels.mean(1).tolist() == pytest.approx([2, 30, 0], rel=0.1)


def test_drawn_noise_is_measured_as_the_noise_that_it_was_drawn_from():
    grain = gaussian_filter(white(SCENE.shape), (0.6, 0.6, 0))
    first = measure(SCENE + 15 * grain / grain.std())
    clean = torch.from_numpy(SCENE).permute(2, 0, 1)[None].float()
    second = measure((clean + first.draw(clean))[0].permute(1, 2, 0).numpy())
    assert second.sigma == pytest.approx(first.sigma, rel=0.1) and (second.colour - first.colour).abs().mean() < 0.2


def test_hot_pixels_blank_areas_and_missing_data_do_not_move_the_level():
    noisy = SCENE[..., 1] + 8 * white(SCENE.shape[:2])
    undisturbed = measure(noisy[80:, 80:]).sigma
    noisy[np.random.default_rng(1).random(noisy.shape) < 0.004] = 60_000
    noisy[:80], noisy[:, :80] = 0, np.nan
    assert undisturbed == pytest.approx(8, rel=0.1) and measure(noisy).sigma == pytest.approx(undisturbed, rel=0.04)


@pytest.mark.parametrize("image", [np.zeros((64, 64)), np.full((64, 64), np.nan), white((4, 900)), np.eye(90)])
def test_no_noise_is_found_where_none_can_be_seen(image):
    assert measure(image).sigma == 0


def test_excerpts_of_a_large_image_give_its_level(monkeypatch):
    monkeypatch.setattr(planes, "MOST_WHOLE", 0)
    assert measure(SCENE + 12 * white(SCENE.shape)).sigma == pytest.approx(12, rel=0.1)


def test_the_estimator_has_seen_only_cbsd432_and_is_the_one_in_blind():
    estimator = load("estimator")
    task, method = Task(**estimator.config["task"]), Estimating(**estimator.config["method"])
    assert {each.source for each in task.sources("paired")} == {"cbsd432"} and not method.files()
    assert all(map(torch.equal, estimator.parameters(), load("blind").network.estimator.parameters()))
