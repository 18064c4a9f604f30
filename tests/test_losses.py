import functools

import numpy as np
import pytest
import pytorch_msssim
import torch
from safetensors.torch import save_file
from skimage.metrics import structural_similarity
from torch import nn

from benchmarks.plain import stock_ssim
from denoise_lib import StudyError
from denoise_lib.losses import distances, structural
from denoise_lib.losses import fdgan as fdgan_losses
from denoise_lib.losses.perceptual import VggFeatures, pretrained_vgg, vgg_layers
from denoise_lib.methods.autoencoder import Autoencoder
from denoise_lib.models.fdgan import PatchDiscriminator, Renoiser, SpectralDiscriminator


def perceptual(form):
    def loss(output, target):
        features = VggFeatures("timm/vgg16.tv_in1k", form)
        return distances.l2(features(output), features(target))

    return loss


EVERY_LOSS = distances.LOSSES | {
    "padded ssim": fdgan_losses.ssim,
    "released frequency": fdgan_losses.released_frequency,
    "background": lambda a, b: fdgan_losses.background(a, b, with_blur=True),
    "squared tv": lambda a, b: fdgan_losses.total_variation(a, squared=True),
    "tv": lambda a, b: fdgan_losses.total_variation(a, squared=False),
    "cycle": lambda a, b: distances.l1(Renoiser(4, 1)(a), b),
    "patch gan": lambda a, b: fdgan_losses.adversarial(PatchDiscriminator(3, 4)(a)),
    "spectral gan": lambda a, b: fdgan_losses.adversarial(SpectralDiscriminator(36)(a)),
    **{f"{form} vgg": perceptual(form) for form in ("published", "released", "study")},
}


@pytest.mark.parametrize("name", EVERY_LOSS)
def test_gradients_are_finite_on_flat_black_identical_and_opposite_images(name, offline_vgg):
    photo = torch.rand(1, 3, 36, 36)
    flat, black = torch.full_like(photo, 0.5), torch.zeros_like(photo)
    cases = [(flat, flat), (black, black), (photo, photo), (flat, photo), (photo, black), (photo, 1 - photo)]
    # Both as one batch and one by one, since some losses normalise over the batch.
    for output, target in [map(torch.cat, zip(*cases, strict=True)), *(() if "vgg" in name else cases)]:
        output = output.clone().requires_grad_()
        loss = EVERY_LOSS[name](output, target)
        loss.backward()
        assert loss.isfinite() and output.grad.isfinite().all()


@pytest.mark.parametrize("name", distances.LOSSES)
def test_distance_grows_with_the_error(name):
    target, error = torch.rand(2, 3, 40, 40), torch.randn(2, 3, 40, 40)
    values = [distances.LOSSES[name](target + size * error, target) for size in (0, 0.02, 0.1)]
    assert values[0] < values[1] < values[2]


def test_released_frequency_loss_can_rise_as_the_error_shrinks():
    error = torch.randn(1, 3, 32, 32)
    assert fdgan_losses.released_frequency(0.1 * error, 0 * error) > fdgan_losses.released_frequency(
        0.1 * error + 1, 0 * error
    )
    assert fdgan_losses.released_frequency(0.001 * error, 0 * error) > 0.2


def test_frequency_loss_is_equation_4():
    a, b = torch.rand(2, 1, 3, 20, 27).double()
    assert fdgan_losses.frequency(a, b) == pytest.approx(np.log1p(np.abs(np.fft.fft2(a) - np.fft.fft2(b)).mean()))


def test_padded_ssim_is_scikit_images_on_padded_images():
    a = torch.rand(1, 3, 30, 41)
    b = a + 0.2 * torch.randn_like(a)
    padded = (np.pad(each[0].double().numpy(), [(0, 0), (5, 5), (5, 5)]) for each in (a, b))
    wang = {"gaussian_weights": True, "use_sample_covariance": False, "data_range": 1, "channel_axis": 0}
    assert 1 - fdgan_losses.ssim(a, b).item() == pytest.approx(structural_similarity(*padded, **wang), abs=1e-5)
    assert fdgan_losses.ssim(a, b).item() == pytest.approx(stock_ssim(a, b).item(), abs=1e-5)


@pytest.mark.parametrize(
    ("name", "deepest", "length"),
    [("vgg19", False, 20), ("vgg19", True, 35), ("vgg16", False, 18), ("vgg16", True, 29)],
)
def test_vgg_ends_at_the_named_convolution(name, deepest, length):
    with torch.device("meta"):
        layers = vgg_layers(f"timm/{name}.tv_in1k", deepest)
    assert len(layers) == length and layers[-1].out_channels == 512


def test_vgg_weights_that_are_downloaded_are_read_without_asking_the_hub(tmp_path, monkeypatch):
    name, path = "timm/vgg16.tv_in1k", tmp_path / "model.safetensors"
    saved = vgg_layers(name, deepest=False).state_dict()
    save_file({f"features.{key}": value for key, value in saved.items()}, path)
    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_: str(path))
    monkeypatch.setattr("huggingface_hub.hf_hub_download", None)
    torch.testing.assert_close(pretrained_vgg(name, deepest=False).state_dict(), saved)


@pytest.mark.parametrize(("size", "window"), [((33, 47), 3), ((48, 48), 3), ((65, 96), 5), ((128, 97), 7)])
def test_ssim_and_ms_ssim_are_pytorch_msssims(size, window):
    a = torch.rand(2, 3, *size).double()
    b = 0.9 * a + 0.1 * torch.randn_like(a)
    assert abs(1 - structural.ssim(a, b) - pytorch_msssim.ssim(a, b, 1, win_size=7)) < 1e-4
    assert abs(1 - structural.ms_ssim(a, b) - pytorch_msssim.ms_ssim(a, b, 1, win_size=window)) < 1e-4


def name_of(loss):
    return Autoencoder(loss=loss).loss


SCALE = 1.0


def helper(error):
    return SCALE * error.abs().mean()


def test_a_users_loss_is_renamed_by_anything_that_it_uses(monkeypatch):
    def mine(output, target, power=1):
        return helper(output - target) ** power

    def scaled(factor):
        return lambda output, target: factor * mine(output, target)

    class Weighted(nn.Module):
        def __init__(self, weight):
            super().__init__()
            self.register_buffer("weight", torch.tensor(weight))

        def forward(self, output, target):
            return self.weight * helper(output - target)

    def names():
        losses = mine, scaled(1), scaled(2), functools.partial(mine, power=2), Weighted(1.0), Weighted(2.0)
        return [name_of(loss) for loss in losses]

    before = names()
    assert names() == before
    monkeypatch.setitem(globals(), "SCALE", 2.0)
    assert len({*before, *names()}) == 12


def test_a_private_attribute_renames_a_loss():
    class Smooth(nn.Module):
        def __init__(self, eps):
            super().__init__()
            self._eps = eps

    assert name_of(Smooth(0.1)) == name_of(Smooth(0.1)) != name_of(Smooth(0.2))


def test_a_loss_that_changed_after_its_run_was_made_does_not_train(study, monkeypatch):
    run = study.autoencoder(study.task("gaussian"), loss=lambda output, target: helper(output - target))
    monkeypatch.setitem(globals(), "SCALE", 2.0)
    with pytest.raises(StudyError, match="has changed since"):
        study.records({"mine": run})


def test_a_loss_with_no_source_is_known_by_its_bytecode():
    texts = ("lambda a, b: (a - b).mean()", "lambda a, b: (a - b).mean()", "lambda a, b: (a + b).mean()")
    first, same, other = (name_of(eval(text)) for text in texts)
    assert first == same != other
