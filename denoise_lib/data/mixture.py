"""The training pairs of `blind` and of its estimator: many kinds of scene under many kinds of noise.

No microscope image is among them, and no noise that is uniform or in proportion to the signal. Those test how well
the models transfer. Levels written as n / 255 are in 8-bit levels.
"""

import io
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from denoise_lib.data import content, fields
from denoise_lib.data.calm_areas import with_calm_area
from denoise_lib.data.chance import chance, counts, log_uniform, normal, one_from, uniform
from denoise_lib.data.pools import Pool, random_gains, stored
from denoise_lib.data.sources import from_levels
from denoise_lib.spectrum import OPPONENT, grey

Example = tuple[Tensor, Tensor]
"""A noisy image and its clean original, each (C, side, side) with C = 1 or 3."""

EVERYTHING = {
    "white": 0.29,
    "phone": 0.14,
    "camera_raw": 0.04,
    "camera_jpeg": 0.14,
    "grain": 0.04,
    "blotches": 0.06,
    "stripes": 0.04,
    "ripples": 0.04,
    "photons": 0.1,
    "few_photons": 0.04,
    "instrument": 0.05,
    "clean": 0.02,
}
"""How often the denoiser sees each kind of example. White noise needs the most practice, since its rivals are best."""
SYNTHETIC = {
    "white": 0.11,
    "camera_raw": 0.1,
    "camera_jpeg": 0.14,
    "grain": 0.09,
    "blotches": 0.06,
    "stripes": 0.05,
    "ripples": 0.04,
    "photons": 0.15,
    "instrument": 0.12,
    "clean": 0.14,
}
"""The same for the estimator. It sees no real pair, and many more clean images, in which it must find nothing."""
HARDER = {"compressed": 0.15, "scanner": 0.05}
"""Two kinds that later stages of training add to either. In them, a calm area says little about the noise elsewhere."""
KINDS = (*EVERYTHING, *HARDER, "grey_grain", "collage")


def _jpeg(image: Tensor, quality: int = 0) -> Tensor:
    """Compressed at a `quality`, or else at a random one, with the blocks at a random offset."""
    left, top = torch.randint(8, (2,)).tolist()
    padded = F.pad(stored(image), (left, 0, top, 0), "replicate").expand(3, -1, -1)
    pixels = (255 * padded).round().byte().permute(1, 2, 0).contiguous().numpy()
    buffer = io.BytesIO()
    quality = quality or round(uniform(88, 99) if chance(0.5) else uniform(60, 95))
    Image.fromarray(pixels).save(buffer, "JPEG", quality=quality, subsampling=one_from({0: 0.3, 1: 0.25, 2: 0.45}))
    return from_levels(np.array(Image.open(buffer)))[: len(image), top:, left:].contiguous()


def _colour_grain(side: int, width: float, stains: bool = False) -> Tensor:
    """Grain in brightness and coarser grain in colour, of unit variance, as demosaicing leaves it."""
    colour = log_uniform(0.3, 1.6) * fields.grain(2, side, min(3.2, width * log_uniform(1, 3)))
    opponent = torch.cat([fields.grain(1, side, width), colour])
    if stains:  # a camera's own noise reduction takes the fine grain, and leaves wide stains
        strengths = uniform(0.1, 0.9) * torch.tensor([0.6, 1, 1]).view(3, 1, 1)
        opponent = opponent + strengths * fields.grain(3, side, uniform(1.6, 6))
    noise = torch.einsum("jc,jhw->chw", OPPONENT.double(), opponent) * (0.15 * normal(3, 1, 1)).exp()
    return noise / noise.std()


def _by_brightness(clean: Tensor) -> Tensor:
    """A factor on the noise that is 1 at mid-grey. A tone curve can make it rise or fall with brightness."""
    return ((clean + 0.1) / 0.55) ** uniform(-0.5, 0.6)


def _with_white(field: Tensor, share: float) -> Tensor:
    """A field of unit variance in which white noise has this `share` of the power."""
    return (1 - share) ** 0.5 * field + share**0.5 * normal(*field.shape)


def _any_field(count: int, side: int) -> Tensor:
    if chance(0.45):
        return fields.white(count, side)
    if chance(0.35):
        return _with_white(fields.grain(count, side, uniform(0.3, 1.3)), uniform() ** 4)
    make = one_from({fields.streaks: 2, fields.reconstruction: 3, fields.pink: 1, fields.stripes: 2, fields.ripples: 1})
    return _with_white(make(count, side), uniform(0.3, 0.97) if make is fields.stripes else uniform() ** 4)


@dataclass(frozen=True)
class Mixture:
    """Each method below makes one kind of example, and `shares` says how often. All of it runs on the CPU."""

    photographs: Mapping[Pool, float]
    """Pools of clean images, and how often each is drawn from."""
    phone_pairs: Pool | None
    shares: Mapping[str, float]
    calm_areas: float = 0
    """The share of the examples, of any kind, that get an area without noise."""

    def example(self, side: int) -> Example:
        noisy, clean = (each.float() for each in getattr(self, one_from(self.shares))(side))
        if self.calm_areas and chance(self.calm_areas):
            is_8_bit = noisy.allclose(stored(noisy))
            noisy, clean = with_calm_area(torch.stack([noisy, clean]))
            noisy = stored(noisy) if is_8_bit else noisy
        return (noisy.mT.contiguous(), clean.mT.contiguous()) if chance(0.5) else (noisy, clean)

    def _photograph(self, side: int, soft: float, greys: float = 0.1) -> Tensor:
        """`soft` and `greys` are the chances of an enlarged one and of a grey one."""
        image = content.photograph(one_from(self.photographs), side, uniform(1.3, 3) if chance(soft) else 1)
        return grey(image) if chance(greys) else image

    def _scientific(self, side: int) -> Tensor:
        return content.scientific(one_from(self.photographs), side)

    def white(self, side: int) -> Example:
        clean = self._photograph(side, soft=0.05)
        level = uniform(12, 40) if chance(0.65) else log_uniform(2, 75)
        noisy = clean + level / 255 * normal(*clean.shape)
        return _jpeg(noisy) if chance(0.04) else noisy if chance(0.08) else stored(noisy), clean

    def grain(self, side: int) -> Example:
        clean = self._photograph(side, soft=0.2)
        noise = _colour_grain(side, uniform(0.2, 1.1))[: len(clean)] if chance(0.6) else _any_field(len(clean), side)
        noisy = clean + log_uniform(4, 45) / 255 * _by_brightness(clean) * noise
        return _jpeg(noisy) if chance(0.2) else stored(noisy), clean

    def blotches(self, side: int) -> Example:
        clean = self._photograph(side, soft=0.05, greys=0.03)
        noise = _with_white(fields.grain(len(clean), side, uniform(1.2, 4)), uniform(0, 0.3) if chance(0.25) else 0)
        return stored(clean + uniform(6, 40) / 255 * noise), clean

    def stripes(self, side: int) -> Example:
        clean = self._photograph(side, soft=0.1, greys=0.15)
        noise = _with_white(fields.stripes(len(clean), side), uniform(0.1, 0.9))
        return stored(clean + uniform(4, 35) / 255 * noise), clean

    def ripples(self, side: int) -> Example:
        clean = self._photograph(side, soft=0.1, greys=0.15)
        noise = fields.ripples(len(clean) if chance(0.65) else 1, side).expand_as(clean)
        return stored(clean + uniform(4, 35) / 255 * _with_white(noise, uniform(0, 0.6) if chance(0.4) else 0)), clean

    def camera_jpeg(self, side: int) -> Example:
        """What is left in a camera's own JPEG."""
        clean = self._photograph(side, soft=1, greys=0.04)
        noise = _colour_grain(side, uniform(1.2, 3.2) if chance(0.08) else uniform(0.3, 1.2), stains=True)
        noisy = clean + log_uniform(2, 12) / 255 * _by_brightness(clean) * noise[: len(clean)]
        return _jpeg(noisy) if chance(0.8) else stored(noisy), clean

    def compressed(self, side: int) -> Example:
        """Weak noise in a small JPEG, which has made blocks and ripples of it. Most programs save at quality 75."""
        clean = self._photograph(side, soft=0.85, greys=0.04)
        noise = _colour_grain(side, uniform(0.4, 1.8), stains=True)[: len(clean)]
        noisy = clean + log_uniform(1, 8) / 255 * _by_brightness(clean) * noise
        return _jpeg(noisy, 75 if chance(0.5) else round(uniform(60, 85))), clean

    def scanner(self, side: int) -> Example:
        """A body in air, as in CT. The noise is several times as strong inside, and the air may be clipped at black."""
        steepness, shape = log_uniform(4, 30), fields.grain(1, side, uniform(0.08, 0.2) * side)
        inside = (steepness * (shape - uniform(-0.7, 0.7))).sigmoid()
        tissue = content.photograph(one_from(self.photographs), side, uniform(1, 2)).mean(0, keepdim=True)
        clean = inside * (1 + log_uniform(0.1, 1) * (tissue - tissue.mean()))
        calm = log_uniform(0.15, 1)
        level = log_uniform(0.006, 0.1) * (calm + (1 - calm) * fields.blurred(inside, log_uniform(1, 10)))
        noisy = clean + level * (fields.reconstruction(1, side) if chance(0.6) else _any_field(1, side))
        return noisy.relu() if chance(0.5) else noisy, clean

    def camera_raw(self, side: int) -> Example:
        """Photon and read noise in linear light, demosaiced. Most then get a gamma curve, and the rest stay linear."""
        light = self._photograph(side, soft=0.7, greys=0) ** 2.2 * log_uniform(0.08, 1)
        is_linear = chance(0.3)
        strength = log_uniform(0.01, 0.3)
        if is_linear and chance(0.4):
            light, strength = content.with_highlight(light), strength / 10
        level = strength * (light.lerp(grey(light), uniform()) + log_uniform(0.002, 0.1)).sqrt()
        if is_linear:
            return light + level / 3 * (fields.white(3, side) if chance(0.5) else _colour_grain(side, 0.5)), light
        noisy = light + level * _colour_grain(side, uniform(0.35, 0.9))
        return stored(noisy.clamp_min(0) ** (1 / 2.2)), light ** (1 / 2.2)

    def phone(self, side: int) -> Example:
        """A real pair, at times with its noise weakened or in other colours."""
        assert self.phone_pairs
        pair = self.phone_pairs.crops(1, side, flip=True)[0].double()
        noisy, clean = (pair.flip(1) if chance(0.5) else pair).contiguous().unflatten(0, (2, 3))
        is_weakened = chance(0.25)
        if is_weakened:
            noisy = clean.lerp(noisy, log_uniform(0.15, 1))
        if chance(0.3):
            gains = random_gains(clean[None], 1)[0].sqrt()
            noisy, clean = gains * noisy, (gains * clean).clamp(max=1)
        return _jpeg(noisy) if is_weakened and chance(0.75) else stored(noisy), clean

    def photons(self, side: int) -> Example:
        """Counted photons, from a fraction of one to hundreds a pixel, through a detector with noise of its own."""
        scene = self._scientific(side) if chance(0.85) else self._photograph(side, soft=0.3, greys=0.5)
        scene = scene + log_uniform(0.001, 0.2)
        light = scene * (log_uniform(0.3, 100) / scene.mean()).clamp(max=20_000)
        noise = counts(light) - light
        if chance(0.35):  # a photomultiplier gives each photon a gain of its own
            noise = noise + uniform(0.2, 0.6) * (light + noise).sqrt() * normal(*light.shape)
        if chance(0.2):  # a slow amplifier smears counts along the scanned row
            noise = noise.lerp(noise.roll(1, 2), uniform(0.05, 0.5))
        elif chance(0.15):
            noise = fields.blurred(noise, uniform(0.3, 0.9))
        if chance(0.6):
            noise = noise + log_uniform(0.05, 3) * _any_field(len(light), side)
        if chance(0.5):
            return light + noise, light
        # An 8-bit file. Its reference is the mean of many such shots, so a little clipping at black leaves no bias.
        scale = uniform(0.3, 1.3) / (light.max() + 2 * light.max().sqrt())
        is_dark = light <= max(light.mean(), light.min())  # rounding can put an even scene's mean below all of it
        black = uniform(2, 4) * scale * noise[is_dark].std() * chance(0.7)
        return stored(black + scale * (light + noise)), (black + scale * light).clamp(max=1)

    def few_photons(self, side: int) -> Example:
        """So few that many pixels count none. Those zeros look like clipping, and yet the mean is right as it is."""
        scene = self._scientific(side) if chance(0.6) else self._photograph(side, soft=0.3, greys=0.7)
        scene = scene + log_uniform(0.001, 0.2)
        light = scene * (log_uniform(0.15, 6) / scene.mean()).clamp(max=2000)
        counted = counts(light)
        if chance(0.5):  # a gain of its own for each photon, with a mean of 1
            spread = uniform(0.2, 0.6) / counted.clamp_min(1).sqrt()
            counted = counted * (spread * normal(*light.shape) - spread.square() / 2).exp()
        return counted.lerp(counted.roll(1, 2), uniform(0.05, 0.4)) if chance(0.2) else counted, light

    def grey_grain(self, side: int) -> Example:
        """A faint grey scene under strong grain, as an intensified camera or a resampled exposure has it.

        Without this kind, the estimator takes a fifth of such images for clean textures.
        """
        scene = self._scientific(side)[:1] if chance(0.7) else self._photograph(side, soft=0.5, greys=1)
        clean = uniform(0.02, 0.3) + uniform(0.1, 0.6) * scene / (scene.max() + 1e-9)
        grain = _with_white(fields.grain(1, side, uniform(0.3, 1.1)), uniform() ** 6)
        noisy = clean + log_uniform(0.01, 0.12) * (clean / clean.mean()) ** uniform(0, 0.6) * grain
        return stored(noisy) if chance(0.6) else noisy, clean

    def instrument(self, side: int) -> Example:
        """Any scene in floats, with noise from a thousandth of its contrast to more than all of it."""
        clean = self._scientific(side) if chance(0.8) else one_from({content.drawing: 2, content.texture: 1})(side)
        level = (clean.std() + 1e-3) * log_uniform(0.003, 2)
        return clean + level * _any_field(len(clean), side), clean

    def collage(self, side: int) -> Example:
        """Clean too. With `calm_areas` and without this, detail beside a sky passes for noise."""
        clean = stored(content.collage(one_from(self.photographs), side))
        return clean, clean

    def clean(self, side: int) -> Example:
        if chance(0.25):
            image = content.drawing(side)
        elif chance(0.3):
            image = content.texture(side)
        elif chance(0.3):
            image = self._scientific(side)
        else:  # reducing a photograph makes its texture as fine as noise
            image = content.photograph(one_from(self.photographs), side, log_uniform(0.25, 1) if chance(0.6) else 1)
            image = grey(image) if chance(0.3) else image
        return stored(image), stored(image)
