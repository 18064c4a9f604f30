"""Spectral matching: planted noise is recovered, and the noisy pool's originals are out of reach."""

import numpy as np
import pytest
import torch
from scipy import integrate, stats

from denoise_lib import StudyError, spectrum
from denoise_lib.data import ct
from denoise_lib.data.sources import Bundled
from denoise_lib.data.tasks import Task
from denoise_lib.estimation import clipping, likelihood, patches, tone
from denoise_lib.estimation.noise_fit import fit_noise
from denoise_lib.estimation.noise_model import NEAREST_BINS, RADII, NoiseModel
from denoise_lib.methods.muon import Muon
from denoise_lib.methods.spectral import NOISE_MODELS, Spectral
from denoise_lib.noise import Noise
from denoise_lib.runs.run import Run
from tests.helpers import CPU, TINY_SPECTRAL

SCENES = [Bundled(name).load() for name in ("astronaut", "rocket", "coffee")]
CLEAN = [Bundled(name).load() for name in ("chelsea", "stereo_motorcycle")]
CARDS = torch.full((64, 3, 64, 64), 0.5)


def planted(draw, count=250):
    return fit_noise([draw(scene) for scene in SCENES], CLEAN, patches=count)


def on_photographs(truth):
    pools = Task(dataset="cbsd_tuning", noise=truth).unpaired(CPU)
    return fit_noise(pools.noisy, pools.clean, patches=800)


@pytest.mark.parametrize(
    ("kind", "sigma", "fitted_to", "tolerance"),
    [
        ("gaussian", 25, "three images", 0.05),
        ("gaussian", 50, "three images", 0.05),
        ("banding", 20, "three images", 0.05),
        # These hold their power in a few frequencies, so three images are a small sample.
        ("bandpass", 20, "three images", 0.1),
        pytest.param("structured", 25, "a pool", 0.05, marks=pytest.mark.needs("cbsd432")),
    ],
)
def test_the_level_and_spectrum_of_planted_noise_are_recovered(kind, sigma, fitted_to, tolerance):
    truth = Noise(kind=kind, sigma=sigma)
    model = on_photographs(truth) if fitted_to == "a pool" else planted(truth.draw, 400)
    true, fitted = (draw(CARDS) - CARDS for draw in (truth.draw, model.draw))
    assert fitted.std().item() == pytest.approx(true.std().item(), rel=tolerance)
    assert (fitted.transpose(0, 1).flatten(1).corrcoef() - true.transpose(0, 1).flatten(1).corrcoef()).abs().max() < 0.2
    true, fitted = (spectrum.power(spectrum.windowed(each)).mean((0, 1)) for each in (true, fitted))
    # The share of the power that would have to move. Two draws of the same noise differ by about 0.05.
    assert (true / true.sum() - fitted / fitted.sum()).abs().sum() / 2 < 0.2


def test_brightness_and_correlation_between_channels_are_recovered():
    def draw(images):
        shared, own = torch.randn_like(images[..., :1, :, :]), torch.randn_like(images)
        return (255 * (images + 0.1 * (0.1 + images).sqrt() * (0.8 * shared + 0.6 * own)).clamp(0, 1)).round() / 255

    model = planted(draw)
    for value in (0.25, 0.7):
        noise = model.draw(CARDS - 0.5 + value) - value
        assert float(noise.std()) == pytest.approx(0.1 * (0.1 + value) ** 0.5, rel=0.1)
        assert float(noise.transpose(0, 1).flatten(1).corrcoef()[0, 2]) == pytest.approx(0.64, abs=0.07)


def test_each_image_gets_its_own_level():
    levels = (20, 28, 40)
    model = fit_noise([Noise(kind="gaussian", sigma=s).draw(SCENES[1]) for s in levels], CLEAN, patches=300)
    assert model.share.all()
    for index, level in enumerate(levels):
        assert float(255 * model.draw(CARDS, torch.full((len(CARDS),), index)).std()) == pytest.approx(level, rel=0.07)


@pytest.mark.parametrize("gamma", [1, 1.6, 2.2])
def test_a_planted_gamma_is_recovered(gamma):
    light = torch.rand(200, 1, 1, 1) * 0.3 + 0.1 + 0.05 * torch.randn(200, 1, 32, 32)
    toe = 0.1 if gamma > 1 else 0
    assert tone.fit_gamma((light.clamp_min(0) ** (1 / gamma) - toe).clamp(0, 1)) == pytest.approx(gamma, abs=0.25)


@pytest.mark.parametrize("gamma", [1.0, 1.3, 2.0])
def test_a_photograph_with_no_noise_comes_back_from_the_tone_curve(gamma):
    ramp = torch.arange(256) / 255
    assert torch.equal(tone.photographed(ramp, 0 * ramp, 0 * ramp, torch.tensor(gamma), 255), ramp)


def test_the_flat_control_keeps_the_level_the_brightness_curve_and_the_colours():
    model = NoiseModel(3, 1, levels=4096).requires_grad_(False)
    model.radial += torch.linspace(-4, -9, len(RADII)) + torch.tensor([[0], [-1], [-2]])
    model.stripes.fill_(-30)
    model.curve += torch.linspace(-0.5, 0.5, len(model.curve))
    for cards in (CARDS - 0.2, CARDS + 0.2):
        whole, flat = ((model.draw(cards, flat=each) - cards).transpose(0, 1) for each in (False, True))
        torch.testing.assert_close(flat.flatten(1).cov(), whole.flatten(1).cov(), rtol=0.05, atol=0)
        whole, flat = (each.diff(dim=3).var() / each.var() for each in (whole, flat))
        assert flat == pytest.approx(2, rel=0.02) and whole < 1.5  # white noise's neighbours are unrelated


def test_images_with_no_noise_to_see_are_refused():
    with pytest.raises(StudyError, match="no noise"):
        fit_noise([torch.full((3, 64, 64), 0.3)], CLEAN)


def test_the_listed_bins_are_the_nearest_to_each_knot():
    distances = (patches.RADIUS - torch.tensor(RADII)[:, None]).abs()
    assert torch.equal(distances.gather(1, torch.tensor(NEAREST_BINS)), distances.sort().values[:, :8])


def test_the_closed_forms_of_the_likelihood():
    samples = torch.randn(10**6).clamp(-0.5, 1.2)
    shares = torch.tensor([stats.norm.cdf(-0.5), stats.norm.sf(1.2)])
    assert float(clipping.clipped_variance(*shares)) == pytest.approx(samples.var().item(), rel=0.01)
    tail, scale = likelihood.TAIL, likelihood.TAIL_SCALE
    assert integrate.quad(lambda u: (tail + 1) * u / (tail * scale + u) * np.exp(-u), 0, 60)[0] == pytest.approx(
        1, abs=1e-3
    )
    measured = patches.periodogram(torch.randn(4000, 32, 32)).mean(0)
    torch.testing.assert_close(patches.leakage().sum(0), measured, rtol=0.1, atol=0)


@pytest.mark.parametrize("noise_model", NOISE_MODELS)
def test_training_cannot_reach_the_originals_of_the_noisy_pool(study, noise_model, monkeypatch):
    """With the noisy images held fixed, blacking out their originals changes no training batch."""
    run = study.spectral(study.task("gaussian"), noise_model=noise_model, first_round=1, fit_steps=4, **TINY_SPECTRAL)
    task, load = run.task, Bundled.load
    frozen = {item.name: task._noisy(item) for item in task.splits.noisy}
    monkeypatch.setattr(Task, "_noisy", lambda self, item, seed=0: frozen[item.name])

    def batch():
        torch.manual_seed(0)
        return torch.cat(run.method.batches(task, CPU, seed=0).batch(16, 32, True))

    first = batch()
    monkeypatch.setattr(Bundled, "load", lambda self: load(self) * (self.name not in frozen))
    assert torch.equal(first, batch())
    monkeypatch.setattr(Bundled, "load", lambda self: load(self) / 2)
    assert not torch.equal(first, batch())


def test_a_run_that_starts_from_shipped_weights_counts_their_time_and_names_them(study):
    further = Spectral(steps=1, batch=2, patch=32, patches=30, fit_steps=4, start="spectral-base")
    record = study.store.get(Run(task=study.task("gaussian"), method=further), "quick")
    assert record.train_seconds > further.inherited_seconds > 60 and record.psnr > 29
    assert further.checksums() != further.model_copy(update={"start": "spectral-awgn25"}).checksums()


def test_muon_takes_steps_of_one_size_in_every_direction():
    kernels = [torch.zeros(8, 4, 3, 3, requires_grad=True), torch.zeros(4, 4, 2, 2, requires_grad=True)]
    for kernel in kernels:
        kernel.grad = torch.randn_like(kernel) * torch.logspace(0, -1.5, len(kernel))[:, None, None, None]
    Muon(kernels, lr=1).step()
    for kernel in kernels:
        assert torch.linalg.svdvals(kernel.flatten(1)).sub(0.9).abs().max() < 0.35
        assert (kernel * kernel.grad).sum() < 0


def test_simulated_ct_noise_follows_the_dose_and_streaks_along_the_long_axis():
    rows, columns = np.ogrid[-128:128, -128:128]
    body = torch.from_numpy(np.hypot(rows / 50, columns / 120) < 1)[None] * 0.25
    noise, quarter = (
        (ct.low_dose(body, np.random.default_rng(0), dose) - body)[0, 108:148, 88:168] for dose in (1, 0.25)
    )
    assert float(quarter.std() / noise.std()) == pytest.approx(2, rel=0.1)
    assert noise.diff(dim=0).std() > 1.2 * noise.diff(dim=1).std()
