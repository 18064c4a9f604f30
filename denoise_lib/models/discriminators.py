"""FDGAN's discriminators: two judge patches of pixels, and one judges the spectrum."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from denoise_lib import spectrum


class NormalisedConv(nn.Conv2d):
    """A 4x4 convolution divided by its largest singular value (spectral normalisation, Miyato et al. 2018).

    It scales the output, where torch's `spectral_norm` scales the weights, which on small patches are far larger.
    """

    left: Tensor

    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__(inputs, outputs, 4, stride, 1)
        self.register_buffer("left", F.normalize(torch.randn(outputs), dim=0))
        for _ in range(15):
            self.singular_value()

    def singular_value(self) -> Tensor:
        """The estimate after one more step of power iteration."""
        matrix = self.weight.permute(0, 2, 3, 1).flatten(1)  # a view, in the channels-last layout
        with torch.autocast("cuda" if matrix.is_cuda else "cpu", enabled=False):
            projected = matrix @ F.normalize(self.left @ matrix.detach(), dim=0)
        value = torch.linalg.vector_norm(projected)
        self.left.copy_((projected / value).detach())
        return value

    def forward(self, images: Tensor) -> Tensor:
        assert self.bias is not None
        output = F.conv2d(images, self.weight, None, self.stride, self.padding)
        return torch.addcmul(self.bias[:, None, None], output, 1 / self.singular_value())


class PatchDiscriminator(nn.Module):
    """A 70x70 PatchGAN with spectral normalisation: D_C on colour, D_T on grey.

    Spectral normalisation bounds its slope, so it responds weakly to faint noise. It sees `gain` * (image - `centre`).
    """

    def __init__(self, channels: int, width: int = 64, centre: float = 0, gain: float = 1) -> None:
        super().__init__()
        self.centre, self.gain = centre, gain
        self.layers = nn.Sequential()
        for outputs, stride in ((width, 2), (2 * width, 2), (4 * width, 2), (8 * width, 1), (1, 1)):
            self.layers.extend([NormalisedConv(channels, outputs, stride), nn.LeakyReLU(0.2)])
            channels = outputs

    def forward(self, images: Tensor) -> Tensor:
        return self.layers(self.gain * (images - self.centre))


def random_grey_weights(device: torch.device) -> Tensor:
    """The random colour shift: (3, 1, 1) weights within 0.1 of luma's, scaled to sum to 1."""
    draws = torch.rand(3, 1, 1, device=device)
    weights = torch.stack([low + 0.2 * draw for low, draw in zip((0.199, 0.487, 0.014), draws, strict=True)])
    return weights / weights.sum()


def spectral_features(images: Tensor) -> Tensor:
    """What D_S sees of square patches: the outer rings of the luma's log magnitude, scaled to [0, 1] per image."""
    transform = spectrum.centred_fft(spectrum.grey(images)[:, 0])
    log_magnitude = 0.5 * (transform.real.square() + transform.imag.square() + 1e-10).log()
    profile = spectrum.azimuthal_profile(log_magnitude)[:, 1:-2]  # the centre and the corners hold too few bins
    low, high = profile.amin(1, keepdim=True), profile.amax(1, keepdim=True)
    return spectrum.high_pass((profile - low) / (high - low).clamp_min(1e-3), images.shape[-1])


class SpectralDiscriminator(nn.Module):
    """D_S: one linear layer. When `detached`, as in the released code, no gradient passes back to the image."""

    def __init__(self, side: int, detached: bool = False) -> None:
        super().__init__()
        self.detached = detached
        self.linear = nn.Linear(spectrum.cut_radius(side), 1)

    def forward(self, images: Tensor) -> Tensor:
        return self.linear(spectral_features(images.detach() if self.detached else images))
