"""The FDGAN step as one would first write it, with the same networks and the same losses as the library's."""

import pytorch_msssim
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.parametrizations import spectral_norm

from denoise_lib import spectrum
from denoise_lib.data.pools import Batch
from denoise_lib.losses.fdgan import discriminator
from denoise_lib.losses.perceptual import VggFeatures
from denoise_lib.methods.base import descend
from denoise_lib.methods.fdgan import Fdgan, FdganTrainer
from denoise_lib.models.fdgan import NormalisedConv, random_grey_weights


def looped_features(images: Tensor) -> Tensor:
    """`spectral_features`, one image at a time."""
    side, rows = images.shape[-1], []
    offsets = torch.arange(side, device=images.device) - side // 2
    ring = (offsets[:, None] ** 2 + offsets**2).float().sqrt().long().flatten()
    for image in images:
        transform = spectrum.centred_fft(spectrum.grey(image)[0])
        magnitude = (transform.real**2 + transform.imag**2 + 1e-10).sqrt().log().flatten()
        counts = ring.bincount()
        profile = (magnitude.new_zeros(len(counts)).index_add(0, ring, magnitude) / counts)[1:-2]
        rows.append(spectrum.high_pass((profile - profile.min()) / (profile.max() - profile.min()), side))
    return torch.stack(rows)


def stock_ssim(renoised: Tensor, noisy: Tensor) -> Tensor:
    return 1 - pytorch_msssim.ssim(F.pad(renoised, [5] * 4), F.pad(noisy, [5] * 4), data_range=1.0)


def stock_conv(layer: NormalisedConv) -> nn.Module:
    """The same layer, in the same state, through torch's own spectral normalisation."""
    with torch.random.fork_rng([]):
        conv = nn.Conv2d(layer.in_channels, layer.out_channels, 4, layer.stride[0], 1)
        conv.load_state_dict({"weight": layer.weight, "bias": layer.bias})
        normalised = spectral_norm(conv).to(layer.weight.device)
    right = F.normalize(layer.left @ layer.weight.detach().flatten(1), dim=0)
    normalised.get_buffer("parametrizations.weight.0._v").copy_(right)
    return normalised


class PlainTrainer(FdganTrainer):
    """Eager float32 in the default layout, with stock Adam, SSIM and spectral norm, and no frozen discriminator."""

    def __init__(self, settings: Fdgan, device: torch.device) -> None:
        super().__init__(settings, device)
        self.networks.to(memory_format=torch.contiguous_format)
        for name in ("clean", "texture"):
            layers = self.discriminators[name].get_submodule("layers")
            for index, layer in list(layers.named_children()):
                if isinstance(layer, NormalisedConv):
                    layers.set_submodule(index, stock_conv(layer))
        self.ssim = stock_ssim
        self.forward = dict(self.networks.items())
        if settings.w_vgg:
            self.forward["vgg"] = VggFeatures(settings.vgg, settings.perceptual, settings.vgg_pretrained).to(device)
        linear = self.discriminators["spectral"].get_submodule("linear")
        self.forward["spectral"] = lambda images: linear(looped_features(images))
        self.optimisers = [
            torch.optim.Adam(self.optimisers[0].param_groups[0]["params"], settings.lr),
            torch.optim.Adam(
                self.discriminators.parameters(), settings.discriminator_lr, (0.5, 0.999), weight_decay=1e-4
            ),
            *self.optimisers[2:],  # Muon, which torch does not have for kernels
        ]

    def step(self, batch: Batch) -> dict[str, Tensor]:
        noisy, clean = (images.contiguous() for images in batch)
        denoised = self.forward["denoiser"](noisy)
        grey_weights = random_grey_weights(noisy.device)
        real, fake = self.judge(clean, grey_weights), self.judge(denoised.detach(), grey_weights)
        judged = {f"d_{name}": discriminator(real[name], fake[name]) for name in real}
        descend(torch.stack(list(judged.values())).sum(), self.optimisers[1])
        losses = self.generator_losses(noisy, denoised, grey_weights)
        total = torch.stack([self.weights[name] * loss for name, loss in losses.items()]).sum()
        descend(total, self.optimisers[0], *self.optimisers[2:])
        return judged | losses
