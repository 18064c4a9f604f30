"""Training in stages that each ship, and the mixture on which the estimator and `blind` do so."""

from collections.abc import Mapping
from typing import Annotated

from pydantic import Field, NonNegativeFloat

from denoise_lib.data.mixture import HARDER, KINDS, Mixture
from denoise_lib.data.pools import Pool
from denoise_lib.methods.pairs import OnPairs
from denoise_lib.models.model import load, shipped_models, weights_checksum
from denoise_lib.settings import one_of

ShippedModel = Annotated[str, one_of("model", shipped_models())]


class Continued(OnPairs):
    start: ShippedModel | None = None
    """A shipped earlier stage to go on from."""

    def checksums(self) -> list[str]:
        return super().checksums() + ([weights_checksum(self.start)] if self.start else [])

    @property
    def inherited_seconds(self) -> float:
        return training_seconds(self.start) if self.start else 0


class Stage(Continued):
    harder: bool = False
    """Whether the mixture also has the `HARDER` kinds of example."""
    shares: dict[Annotated[str, one_of("kind", KINDS)], NonNegativeFloat] = {}
    """Shares that replace the usual ones, or add a kind of example. All are then divided by their sum."""
    calm_areas: float = Field(default=0, ge=0, le=1)
    """The share of the examples that get a blown highlight, a mask or a caption."""

    def mixture(self, photographs: Mapping[Pool, float], phone: Pool | None, usual: Mapping[str, float]) -> Mixture:
        shares = {**usual, **(HARDER if self.harder else {}), **self.shares}
        return Mixture(photographs, phone, shares, self.calm_areas)


def training_seconds(model: str) -> float:
    return float(load(model).config["train_seconds"])
