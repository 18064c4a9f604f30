"""The noise that spectral matching fits: filtered white noise, mixed between channels and scaled by brightness."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from denoise_lib.estimation.tone import photographed
from denoise_lib.spectrum import frequencies, opponent

RADII = (0, 0.016, 0.031, 0.047, 0.0625, 0.094, 0.125, 0.19, 0.25, 0.35, 0.5, 0.71)
"""The frequencies, in cycles per pixel, at which a radial spectrum has its knots."""
NEAREST_BINS = (
    (0, 16, 526, 17, 527, 1, 509, 33),
    (0, 16, 526, 17, 527, 1, 509, 33),
    (0, 16, 526, 17, 527, 1, 509, 33),
    (17, 527, 1, 509, 33, 526, 16, 0),
    (1, 509, 33, 510, 18, 34, 528, 17),
    (2, 492, 50, 19, 493, 529, 51, 511),
    (67, 3, 475, 20, 68, 476, 530, 53),
    (22, 102, 532, 442, 101, 5, 441, 103),
    (135, 7, 407, 136, 534, 24, 428, 122),
    (188, 94, 44, 468, 378, 358, 174, 520),
    (271, 15, 542, 272, 32, 49, 421, 525),
    (287, 304, 286, 270, 321, 253, 285, 303),
)
"""For each of the RADII, the eight bins of `patches.periodogram` that lie nearest to it, nearest first. Many bins lie
equally near, and a sort would choose other ones on another system, so they are written out."""
DETAIL_KNOTS, STRIPE_KNOTS, BRIGHTNESS_KNOTS = 33, 5, 9
"""A curve is held as its values at a few points, its knots, and is straight between them. These are their numbers."""


def interpolated(knots: Tensor, positions: Tensor) -> Tensor:
    """Values (..., K) joined by straight lines, at fractional `positions` from 0 to K - 1."""
    positions = positions.clamp(0, knots.shape[-1] - 1)
    below = positions.detach().long().clamp(max=knots.shape[-1] - 2)
    return torch.lerp(knots[..., below], knots[..., below + 1], positions - below)


class NoiseModel(nn.Module):
    """light(noisy) = light(clean) + gain(clean) * mixing @ fields. Then noisy is clipped, and rounded to 1 / `levels`.

    Each of the `channels` fields is Gaussian, with its own two-dimensional spectrum. Noise that is symmetric before a
    camera's tone curve is skewed after it, and darkens the image on average; `gamma` models that. Each of the `images`
    departs a little from the shared parameters, and a draw imitates one of them, chosen by its `share`.

    The parameters, all in natural logarithms but `mixing` and `crosstalk`:

        radial     each field's power at the frequencies RADII
        detail     its departure from that, on a square grid over the spectrum
        stripes    the power of offsets that are the same along a whole row, and along a whole column
        mixing     how much of each field goes into each channel
        curve      the noise's scale from black to white
        crosstalk  from 0, if the scale follows a channel's own value, to 1, if it follows the channels' mean
        each       one image's departures: in scale (`level`), in how fast that rises with brightness (`slope`), in the
                   scale of each channel (`tint`) and of each field (`field`), and towards fine grain (`tilt`)

    An argument named `image` holds, for each crop of a batch, the index of the image whose departures it takes.
    """

    gamma: Tensor
    share: Tensor
    radii: Tensor

    def __init__(self, channels: int, images: int, levels: int = 255) -> None:
        super().__init__()
        self.channels, self.levels = channels, levels
        self.register_buffer("gamma", torch.ones(()))
        self.register_buffer("share", torch.ones(images))
        self.register_buffer("radii", torch.tensor(RADII), persistent=False)
        self.mixing = nn.Parameter(opponent(channels).T.clone())
        self.radial = nn.Parameter(torch.zeros(channels, len(RADII)))
        self.detail = nn.Parameter(torch.zeros(channels, DETAIL_KNOTS, DETAIL_KNOTS))
        self.stripes = nn.Parameter(torch.zeros(2, channels, STRIPE_KNOTS))
        self.curve = nn.Parameter(torch.zeros(BRIGHTNESS_KNOTS))
        self.crosstalk = nn.Parameter(torch.zeros(()))
        widths = {"level": 1, "slope": 1, "tint": channels, "field": channels, "tilt": channels}
        self.each = nn.ParameterDict({name: torch.zeros(images, width) for name, width in widths.items()})

    @property
    def rounding(self) -> float:
        """The variance of rounding to whole levels."""
        return 1 / (12 * self.levels**2)

    def log_power(self, height: int, width: int) -> Tensor:
        """The fields' centred spectra without their stripes: a radial curve plus a departure in each direction."""
        radius = frequencies(height, width, self.radii.device).float()
        below = torch.bucketize(radius, self.radii[1:-1])
        radial = interpolated(self.radial, below + (radius - self.radii[below]) / self.radii.diff()[below])
        rows, columns = (2 * (torch.arange(n, device=radius.device) - n // 2) / n for n in (height, width))
        grid = torch.stack(torch.meshgrid(columns, rows, indexing="xy"), -1)
        detail = (self.detail + self.detail.flip(1, 2)) / 2  # a real noise's spectrum is symmetric about its centre
        return radial + F.grid_sample(detail[None], grid[None], align_corners=True)[0]

    def power(self, height: int, width: int) -> Tensor:
        """The fields' centred spectra. Noise that is constant along rows or columns is a line through the centre."""
        rows, columns = ((torch.arange(n, device=self.radii.device) - n // 2).abs() / n for n in (height, width))
        by_row, by_column = (
            interpolated(knots, 2 * (STRIPE_KNOTS - 1) * axis).exp()
            for knots, axis in zip(self.stripes, (rows, columns), strict=True)
        )
        stripes = width * by_row[:, :, None] * (columns == 0) + height * by_column[:, None] * (rows == 0)[:, None]
        return self.log_power(height, width).exp() + stripes

    def gain(self, clean: Tensor, image: Tensor) -> Tensor:
        """The noise's scale at each pixel of (B, C, H, W) images. It follows the channel's value and their mean."""
        brightness = clean + self.crosstalk * (clean.mean(1, keepdim=True) - clean)
        level, slope, tint = (self.each[name][image, :, None, None] for name in ("level", "slope", "tint"))
        shared = interpolated(self.curve, brightness * (BRIGHTNESS_KNOTS - 1))
        # The slope pivots about a usual brightness, 0.4, so that changing it leaves the mean level nearly alone.
        return (shared + level + tint + slope * (brightness - 0.4)).exp()

    def reshaping(self, radius: Tensor, image: Tensor) -> Tensor:
        """What each image multiplies the fields' power by at the frequencies `radius`, as (B, C, len(radius))."""
        field, tilt = self.each["field"][image, :, None], self.each["tilt"][image, :, None]
        # Power is the square of a scale. The tilt pivots about 1/4 cycle per pixel.
        return (2 * field + tilt * (4 * radius - 1)).exp()

    def any_images(self, count: int) -> Tensor:
        """The indices of `count` images to imitate, each as likely as its `share`."""
        draws = torch.rand(count, device=self.share.device) * self.share.sum()
        return torch.searchsorted(self.share.cumsum(0)[:-1], draws)

    def spectra(self, image: Tensor, height: int, width: int) -> Tensor:
        """The fields' centred spectra in these images, as (B, C, height, width)."""
        radius = frequencies(height, width, image.device).float().flatten()
        return self.power(height, width) * self.reshaping(radius, image).unflatten(2, (height, width))

    @torch.no_grad()
    def draw(self, clean: Tensor, image: Tensor | None = None, flat: bool = False) -> Tensor:
        """Noisy copies of (B, C, H, W) images, with fresh noise at every call.

        With `flat`, each field's power is spread evenly over the frequencies, and all else stays as it is.
        """
        count, _, height, width = clean.shape
        image = self.any_images(count) if image is None else image
        power = self.spectra(image, height, width)
        variance = power.mean((2, 3))
        white = torch.randn(clean.shape, device=clean.device)
        if flat:
            fields = variance.sqrt()[..., None, None] * white
        else:
            amplitude = torch.fft.ifftshift(power, dim=(-2, -1))[..., : width // 2 + 1].sqrt()
            fields = torch.fft.irfft2(amplitude * torch.fft.rfft2(white), (height, width))
        grain = torch.einsum("cj,bjhw->bchw", self.mixing, fields)
        return self.added(clean, image, grain, (variance @ self.mixing.square().T).sqrt())

    def added(self, clean: Tensor, image: Tensor, grain: Tensor, spread: Tensor) -> Tensor:
        """Images with a `grain` added, times the gain. `spread` (B, C) is the grain's standard deviation."""
        gain = self.gain(clean, image)
        return photographed(clean, gain * grain, gain * spread[..., None, None], self.gamma, self.levels)
