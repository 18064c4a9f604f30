"""`measure`, tested by planting a noise."""

from dataclasses import replace

import numpy as np
import pytest
import skimage
import torch
from PIL import Image, ImageDraw
from scipy.ndimage import gaussian_filter

from denoise_lib import load, measure
from denoise_lib.data.tasks import Task
from denoise_lib.estimation import doubts, estimator, evidence
from denoise_lib.estimation.channels import are_unrelated
from denoise_lib.estimation.measurement import Measurement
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


def with_lamp(image):
    rows, columns = np.indices(image.shape[:2]) - 100
    glare = ((50 - np.hypot(rows, columns)) / 20).clip(0, 1)[..., None]
    return image + glare * (255 - image), glare[..., 0] == 0


def with_caption(image):
    bar = Image.new("RGB", (image.shape[1], 40))
    ImageDraw.Draw(bar).text((4, 4), "HV 5.00 kV  mag 20 000x  WD 4.1 mm\n2 um |------|  12:30:11", font_size=13)
    return np.vstack([image[:-40], np.array(bar)]), np.indices(image.shape[:2])[0] < len(image) - 40


@pytest.mark.parametrize("cover", [with_lamp, with_caption])
@pytest.mark.parametrize("name", ["coffee", "astronaut", "rocket", "chelsea"])
def test_an_area_without_noise_does_not_hide_the_noise_elsewhere(name, cover):
    dark = 0.4 * getattr(skimage.data, name)()[40:296, 100:356] + 15
    noisy = (dark + 28 * gaussian_filter(white(dark.shape), (0.6, 0.6, 0))).clip(0, 255)
    image, is_noisy = cover(noisy)
    assert measure(image.round().astype("u1")).sigma == pytest.approx((noisy - dark)[is_noisy].std(), rel=0.25)


def test_letters_on_a_level_ground_rule_out_strong_noise_but_not_weak():
    page = Image.new("L", (256, 256), 190)
    ImageDraw.Draw(page).text((0, 0), 20 * "Certain templates developed for a screen\n", 0, font_size=13)
    page.paste(255, (0, 0, 256, 5))
    page.paste(255, (0, 120, 256, 126))
    image = torch.from_numpy(np.array(page))[None].float()
    patches = evidence.usable_patches([image], 64)

    def is_ruled_out(level, patches):
        noise = replace(Measurement.of_nothing(1), levels=torch.full((1, 10), level), white=255)
        return doubts.is_too_level(noise, patches)

    assert is_ruled_out(12.0, patches) and not is_ruled_out(2.0, patches)
    assert not is_ruled_out(12.0, (patches + 12 * torch.randn(patches.shape)).round())
    assert not is_ruled_out(12.0, (patches + 65).clamp(max=255))  # the ground may be clipped
    enlarged = (100 + 12 * torch.randn(20, 1, 8, 8)).round().repeat_interleave(4, 2).repeat_interleave(4, 3)
    assert not is_ruled_out(12.0, enlarged)
    assert not is_ruled_out(30.0, 5 + 60 * torch.poisson(torch.full((20, 1, 32, 32), 0.2)))


def test_stripes_are_a_line_across_them():
    colour = measure(SCENE + 10 * white(SCENE.shape) + 10 * white((len(SCENE), 1, 1), seed=1)).colour[0]
    assert colour[:, 16].median() > 10 * colour[16, :].median()


def test_the_brightness_curve_of_photon_noise_is_a_square_root():
    noise = measure(np.random.default_rng(0).poisson(5 + 0.4 * SCENE[..., 1]).astype("u2"))
    torch.testing.assert_close(noise.levels, noise.brightness.sqrt(), rtol=0.2, atol=0)


def test_each_unrelated_channel_gets_its_own_level():
    noise = measure(100 + white((128, 128, 3)) * [2, 30, 0])
    assert noise.levels.mean(1).tolist() == pytest.approx([2, 30, 0], rel=0.1)


def test_a_cameras_noise_on_a_blank_wall_is_one_colour_picture():
    blotches = gaussian_filter(white((256, 256, 3)), (1, 1, 0))
    noisy = torch.from_numpy(40 + 5 * white((256, 256, 1), seed=1) + 6 * blotches / blotches.std()).permute(2, 0, 1)
    assert not are_unrelated([noisy]) and are_unrelated([torch.from_numpy(blotches).permute(2, 0, 1)])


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
