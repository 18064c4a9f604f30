"""Spectral matching's second round recovers planted noise, and no spectral model rests on a real pair."""

import pytest
import torch
from scipy import ndimage
from torch.nn import functional as F

from denoise_lib import Study, load
from denoise_lib.data.pools import Pool
from denoise_lib.data.registry import File
from denoise_lib.data.sources import Bundled
from denoise_lib.data.tasks import Task
from denoise_lib.estimation.matching import match_noise
from denoise_lib.estimation.noise_fit import fit_noise
from denoise_lib.estimation.noise_model import NoiseModel
from denoise_lib.methods.spectral import ESTIMATOR, Spectral
from denoise_lib.methods.synthesis import Synthesised, calmed, varied
from denoise_lib.noise import Noise
from denoise_lib.runs.store import Store
from tests.helpers import CPU, ROOT
from tools.quoted import shipped_runs
from tools.restamp import wanted_runs


def wide_blur(images):
    return torch.from_numpy(ndimage.gaussian_filter(images.numpy(), (0, 0, 4, 4)))


def matched(*noisy, side=256, denoiser=wide_blur):
    model = NoiseModel(len(noisy[0]), len(noisy), levels=2**16 - 1).requires_grad_(False)
    model.stripes.fill_(-30)
    return match_noise(model, denoiser, noisy, side)


def drawn(noise, channels, region=0):
    cards = torch.full((1, channels, 256, 256), 0.5)
    return (noise.draw(cards, torch.tensor([region])) - cards)[0]


def neighbours(noise, dim):
    """The correlation between each pixel and the next one."""
    return ((noise * noise.roll(1, dim)).mean() / noise.square().mean()).item()


def test_colours_that_are_alike_in_coarse_grain_and_opposed_in_fine_grain_are_recovered():
    def at_two_scales(noise):
        coarse, fine = F.avg_pool2d(noise, 2), noise.diff(dim=1).diff(dim=2)
        return torch.stack([each.flatten(1).corrcoef()[0, 2] for each in (coarse, fine)])

    coarse, fine = F.avg_pool2d(torch.randn(1, 258, 258), 3, 1), torch.randn(1, 257, 257).diff(dim=1).diff(dim=2)
    true = 0.06 * coarse + 0.01 * fine * torch.tensor([1, 0, -1]).view(3, 1, 1) + 0.005 * torch.randn(3, 256, 256)
    found = drawn(matched(0.5 + true), 3)
    assert at_two_scales(true)[0] > 0.7 and at_two_scales(true)[1] < -0.7
    torch.testing.assert_close(at_two_scales(found), at_two_scales(true), atol=0.05, rtol=0)
    torch.testing.assert_close(found.std((1, 2)), true.std((1, 2)), atol=0, rtol=0.06)


def test_a_mosaic_is_recovered_and_is_drawn_in_every_position():
    levels = torch.tensor([[0.08, 0.02], [0.02, 0.02]])
    noise = matched(0.5 + levels.repeat(128, 128) * torch.randn(1, 256, 256))
    squares = torch.stack([F.pixel_unshuffle(drawn(noise, 1), 2).std((1, 2)) for _ in range(30)])
    torch.testing.assert_close(squares.sort().values.mean(0), levels.flatten().sort().values, atol=0, rtol=0.08)
    assert set(squares.argmax(1).tolist()) == {0, 1, 2, 3}


def test_each_region_keeps_the_direction_of_its_streaks():
    across = F.avg_pool2d(torch.randn(1, 128, 130), (1, 3), 1)
    noise = matched(0.5 + 0.05 * torch.cat([across, across.mT], 2), side=128)
    found = sorted([neighbours(drawn(noise, 1, region), dim) for dim in (1, 2)] for region in range(2))
    torch.testing.assert_close(torch.tensor(found), torch.tensor([[0, 2 / 3], [2 / 3, 0]]), atol=0.08, rtol=0)


def test_planting_undoes_a_denoiser_that_removes_too_much():
    def too_keen(images):
        return images.lerp(wide_blur(images), 1.1)

    noisy = 0.5 + 0.05 * torch.randn(1, 256, 256)
    assert (noisy - too_keen(noisy[None])).std() > 0.054
    assert drawn(matched(noisy, denoiser=too_keen), 1).std().item() == pytest.approx(0.05, rel=0.03)


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("side", [32, 48, 64, 81, 96, 112, 130])
def test_a_small_image_is_matched_at_its_level_or_not_at_all(side, channels):
    noise = matched(0.5 + 0.05 * torch.randn(channels, side, side))
    assert noise is not None or side < 96
    assert noise is None or drawn(noise, channels).std().item() == pytest.approx(0.05, rel=0.1)


def test_nothing_is_matched_where_no_noise_shows():
    assert matched(torch.full((3, 64, 64), 0.3), torch.zeros(3, 65, 99)) is None


@pytest.mark.parametrize(("kind", "is_kept"), [("banding", True), ("camera", False)])
def test_stripes_are_left_to_the_fitted_model(kind, is_kept):
    noisy = [Noise(kind=kind, sigma=20).draw(Bundled(name).load()) for name in ("astronaut", "rocket")]
    model = fit_noise(noisy, [Bundled("chelsea").load()], patches=100, steps=60)
    found = match_noise(model, wide_blur, noisy)
    assert (found is None) == is_kept


def test_variety_changes_each_crops_grain_and_keeps_its_level():
    noise = torch.randn(40, 1, 48, 48)
    changed = varied(noise, 1)
    torch.testing.assert_close(changed.std((1, 2, 3)), noise.std((1, 2, 3)))
    correlations = [neighbours(each, 2) for each in changed]
    assert min(correlations) < -0.2 and max(correlations) > 0.2
    torch.testing.assert_close(varied(noise, 0), noise, atol=1e-5, rtol=0)


def test_crops_favour_the_window_and_still_visit_the_rest():
    pool = Pool([torch.full((1, 32, 32), value) for value in (0.5, 0.1, 0.1, 0.1)], CPU)
    _, clean = Synthesised(pool, lambda crops: crops, window=(0.4, 0.6)).batch(400, 16, flip=True)
    assert 0.75 < (clean > 0.4).float().mean() < 0.95


def test_calming_takes_the_grain_and_leaves_the_edge():
    step = 0.4 + 0.2 * (torch.arange(64) >= 32).expand(1, 64, 64)
    calm = calmed(step + 0.01 * torch.randn(1, 64, 64), (0, 1))
    assert (calm - step).std() < 0.004 and (calm[..., 32] - calm[..., 31]).mean() > 0.18
    for window in ((0, 1), (0.8, 0.9)):
        assert torch.equal(calmed(step, window), step)


def test_the_target_keeps_its_share_of_the_noise():
    pool = Pool([torch.full((1, 32, 32), 0.4)], CPU)
    noisy, target = Synthesised(pool, lambda crops: crops + 0.1, kept=0.2).batch(2, 16, flip=True)
    assert noisy.mean().item() == pytest.approx(0.5) and target.mean().item() == pytest.approx(0.42)


@pytest.mark.needs("sidd_blocks")
def test_the_level_of_phone_noise_is_found_within_a_tenth_in_each_shot_of_the_validation_scene():
    task = Task(dataset="sidd_tuning")
    pairs = list(task.pairs())
    noisy, clean = (torch.stack([getattr(pair, side) for pair in pairs]) for side in ("noisy", "clean"))
    model, denoiser = fit_noise(list(noisy), task.unpaired(CPU).clean, patches=600), load("spectral-sidd")
    second = match_noise(model, denoiser, list(noisy))
    images = second.image
    imitated = second.draw(clean[images], torch.arange(len(images)))
    true, found = ((each - clean[images]).square().mean((1, 2, 3)) for each in (noisy[images], imitated))
    shots = images // 8
    torch.testing.assert_close(shots.bincount(found).sqrt(), shots.bincount(true).sqrt(), atol=0, rtol=0.1)
    assert len(shots.unique()) == 5
    used = model.share.nonzero()[:, 0]
    fitted = model.draw(clean[used], used)
    assert (fitted - clean[used]).std().item() == pytest.approx((noisy - clean)[used].std().item(), rel=0.1)


def ancestry(run):
    """A run, and the runs behind all the shipped weights that its training uses."""
    settings, shipped = dict(run.method), shipped_runs()
    names = [settings.get("start"), settings.get("estimator"), settings.get("noise_model") == "measured" and ESTIMATOR]
    assert all(load(name).config["run"] == shipped[name].id for name in names if name)
    return [run, *(earlier for name in names if name for earlier in ancestry(shipped[name]))]


def has_seen_a_real_pair(run):
    sees_pairs = run.method.paired and run.task.noise is None
    return sees_pairs or any(file.source == "sidd_blocks" for file in run.method.files())


def test_nothing_that_a_spectral_model_starts_from_has_seen_a_real_pair(no_data):
    runs = [run for run in wanted_runs(Store(ROOT / "results")).values() if isinstance(run.method, Spectral)]
    assert {run.task.dataset for run in runs} >= {"cbsd68", "sidd_blocks", "mayo_sample", "fmd_fields"}
    for run in runs:
        assert not any(map(has_seen_a_real_pair, ancestry(run))), run.id
    assert not any(map(has_seen_a_real_pair, ancestry(shipped_runs()["estimator"])))
    for name in ("blind", "autoencoder-sidd"):
        assert has_seen_a_real_pair(shipped_runs()[name])


@pytest.mark.parametrize("sigma", [15, 25, 50])
def test_the_gaussian_rows_train_on_cbsd432_alone(sigma, no_data):
    study = Study("cpu")
    for run in ancestry(study.spectral(study.task("gaussian", sigma))):
        files = [*run.task.sources("paired", "noisy", "clean", "validation"), *run.method.files()]
        assert all(isinstance(file, File) and file.source == "cbsd432" for file in files)
