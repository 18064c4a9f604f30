"""A rung of the knowledge ladder: `blind`'s network, told only part of what is measured."""

from collections.abc import Sequence

from torch import Tensor, nn

from denoise_lib.estimation import units
from denoise_lib.estimation.estimator import Estimator
from denoise_lib.estimation.knowledge import Told, kept_back
from denoise_lib.estimation.measurement import Measurement
from denoise_lib.models.blind import STRIDE, Blind, Remover
from denoise_lib.models.layers import pad_to_multiple


class Rung(Blind):
    """It has none of `blind`'s safeguards, since they use the measurement. It is for the experiment, not for use.

    With no clean image to look at, the rung `truth` gets the estimate, as `spectrum` does.
    """

    def __init__(self, estimator: Estimator, remover: nn.Module, told: Told) -> None:
        super().__init__(estimator, remover)
        self.told = told

    def measure(self, planes: Sequence[Tensor]) -> list[Measurement]:
        return [kept_back(each, self.told) for each in super().measure(planes)]

    def _removed(self, images: Tensor, noise: Measurement) -> Tensor:
        if not noise.sigma:
            return images
        channels, height, width = images.shape[1:]
        shown = units.shown(pad_to_multiple(images, STRIDE), noise)
        found = self.remover(shown.maps, shown.summary) * shown.unit
        return images - units.in_own_colours(found, channels)[..., :height, :width]


def rung(width: int, deep: int, bottom: int, told: Told) -> Rung:
    return Rung(Estimator(), Remover(width, deep, bottom), told)
