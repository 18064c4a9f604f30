"""The default model on images that are no photographs: it must gain, and keep the mean."""

import copy
import os
from pathlib import Path

import numpy as np
import pytest
import skimage.data
import tifffile
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from scipy.ndimage import gaussian_filter

from denoise_lib import Study, denoise, load
from denoise_lib.estimation import units
from denoise_lib.images import denoising
from denoise_lib.methods.blind import Blind, Lesson, narrowed
from denoise_lib.models.blind import TwoRemovers
from denoise_lib.noise import Noise
from tests.pictures import done

CASES = Path(os.environ.get("DENOISE_CASES", "absent"))
NEEDS_CASES = pytest.mark.skipif(not CASES.is_dir(), reason="needs the sample files: set DENOISE_CASES")
BLIND = load("blind")
SCENE = skimage.data.coffee()[100:228, 200:328] / 255
LEAST_GAINS = {
    "stars_on_bias": 10,
    "scene_on_bias": 5,
    "float_sky": 4,
    "minus_one_to_one": 7,
    "small_floats": 6,
    "linear_shadows": 0,
    "radiograph": 0,
    "few_photons": 8,
    "three_stains": 6,
    "coloured_spots": 6,
    "hot_pixels": 4,
}


def gain(result, noisy, clean):
    """In dB, where `clean` is not NaN."""
    return 10 * np.log10(np.nanmean((noisy - clean) ** 2) / np.nanmean((result - clean) ** 2))


def assert_gains(name, result, noisy, clean):
    assert gain(result, noisy, clean.astype(float)) >= LEAST_GAINS[name]
    assert result.mean(dtype=float) == pytest.approx(noisy.mean(dtype=float), rel=0.05 if "photons" in name else 0.02)


@NEEDS_CASES
@pytest.mark.parametrize("name", LEAST_GAINS)
def test_sample_images_gain_as_arrays_and_as_files(name, tmp_path):
    path = CASES / "pixels" / f"{name}.tif"
    noisy, clean = tifffile.imread(path), tifffile.imread(path.with_suffix(".truth.tif"))
    for result in (denoise(noisy, BLIND), tifffile.imread(done(path, tmp_path))):
        assert_gains(name, result, noisy, clean)


@NEEDS_CASES
@pytest.mark.parametrize(
    ("name", "least"),
    [("label_mask", np.inf), ("binary_mask", np.inf), ("screenshot", 45), ("spots", 40), ("gravel", 30)],
)
def test_clean_sample_images_are_left_alone(name, least):
    image = np.array(Image.open(CASES / "clean" / f"{name}.png"))
    assert np.mean((denoise(image, BLIND) - image.astype(float)) ** 2) <= 255**2 / 10 ** (least / 10)


def spots(rng, count, width):
    points = np.zeros((128, 128))
    points[tuple(rng.integers(128, size=(2, count)))] = rng.uniform(0.3, 1, count)
    return gaussian_filter(points, width) * 2 * np.pi * width**2


def made_up(name):
    """A noisy image and its truth, of the same kind as the sample file of that name."""
    rng = np.random.default_rng(1)

    def with_grain(clean, sigma, dtype):
        noisy = clean + sigma * rng.standard_normal(clean.shape)
        return (noisy if dtype == "f4" else noisy.round()).astype(dtype), clean

    def counted(clean):
        return rng.poisson(clean).astype("u2"), clean

    def hot():
        noisy, clean = with_grain(200 + 300 * SCENE[..., 1], 20, "u2")
        is_hot = rng.random(clean.shape) < 0.004
        return np.where(is_hot, 60_000, noisy).astype("u2"), np.where(is_hot, np.nan, clean)

    def stain():
        return gaussian_filter(rng.standard_normal((128, 128)), 4).clip(0) * 2000

    lamp = np.pad(np.ones((12, 12, 3)), ((50, 66), (50, 66), (0, 0)))
    return {
        "stars_on_bias": lambda: with_grain(2000 + 100 * spots(rng, 15, 1.5), 12, "u2"),
        "scene_on_bias": lambda: with_grain(30_000 + 500 * SCENE[..., 1], 25, "u2"),
        "float_sky": lambda: with_grain(0.03 + np.dstack(3 * [spots(rng, 10, 1.4) ** 2]), 4e-4, "f4"),
        "minus_one_to_one": lambda: with_grain(2 * SCENE - 1, 0.15, "f4"),
        "small_floats": lambda: with_grain(SCENE / 1000, 6e-5, "f4"),
        "linear_shadows": lambda: counted(100 + 2000 * SCENE**2.2 + 55_000 * lamp),
        "radiograph": lambda: counted(2000 + 45_000 * gaussian_filter(SCENE[..., 0], 1.5)),
        "few_photons": lambda: counted(0.5 + 2 * gaussian_filter(SCENE[..., 1], 1)),
        "three_stains": lambda: counted(100 + np.dstack([stain() for _ in range(3)])),
        "coloured_spots": lambda: with_grain(30 + 150 * np.dstack([spots(rng, 20, 1.5) for _ in range(3)]), 5, "u2"),
        "hot_pixels": hot,
    }[name]()


@pytest.mark.parametrize("name", LEAST_GAINS)
def test_other_images_of_those_kinds_gain_too(name):
    noisy, clean = made_up(name)
    assert_gains(name, denoise(noisy, BLIND), noisy, clean)


@settings(max_examples=12, derandomize=True, deadline=None, database=None)
@given(st.floats(-4, 4), st.floats(-1000, 1000), st.sampled_from([0.02, 0.1]), st.booleans(), st.integers(0, 99))
def test_scale_and_offset_make_no_difference(log_scale, offset, sigma, is_grey, seed):
    clean = SCENE[:64, :80, 1] if is_grey else SCENE[:64, :80]
    noisy, scale = clean + sigma * np.random.default_rng(seed).standard_normal(clean.shape), 10**log_scale
    result = (denoise(scale * noisy + offset, BLIND) - offset) / scale
    assert np.abs(result - denoise(noisy, BLIND)).max() < 0.01 * sigma


def test_frames_that_peak_on_either_side_of_a_power_of_two_are_treated_alike():
    frame = (300 + 500 * SCENE[..., 1] + 20 * np.random.default_rng(0).standard_normal((128, 128))).astype("u2")
    results = []
    for peak in (1020, 1030):
        frame[0, 0] = peak
        results.append(denoise(frame, BLIND).astype(int))
    assert np.abs(results[0] - results[1])[8:, 8:].max() <= 1


def test_independent_channels_are_each_denoised_as_if_alone():
    noisy = np.random.default_rng(0).poisson(40 * np.dstack([SCENE, SCENE[::-1, :, :2]])[:64, :64]).astype("f4")
    expected = np.dstack([denoise(each, BLIND) for each in np.moveaxis(noisy, 2, 0)])
    assert np.array_equal(denoise(noisy, BLIND, independent=True), expected)
    assert np.array_equal(denoise(noisy[..., :4], BLIND, independent=True), expected[..., :4])
    assert not np.array_equal(expected[..., 3], noisy[..., 3])


def test_an_empty_channel_stays_empty():
    clean = 100 * SCENE * [1, 1, 0]
    noisy = np.random.default_rng(0).poisson(clean).astype("f4")
    result = denoise(noisy, BLIND)
    assert not result[..., 2].any() and gain(result, noisy, clean) > 3


@pytest.mark.parametrize("width", [3, 37])
@pytest.mark.parametrize("marker", [-9999, 0, -3.4e38])
def test_an_undeclared_marker_for_no_data_stays_and_spoils_nothing(marker, width):
    noisy, clean = made_up("scene_on_bias")
    marked = np.where(np.arange(128) < width, np.float32(marker), noisy.astype("f4"))
    result, beside = denoise(marked, BLIND), np.s_[:, width : width + 20]
    assert np.array_equal(result[:, :width], marked[:, :width])
    with_marker, without = (
        gain(each[beside], noisy[beside], clean[beside]) for each in (result, denoise(noisy, BLIND))
    )
    assert with_marker > without - 0.5


@pytest.mark.parametrize("missing", ["scattered", "columns", "a channel"])
def test_missing_pixels_all_over_do_not_hide_the_noise(missing):
    rng = np.random.default_rng(0)
    noisy = SCENE + 0.06 * rng.standard_normal(SCENE.shape)
    places = {"scattered": rng.random(SCENE.shape) < 0.03, "columns": np.s_[:, ::20], "a channel": np.s_[..., 0]}
    noisy[places[missing]] = np.nan
    result = denoise(noisy, BLIND)
    assert np.array_equal(np.isnan(result), np.isnan(noisy)) and gain(result, noisy, SCENE) > 5


@pytest.mark.parametrize("offset", [0, 100])
@pytest.mark.parametrize("rate", [0.1, 0.5, 3])
def test_photons_are_not_lost(rate, offset):
    counts = np.random.default_rng(0).poisson(rate * 2 * gaussian_filter(SCENE[..., 0], 2))
    result = denoise((offset + counts).astype("u2"), BLIND).astype(int) - offset
    assert result.sum() == pytest.approx(counts.sum(), rel=0.05) and not np.array_equal(result, counts)


def test_a_span_may_be_any_two_numbers():
    noisy = (40_000 * SCENE[..., 1] - 20_000 + 900 * np.random.default_rng(0).standard_normal((128, 128))).astype("i2")
    expected = denoise(noisy, BLIND, span=(int(noisy.min()), int(noisy.max())))
    for span in ((noisy.min(), noisy.max()), np.percentile(noisy, [0, 100])):
        assert np.array_equal(denoise(noisy, BLIND, span=span), expected) and not np.array_equal(expected, noisy)


def test_tiles_share_one_measurement_and_leave_no_seam(monkeypatch):
    clean = skimage.data.coffee()[:256, :256] / 255
    noisy = clean + 0.1 * np.random.default_rng(0).standard_normal(clean.shape)
    whole = denoise(noisy, BLIND)
    monkeypatch.setattr(denoising, "TILE", 128)
    assert np.sqrt(np.mean((denoise(noisy, BLIND) - whole)[126:130] ** 2)) < 0.1 / 20


def test_blind_trains_on_no_test_image():
    sources = {each.path for run in Study("cpu").blind().values() for each in run.method.files()}
    study = Study("cpu")
    tested = {each.path for name in ("real", "polyu") for each in study.task(name).sources("test")}
    assert sources and not sources & tested and not any(path.startswith(("fmd", "cbsd68", "kodak")) for path in sources)


@pytest.mark.parametrize(
    ("kind", "channels", "is_white"),
    [("gaussian", 3, True), ("gaussian", 1, False), ("structured", 3, False), ("banding", 3, False)],
)
def test_only_white_noise_in_colour_goes_to_the_lean_network(kind, channels, is_white):
    clean = torch.from_numpy(SCENE).float().permute(2, 0, 1)[None, :channels]
    noisy = Noise(kind=kind, sigma=20).draw(clean)
    (noise,) = BLIND.network.measure([noisy[0]])
    assert units.is_white(units.shown(noisy, noise).summary).item() == is_white


def two_removers():
    general = load("blind-3").network.remover
    return TwoRemovers(general, narrowed(general, (16, 32)))


def test_a_mixed_batch_gives_what_each_image_gives_alone():
    removers, maps, summary = two_removers(), torch.randn(4, units.MAPS, 8, 8), torch.zeros(4, units.SUMMARY)
    summary[1::2] = 1
    chosen = [removers.white, removers.general] * 2
    alone = [remover(maps[index, None], summary[index, None]) for index, remover in enumerate(chosen)]
    assert torch.allclose(removers(maps, summary), torch.cat(alone), atol=1e-4)


def test_narrowing_drops_the_channels_that_do_nothing():
    remover, maps, summary = two_removers().general, torch.randn(2, units.MAPS, 8, 8), torch.zeros(2, units.SUMMARY)
    for block in (remover.body[0], remover.body[-1]):
        block.second.weight.data[:, ::2] = 0
    lean = narrowed(remover, (24, 24))
    assert lean.body[0].first.out_channels == lean.body[-1].first.out_channels == 24
    assert torch.allclose(lean(maps, summary), remover(maps, summary), atol=1e-4)


def test_a_step_on_white_noise_leaves_the_general_network_alone():
    trainer = Blind(start="blind-3", white=(16, 32)).trainer(torch.device("cpu"))
    removers = trainer.networks["denoiser"]
    before = copy.deepcopy(removers)
    maps, noise = torch.randn(2, units.MAPS, 8, 8), torch.randn(2, units.PIXEL, 8, 8)
    trainer.step(Lesson(maps, torch.zeros(2, units.SUMMARY), torch.ones(2, 1, 8, 8), noise))
    assert all(map(torch.equal, before.general.parameters(), removers.general.parameters()))
    assert not any(map(torch.equal, before.white.body.parameters(), removers.white.body.parameters()))
