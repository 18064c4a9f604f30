"""Clean scenes for the mixture, as (C, side, side) in [0, 1]: photographs, and stand-ins for scientific images."""

import torch
from torch import Tensor
from torch.nn import functional as F

from denoise_lib.data import fields
from denoise_lib.data.chance import chance, fractions, log_uniform, normal, one_from, uniform
from denoise_lib.data.pools import Pool, random_gains
from denoise_lib.spectrum import grey


def photograph(pool: Pool, side: int, enlargement: float = 1) -> Tensor:
    """A crop, at times in other colours. A camera's full-size picture is as soft as an enlarged one of these."""
    crop = pool.crops(1, min(pool.shortest_side, round(side / enlargement)), flip=True).double()
    if crop.shape[-1] != side:
        crop = F.interpolate(crop.contiguous(), side, mode="bicubic", antialias=crop.shape[-1] > side)
    return (crop * random_gains(crop, 0.12))[0].clamp(0, 1).contiguous()


def _specimen(pool: Pool, side: int) -> Tensor:
    """A grey photograph, mostly softened as by a microscope's optics, and often with its darker parts turned black."""
    image = grey(photograph(pool, side, log_uniform(1, 3) if chance(0.75) else 1))
    if chance(0.3):
        image = 1 - image
    if chance(0.35):  # edges and ridges alone look like stained fibres and membranes
        image = (image - uniform(0.7, 1) * fields.blurred(image, log_uniform(2, 10))).relu()
    elif chance(0.5):
        image = (image - uniform(0.3, 1) * image.mean()).relu()
    image = image ** log_uniform(1, 2.4)
    return fields.blurred(image, log_uniform(0.5, 2)).relu() if chance(0.6) else image


def _spots(pool: Pool, side: int) -> Tensor:
    """Stars or beads: blurred points, whose brightness may span three decades, on a faint background."""
    count = max(1, round(side**2 * log_uniform(3e-4, 2e-2)))
    peaks = log_uniform(2, 1000) ** -fractions(count).sqrt()
    points = peaks.new_zeros(side**2).index_add_(0, torch.randint(side**2, (count,)), peaks)
    image = fields.blurred(points.view(1, side, side), log_uniform(0.7, 2.5)).relu()
    return image / image.max() + (log_uniform(0.003, 0.3) * _specimen(pool, side) if chance(0.3) else 0)


def _clouds(pool: Pool, side: int) -> Tensor:
    """Smooth blobs on black."""
    return (fields.grain(1, side, log_uniform(2, 10)) - uniform(-1, 1)).relu() ** uniform(1, 2)


def texture(side: int) -> Tensor:
    """Detail that covers the whole image, with no flat part: pebbles with dark gaps between them, or veins."""
    width = log_uniform(0.9, 5)
    layers = fields.grain(round(uniform(2, 6)), side, width)
    if chance(0.7):
        (top, second), (which, _) = layers.topk(2, dim=0)
        shades = 1 - uniform(0.2, 0.8) * fractions(len(layers))
        bulge = (log_uniform(1, 6) * (top - second)).tanh()  # 0 in the gaps, where two layers tie
        image = (shades[which] * bulge.lerp(torch.ones_like(bulge), uniform(0, 0.7)))[None]
    else:
        image = layers[:1].abs().tanh() ** log_uniform(0.4, 2)
    image = fields.blurred(image * (uniform(0, 0.2) * fields.grain(1, side, 2 * width)).exp(), uniform(0.2, 0.7)).relu()
    image = image / image.max()
    return image if chance(0.6) else image * (1 - 0.5 * fractions(3, 1, 1))


def _print(side: int) -> Tensor:
    """Rows of thin strokes on a plain ground, like lines of text in several colours."""
    field = fields.grain(1, side, log_uniform(1.2, 3))
    ink = (uniform(1, 3) * (1 - field.abs() / uniform(0.2, 0.6))).clamp(0, 1)
    pitch, rows = round(uniform(9, 24)), torch.arange(side)[:, None]
    ink = ink * (rows % pitch < uniform(0.5, 0.85) * pitch)
    channels = 3 if chance(0.6) else 1
    ground = fractions(channels, 1, 1) if chance(0.4) else torch.full((channels, 1, 1), float(chance(0.7))).double()
    return ground.lerp(fractions(channels, side)[:, rows // pitch * chance(0.6)], ink)


def with_highlight(image: Tensor) -> Tensor:
    """The image several stops darker, beside a sharp-edged lamp or window at full brightness."""
    field = fields.grain(1, image.shape[-1], log_uniform(4, 16))
    lamp = (log_uniform(3, 300) * (field - uniform(1.3, 2.3))).clamp(0, 1)
    return (image / log_uniform(4, 100)).lerp(torch.ones_like(image), lamp)


def drawing(side: int) -> Tensor:
    """Areas of a few exact colours, with sharp or smoothed edges, like a map, a mask or small print."""
    if chance(0.4):
        return _print(side)
    colours = round(log_uniform(2, 12))
    field = fields.grain(1, side, log_uniform(1.4, 8))[0]
    if chance(0.3):
        block = round(log_uniform(2, 8))
        field = normal(side, side).repeat_interleave(block, 0)[:side].repeat_interleave(block, 1)[:, :side]
    labels = ((field - uniform(-1, 1)) * colours / 3).clamp(0, colours - 1).round().long()
    image = fractions(3 if chance(0.5) else 1, colours)[:, labels]
    return F.avg_pool2d(F.pad(image, (0, 1, 0, 1), mode="replicate"), 2, 1) if chance(0.4) else image


def collage(pool: Pool, side: int) -> Tensor:
    """Sharp detail in strong colours beside a smooth or plain ground, as in a skyline or in clip art."""
    detail = photograph(pool, side, log_uniform(0.25, 0.8))
    if chance(0.5):  # colour with detail of its own, which the photographs have lost to JPEG
        detail = detail.lerp(drawing(side) if chance(0.5) else detail.flip(1), uniform(0.2, 0.7) * fractions(3, 1, 1))
    vivid = grey(detail).lerp(detail, log_uniform(1, 4))
    detail = ((vivid - vivid.mean()) * log_uniform(0.8, 3) + uniform(0.3, 0.6)).clamp(0, 1)
    if chance(0.25):
        colours = round(uniform(2, 5))
        detail = (colours * fields.blurred(detail, uniform(0.3, 1.5))).round() / colours
    ground = fractions(3, 1, 1) if chance(0.7) else torch.full((3, 1, 1), float(chance(0.7))).double()
    ground = ground + chance(0.6) * log_uniform(0.01, 0.15) * fields.grain(3, side, uniform(0.1, 0.4) * side)
    shape = fields.grain(1, side, log_uniform(0.03, 0.3) * side) - uniform(-1, 1)
    return detail.lerp(ground.clamp(0, 1), (log_uniform(10, 100) * shape).clamp(0, 1))


def scientific(pool: Pool, side: int) -> Tensor:
    """Mostly grey. The rest are three unrelated channels, or one scene whose parts have colours of their own."""
    make = one_from({_specimen: 0.62, _spots: 0.22, _clouds: 0.16})
    image = make(pool, side)
    if chance(0.15 if make is _specimen else 0.4):
        layers = torch.cat([image, make(pool, side), make(pool, side)])
        layers = layers / (layers.amax((1, 2), keepdim=True) + 1e-9)
        image = layers * uniform(1, 3) ** -fractions(3, 1, 1)
    elif chance(0.08):
        image = image * (0.3 * fields.grain(3, side, 12) * uniform()).exp()
    image = image / (image.max() + 1e-9)
    return with_highlight(image) if chance(0.06) else image
