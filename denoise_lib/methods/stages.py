"""What the estimator and `blind` share: both train on the mixture, in stages that each ship."""

from collections.abc import Mapping
from typing import Annotated

from denoise_lib.data.mixture import GRAINY, HARDER
from denoise_lib.methods.pairs import OnPairs
from denoise_lib.models.model import load, shipped_models, weights_checksum
from denoise_lib.settings import one_of

ShippedModel = Annotated[str, one_of("model", shipped_models())]


class Stage(OnPairs):
    start: ShippedModel | None = None
    """A shipped earlier stage to go on from."""
    harder: bool = False
    """Whether the mixture also has the `HARDER` kinds of example."""
    grainy: bool = False
    """Whether it also has the `GRAINY` kind."""

    def checksums(self) -> list[str]:
        return super().checksums() + ([weights_checksum(self.start)] if self.start else [])

    @property
    def inherited_seconds(self) -> float:
        return training_seconds(self.start) if self.start else 0

    def shares(self, usual: Mapping[str, float]) -> dict[str, float]:
        """How often each kind of example is drawn."""
        return {**usual, **(HARDER if self.harder else {}), **(GRAINY if self.grainy else {})}


def training_seconds(model: str) -> float:
    return float(load(model).config["train_seconds"])
