import pytest
import torch
from torch.nn import functional as F

from benchmarks.plain import PlainTrainer
from denoise_lib.methods.autoencoder import Autoencoder
from denoise_lib.methods.fdgan import RECIPES, Fdgan, FdganTrainer
from denoise_lib.methods.training import rate_factor
from denoise_lib.models.baselines import FfdNet
from denoise_lib.models.fdgan import InstanceNorm, NormalisedConv, PatchDiscriminator, random_grey_weights
from denoise_lib.models.layers import count_parameters
from denoise_lib.models.model import build
from tests.helpers import CPU, TINY_FDGAN

NO_TERMS = {f"w_{name}": 0 for name in Fdgan().loss_weights}


def test_parameter_counts_at_paper_size():
    networks = Fdgan(w_vgg=0).trainer(CPU).networks
    assert {name: count_parameters(network) for name, network in networks.items()} == {
        "denoiser": 816_451,
        "renoiser": 1_148_675,
        "clean": 2_764_737,
        "texture": 2_762_689,
        "spectral": 46,
    }
    assert count_parameters(build(**Autoencoder().architecture)) == 520_515
    assert count_parameters(build(**Autoencoder(skips=False).architecture)) == 520_515
    assert count_parameters(FfdNet(25)) == 852_108


def test_patch_discriminator_scores_14_by_14_patches():
    assert PatchDiscriminator(3, width=2)(torch.rand(1, 3, 128, 128)).shape == (1, 1, 14, 14)


def test_with_a_reach_the_patch_discriminator_is_blind_to_a_tint():
    images = torch.rand(1, 3, 32, 32)
    both = torch.cat([images, images + torch.tensor([0.3, 0, -0.2]).view(3, 1, 1)])
    for reach in (0, 3):
        plain, tinted = PatchDiscriminator(3, width=2, gain=10, reach=reach)(both)
        assert torch.allclose(plain, tinted, atol=1e-5) == bool(reach)


def test_normalised_conv_divides_by_the_largest_singular_value():
    layer, images = NormalisedConv(3, 5, stride=2).double(), torch.rand(2, 3, 8, 8).double()
    for _ in range(500):
        layer.singular_value()
    weight = layer.weight / torch.linalg.matrix_norm(layer.weight.flatten(1), 2)
    outputs = layer(images), F.conv2d(images, weight, layer.bias, 2, 1)
    torch.testing.assert_close(*outputs)
    torch.testing.assert_close(*(torch.autograd.grad(each.square().sum(), layer.weight) for each in outputs))


def test_instance_norm_uses_the_unbiased_variance():
    x = 0.01 * torch.randn(2, 3, 4, 4)
    expected = (x - x.mean((2, 3), keepdim=True)) / (x.var((2, 3), keepdim=True) + 1e-5).sqrt()
    torch.testing.assert_close(InstanceNorm(3)(x), expected)


def test_colour_shift_varies_and_keeps_brightness():
    weights = torch.stack([random_grey_weights(CPU).flatten() for _ in range(200)])
    torch.testing.assert_close(weights.sum(1), torch.ones(200))
    assert weights.mean(0).tolist() == pytest.approx([0.299, 0.587, 0.114], abs=0.02) and weights.std(0).min() > 0.03


def test_without_skips_a_dead_middle_layer_cuts_the_input_off():
    def depends_on_input(skips):
        network = build("autoencoder", width=8, skips=skips)
        network.decoder[6].weight.data.zero_()
        return not torch.equal(*(network(torch.rand(1, 3, 8, 8)) for _ in range(2)))

    assert depends_on_input(skips=True) and not depends_on_input(skips=False)


def denoiser_gradient(**settings):
    torch.manual_seed(0)
    trainer = Fdgan(**TINY_FDGAN | NO_TERMS | settings).trainer(CPU)
    trainer.step(tuple(torch.rand(2, 2, 3, 24, 24)))
    gradients = [each.grad for each in trainer.networks["denoiser"].parameters() if each.grad is not None]
    return sum(each.abs().sum() for each in gradients)


@pytest.mark.parametrize("term", NO_TERMS)
def test_each_terms_gradient_reaches_the_generator_in_proportion_to_its_weight(term, offline_vgg):
    gradients = [denoiser_gradient(**{term: weight}) for weight in (1, 3)]
    assert gradients[0] > 0 and gradients[1] / gradients[0] == pytest.approx(3, rel=1e-3)


def test_the_released_spectral_discriminator_never_reaches_the_generator():
    alone = denoiser_gradient(w_tv=1)
    assert denoiser_gradient(w_tv=1, w_spectral=1) != alone
    assert denoiser_gradient(w_tv=1, w_spectral=1, **RECIPES["released"]) == alone


def test_recipes_differ_in_exactly_the_terms_on_which_paper_and_code_disagree(offline_vgg):
    batch, losses = tuple(torch.rand(2, 2, 3, 24, 24)), {}
    for recipe, settings in RECIPES.items():
        torch.manual_seed(0)
        losses[recipe] = Fdgan(**TINY_FDGAN, **settings).trainer(CPU).step(batch)

    def changed(recipe):
        return {name for name, value in losses[recipe].items() if value != losses["study"][name]}

    assert changed("published") == {"vgg", "tv", "background"}
    assert changed("released") == {"vgg", "frequency"}


def test_the_tuned_step_computes_the_plain_steps_losses(offline_vgg):
    batch, losses = tuple(torch.rand(2, 2, 3, 24, 24)), []
    for kind in (PlainTrainer, FdganTrainer):
        torch.manual_seed(0)
        trainer = kind(Fdgan(**TINY_FDGAN), CPU)
        losses.append([{name: loss.item() for name, loss in trainer.step(batch).items()} for _ in range(3)][-1])
    assert losses[1] == pytest.approx(losses[0], rel=0.01)


def test_the_papers_schedules():
    epochs = [rate_factor(Fdgan(), 2400 * epoch) for epoch in (0, 70, 71, 85, 99)]
    assert epochs == pytest.approx([1, 1, 29 / 30, 0.5, 1 / 30])
    epochs = [rate_factor(Autoencoder(), 200 * epoch) for epoch in (0, 119, 120, 179, 180)]
    assert epochs == pytest.approx([1, 1, 0.1, 0.1, 0.01])
