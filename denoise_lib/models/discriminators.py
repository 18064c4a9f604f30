"""FDGAN's discriminators: two judge patches of pixels, and one judges the spectrum."""

import torch
from torch import Tensor, nn
from torch.nn.utils.parametrizations import spectral_norm

from denoise_lib import spectrum


class PatchDiscriminator(nn.Module):
    """A 70x70 PatchGAN with spectral normalisation: D_C on colour, D_T on grey.

    Spectral normalisation bounds its slope, so it responds weakly to faint noise. It sees `gain` * (image - `centre`).
    """

    def __init__(self, channels: int, width: int = 64, centre: float = 0, gain: float = 1) -> None:
        super().__init__()
        self.centre, self.gain = centre, gain
        self.layers = nn.Sequential()
        for outputs, stride in ((width, 2), (2 * width, 2), (4 * width, 2), (8 * width, 1), (1, 1)):
            self.layers.extend([spectral_norm(nn.Conv2d(channels, outputs, 4, stride, 1)), nn.LeakyReLU(0.2)])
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
