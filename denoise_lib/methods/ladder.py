"""The knowledge ladder: one network, one mixture and one budget, told more and more of the noise."""

from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from denoise_lib import metrics
from denoise_lib.data.miniature import beside
from denoise_lib.data.sources import Source
from denoise_lib.data.tasks import Pair, Task
from denoise_lib.estimation.estimator import Estimator, patches_for
from denoise_lib.estimation.knowledge import Told, kept_back, true_noise
from denoise_lib.estimation.measurement import Measurement
from denoise_lib.methods.base import Findings
from denoise_lib.methods.blind import PATCHES, Blind
from denoise_lib.models import ladder
from denoise_lib.models.model import Denoiser, Model
from denoise_lib.noise import Noise

TESTS = {
    "white": Task(dataset="cbsd68", noise=Noise(kind="gaussian", sigma=25)),
    "structured": Task(dataset="cbsd68", noise=Noise(kind="structured", sigma=25)),
    "banding": Task(dataset="cbsd68", noise=Noise(kind="banding", sigma=20)),
    "band-pass": Task(dataset="cbsd68", noise=Noise(kind="bandpass", sigma=20)),
    "phone": Task(dataset="sidd_blocks"),
    "microscope": Task(dataset="fmd"),
}


class Rung(Blind):
    """Under one seed, all rungs start from the same weights and see the same crops under the same noise."""

    name: ClassVar[str] = "rung"

    told: Told

    @property
    def family(self) -> str:
        return f"U-Net told {self.told}"

    @property
    def architecture(self) -> dict[str, Any]:
        return super().architecture | {"network": "rung", "told": self.told}

    @property
    def inherited_seconds(self) -> float:
        """None, so that the rungs' equal budgets show."""
        return 0

    def files(self) -> list[Source]:
        return [*super().files(), *(source for task in TESTS.values() for source in task.sources("test"))]

    def around(self, estimator: Estimator, remover: nn.Module) -> ladder.Rung:
        return ladder.Rung(estimator, remover, self.told)

    def knowledge(self, measured: Measurement, noisy: Tensor, clean: Tensor) -> Measurement:
        return true_noise(noisy, clean, PATCHES) if self.told == "truth" else kept_back(measured, self.told)

    @torch.no_grad()
    def _output(self, model: Model, pair: Pair) -> Tensor:
        if self.told != "truth":
            return model(pair.noisy[None])
        assert isinstance(model.network, ladder.Rung)
        noise = true_noise(pair.noisy, pair.clean, patches_for([pair.noisy]))
        return model.network.remove(pair.noisy[None].to(next(model.parameters())), [noise]).cpu()

    def findings(self, denoiser: Denoiser, task: Task) -> Findings:
        """The PSNR of each image of each of the `TESTS`."""
        assert isinstance(denoiser, Model)
        scores: Findings = {name: [] for name in TESTS}
        for name, test in TESTS.items():
            for pair in beside(task, test).pairs():
                scores[name].append(metrics.psnr(self._output(denoiser, pair).clamp(0, 1), pair.clean[None]).item())
        return scores
