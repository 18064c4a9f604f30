"""The baselines of FDGAN's tables."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from denoise_lib import StudyError, denoise, load, metrics
from denoise_lib.data.sources import Bundled
from denoise_lib.data.tasks import Pair, Task
from denoise_lib.methods import bm3d as block_matching
from denoise_lib.methods.baselines import Noise2Noise, Noise2Void, blind_spots
from denoise_lib.methods.bm3d import BlockMatching, noise_power
from denoise_lib.methods.dip import DeepImagePrior
from denoise_lib.models.layers import count_parameters
from denoise_lib.models.model import Model, build, through_window
from denoise_lib.noise import Noise
from denoise_lib.runs import loop
from denoise_lib.runs.scoring import score, scored_items
from denoise_lib.study.study import BASELINES
from tests.helpers import CPU, same_weights
from tests.test_devices import META, data_on
from tests.test_runs import interrupt

CLEAN = Bundled("coffee").load()[None, :, 100:164, 200:264]
EACH = pytest.mark.parametrize("name", BASELINES)


@pytest.mark.parametrize(
    ("network", "count"),
    [
        # Counted from the authors' weights or public ports. DnCNN's has its 18 batch norms folded into biases.
        ("dncnn", 668_227 + 18 * 64),
        ("ffdnet", 852_108),
        ("rednet", 1_037_507),
        ("redcnn", 1_848_865),
        ("noise2noise", 991_203),
        ("lir", 5_390_848 + 5_758_723),
    ],
)
def test_the_default_size_is_the_published_one(network, count):
    (method,) = [each for each in BASELINES.values() if each.name == network]
    with torch.device("meta"):
        assert count_parameters(build(**method().architecture)) == count
    assert not method().title.endswith("-small") and method(width=8).title.endswith("-small")


@EACH
@pytest.mark.parametrize("shape", [(1, 1), (5, 70, 3), (37, 53, 3)])
def test_any_size_comes_back_as_it_went_in(name, shape):
    model = Model(build(**BASELINES[name](width=4).architecture)).eval()
    output = denoise(np.random.default_rng(0).random(shape), model)
    assert output.shape == shape and np.isfinite(output).all()


@EACH
def test_a_step_at_the_published_size_stays_on_its_device(name, offline_vgg, monkeypatch):
    monkeypatch.setattr(torch.optim.Adam, "step", lambda self: None)  # it has no fused kernel for meta
    batch = [each.new_empty(2, 3, 64, 64) for each in data_on(META).batch(2, 32, flip=True)]
    assert all(loss.is_meta for loss in BASELINES[name]().trainer(META).step(batch).values())


# If one of these fails, the maths has changed, and the committed records with it.
PINNED = {
    "DnCNN": 0.012893,
    "FFDNet": 0.13324,
    "RedNet-30": 0.008908,
    "RED-CNN": 0.0092924,
    "Noise2Noise": 0.083791,
    "Noise2Void": 0.03118,
    "LIR": 8.7789,
}


@EACH
def test_it_resumes_exactly_loads_again_and_is_pinned(name, study, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "HISTORY_ROWS", 2)
    size = {"width": 4, "depth": {"DnCNN": 8, "FFDNet": 6, "RedNet-30": 5}.get(name)}
    run = study.baseline(name, study.task("gaussian"), steps=4, lr=1e-2, **size).model_copy(update={"subset": 2})
    unbroken = replace(study.store, out=tmp_path / "unbroken")
    record = unbroken.get(run, "quick")
    interrupt(study.store, run, monkeypatch, at=2)
    assert study.store.get(run, "quick").scores == record.scores
    assert same_weights(unbroken.model_path(run), study.store.model_path(run))
    assert score(load(unbroken.model_path(run)), run.task.pairs()).psnr == record.scores.psnr
    losses = sum(value for key, value in record.history[-1].items() if key not in ("step", "validation_psnr"))
    assert losses == pytest.approx(PINNED[name], rel=5e-3)


@pytest.mark.parametrize("name", ["DnCNN", "Noise2Noise"])
def test_a_paired_rival_gets_the_pairs_of_the_noisy_pool_alone(name, study):
    task = study.task("gaussian")
    for make, items in ((study.rival, task.splits.noisy), (study.baseline, task.splits.paired)):
        batches = make(name, task).method.batches(task, CPU, 0)
        pool = getattr(batches, "pairs", batches).pool
        assert all(torch.allclose(image, item.clean.load()) for image, item in zip(pool, items, strict=True))


def test_blind_spots_hide_one_value_in_each_square_behind_a_neighbour():
    images = torch.arange(2 * 3 * 32 * 32.0).view(2, 3, 32, 32)
    hidden, mask = blind_spots(images, spacing=4)
    assert (torch.nn.functional.avg_pool2d(mask, 4) == 1 / 16).all() and not torch.equal(mask[:, 0], mask[:, 1])
    assert torch.equal(hidden[mask == 0], images[mask == 0]) and (hidden != images)[mask == 1].float().mean() > 0.85
    assert (hidden // 32 - images // 32).abs().max() == 2 == (hidden % 32 - images % 32).abs().max()


def test_the_three_equal_channels_of_a_grey_image_hide_the_same_values():
    grey, colour = torch.rand(1, 1, 32, 32).expand(-1, 3, -1, -1), torch.rand(1, 3, 32, 32)
    hidden, mask = blind_spots(torch.cat([grey, colour]), spacing=4)
    assert (hidden[0] == hidden[0, 0]).all() and (mask[0] == mask[0, 0]).all() and mask[0, 0].sum() == 64
    assert not torch.equal(mask[1, 0], mask[1, 1])


def test_noise2void_never_reads_a_clean_image():
    losses = Noise2Void(width=4).trainer(CPU).step((CLEAN, torch.full_like(CLEAN, torch.nan)))
    assert losses["loss"].isfinite()


def test_noise2noise_sees_two_independent_draws_and_refuses_real_noise(study):
    first, second = Noise2Noise().batches(study.task("gaussian", 5), CPU, 0).batch(64, 32, flip=True)
    assert 255 * (first - second).std() == pytest.approx(5 * 2**0.5, rel=0.05)
    with pytest.raises(StudyError, match="two noisy copies"):
        Noise2Noise().batches(Task(dataset="sidd_blocks"), CPU, 0)


def test_a_window_is_stretched_and_what_lies_outside_it_is_kept():
    images = torch.tensor([0.1, 0.25, 0.3, 0.9])
    torch.testing.assert_close(through_window(lambda x: 1 - x, images, (0.2, 0.4)), torch.tensor([0.1, 0.35, 0.3, 0.9]))


def test_deep_image_prior_gains_and_repeats_itself():
    noisy = Noise(kind="gaussian", sigma=50).frozen(CLEAN, "a")
    denoiser = DeepImagePrior(steps=60, width=12, inputs=4, scales=2, block=2, muon_lr=0.02).denoiser(None, CPU)
    first, second = denoiser(noisy.expand(2, -1, -1, -1)).chunk(2)
    assert torch.equal(first, second) and metrics.psnr(first, CLEAN) > metrics.psnr(noisy, CLEAN) + 3


def test_the_spectrum_that_bm3d_is_told_is_the_planted_one():
    grey = torch.full((3, 512, 512), 0.5)
    power = noise_power([Pair("", Noise(kind="gaussian", sigma=10).frozen(grey, "a"), grey)], (0, 1), per_grain=False)
    torch.testing.assert_close(255 * power.sqrt(), torch.full_like(power, 10), rtol=0.2, atol=0)
    assert 255 * power.mean().sqrt() == pytest.approx(10, rel=0.01)


def test_bm3d_equals_its_packages_colour_form_and_gains_from_the_spectrum(study):
    bm3d = pytest.importorskip("bm3d", reason="needs the extra `bm3d`")
    white, blotchy = study.task("gaussian"), study.task("structured")
    noisy = white.noise.frozen(CLEAN, "a")
    theirs = torch.from_numpy(bm3d.bm3d_rgb(noisy[0].permute(1, 2, 0).numpy(), 25 / 255)).permute(2, 0, 1).clamp(0, 1)
    ours = BlockMatching().denoiser(white, CPU)(noisy)
    assert metrics.psnr(ours, CLEAN) == pytest.approx(metrics.psnr(theirs[None], CLEAN), abs=0.3)
    noisy = blotchy.noise.frozen(CLEAN, "a")
    plain, told = (
        metrics.psnr(BlockMatching(spectrum=each).denoiser(blotchy, CPU)(noisy), CLEAN) for each in (False, True)
    )
    assert told > plain + 1


def test_without_its_package_bm3d_stops_before_any_work(study, monkeypatch):
    monkeypatch.setattr(block_matching, "find_spec", lambda name: None)
    with pytest.raises(StudyError, match="pip install bm3d"):
        study.announce({"a": study.bm3d(study.task("gaussian"))})


@pytest.mark.needs("sidd_blocks")
def test_a_subset_holds_the_images_that_figures_show(study):
    task = Task(dataset="sidd_blocks")
    shown = {crop.image for crop in study.store.find(study.noisy_input(task))[0].scores.crops}
    two, eight = ({item.name for item in scored_items(task, count)} for count in (2, 8))
    assert shown == two < eight and len(eight) == 8
