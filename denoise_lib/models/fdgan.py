"""FDGAN's networks: the denoiser G_n2c, the renoiser G_c2n, and the discriminators D_C, D_T and D_S."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from denoise_lib import spectrum
from denoise_lib.filters import box_mean
from denoise_lib.models.layers import conv3


class ResidualUnit(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = conv3(width, width), conv3(width, width)

    def forward(self, features: Tensor) -> Tensor:
        # Working in place spares three copies of the features.
        change = self.second(self.first(features).relu_())
        return change.add_(features).relu_()


class Cascade(nn.Module):
    """Three stages. After each, a 1x1 convolution fuses the input with every stage's output so far."""

    def __init__(self, width: int, stage: Callable[[int], nn.Module]) -> None:
        super().__init__()
        self.stages = nn.ModuleList(stage(width) for _ in range(3))
        self.fusions = nn.ModuleList(nn.Conv2d(count * width, width, 1) for count in (2, 3, 4))

    def forward(self, features: Tensor) -> Tensor:
        collected = [features]
        for stage, fusion in zip(self.stages, self.fusions, strict=True):
            collected.append(stage(features))
            features = fusion(torch.cat(collected, 1)).relu_()
        return features


class Carn(nn.Module):
    """A cascade of cascades, with no skip from input to output."""

    mean: Tensor

    def __init__(self, width: int = 64) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor([0.4488, 0.4371, 0.4040]).view(3, 1, 1), persistent=False)
        self.head = conv3(3, width)
        self.body = Cascade(width, lambda width: Cascade(width, ResidualUnit))
        self.tail = conv3(width, 3)

    def forward(self, images: Tensor) -> Tensor:
        return self.tail(self.body(self.head(images - self.mean))) + self.mean


class InstanceNorm(nn.Module):
    """Instance norm with a learned scale and shift, and the unbiased variance that the released code uses."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.scale, self.shift = nn.Parameter(torch.ones(width)), nn.Parameter(torch.zeros(width))

    def forward(self, features: Tensor) -> Tensor:
        # The fused kernel divides by the biased variance, which is `ratio` times the unbiased one.
        ratio = 1 - 1 / (features.shape[-2] * features.shape[-1])
        return F.group_norm(features, len(self.scale), self.scale * math.sqrt(ratio), self.shift, 1e-5 * ratio)


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.layers = nn.Sequential()
        for _ in range(2):
            conv = nn.Conv2d(width, width, 3, padding=1, padding_mode="reflect")
            self.layers.extend([InstanceNorm(width), nn.LeakyReLU(0.2), conv])

    def forward(self, features: Tensor) -> Tensor:
        return features + self.layers(features)


class Renoiser(nn.Module):
    """A three-level U-Net with added skips. It has no random input. Sides must be multiples of 4."""

    def __init__(self, width: int = 32, blocks: int = 2) -> None:
        super().__init__()

        def stage(channels: int, *before: nn.Module) -> nn.Sequential:
            return nn.Sequential(*before, *(Block(channels) for _ in range(blocks)))

        def upsample(channels: int) -> nn.Module:
            return nn.ConvTranspose2d(2 * channels, channels, 3, stride=2, padding=1, output_padding=1)

        self.encode1 = stage(width, conv3(3, width))
        self.encode2 = stage(2 * width, nn.AvgPool2d(2), conv3(width, 2 * width))
        self.encode3 = stage(4 * width, nn.AvgPool2d(2), conv3(2 * width, 4 * width))
        self.up2, self.decode2 = upsample(2 * width), stage(2 * width)
        self.up1, self.decode1 = upsample(width), stage(width)
        self.tail = conv3(width, 3)

    def forward(self, images: Tensor) -> Tensor:
        full = self.encode1(images)
        half = self.encode2(full)
        half = self.decode2(half + self.up2(self.encode3(half)))
        return images + self.tail(self.decode1(full + self.up1(half)))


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
    With a `reach` above 0, the mean of the pixels within that reach takes the place of `centre`. Only fine detail is
    then left, so it cannot tell two small pools apart by their colours.
    """

    def __init__(self, channels: int, width: int = 64, centre: float = 0, gain: float = 1, reach: int = 0) -> None:
        super().__init__()
        self.centre, self.gain, self.reach = centre, gain, reach
        self.layers = nn.Sequential()
        for outputs, stride in ((width, 2), (2 * width, 2), (4 * width, 2), (8 * width, 1), (1, 1)):
            self.layers.extend([NormalisedConv(channels, outputs, stride), nn.LeakyReLU(0.2)])
            channels = outputs

    def forward(self, images: Tensor) -> Tensor:
        centre = box_mean(images, self.reach) if self.reach else self.centre
        return self.layers(self.gain * (images - centre))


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


class SolvedSpectralDiscriminator(SpectralDiscriminator):
    """D_S, kept at the least-squares optimum of its loss. The paper trains it by descent, which takes very long.

    Neighbouring rings rise and fall together, and what tells outputs from clean patches lies in their small
    differences. Descent finds those last. For features f with a 1 added, and targets t of 1 for clean and 0 for
    denoised, the best weights w solve (sum f f^T) w = sum t f.
    """

    MEMORY = 0.995
    """The share of both sums that is kept at each step, so they describe the last 200 steps."""
    RIDGE = 0.02
    """Added to the diagonal. It keeps the weights small until enough patches have been seen."""

    products: Tensor
    targets: Tensor

    def __init__(self, side: int, detached: bool = False) -> None:
        super().__init__(side, detached)
        size = self.linear.in_features + 1
        self.register_buffer("products", torch.zeros(size, size, dtype=torch.double))
        self.register_buffer("targets", torch.zeros(size, dtype=torch.double))
        self._set(self.targets)

    def _set(self, weights: Tensor) -> None:
        self.linear.weight.data.copy_(weights[:-1])
        self.linear.bias.data.copy_(weights[-1])

    @torch.no_grad()
    def solve(self, clean: Tensor, denoised: Tensor) -> None:
        """Add a batch of each kind to the sums, and take the best weights."""
        features = F.pad(spectral_features(torch.cat([clean, denoised])), (0, 1), value=1).double()
        self.products.mul_(self.MEMORY).add_(features.T @ features / len(clean))
        self.targets.mul_(self.MEMORY).add_(features[: len(clean)].mean(0))
        ridge = self.RIDGE * torch.eye(len(self.targets), device=features.device)
        self._set(torch.linalg.solve_ex(self.products + ridge, self.targets).result)
