"""The papers' claims. `evidence` gathers the records behind each, and `verdicts` has the rules that judge it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from denoise_lib.runs.run import Run
from denoise_lib.study import ablations
from denoise_lib.study.study import Study
from denoise_lib.study.variants import Variants

LEVELS = ("gaussian15", "gaussian25", "gaussian50")
AUTOENCODERS: Variants = {
    **{name: {"loss": name} for name in ("l1", "l2", "ssim", "ms-ssim", "l1+ms-ssim")},
    "no skips": {"skips": False},
}


@dataclass(frozen=True)
class Reproduction:
    """The claim that a method's released weights reach its PSNR and its SSIM in one of the papers' tables."""

    claim: str
    table: str
    noises: Sequence[str]
    method: str = "FDGAN"


@dataclass(frozen=True)
class Contest:
    """The claim that a method scores above its `rivals` in one of the papers' tables."""

    claim: str
    table: str
    noises: Sequence[str]
    rivals: Sequence[str]
    metric: str = "psnr"
    method: str = "FDGAN"


@dataclass(frozen=True)
class Step:
    """The claim that a variant scores above its `rivals`, which differ from it in one thing."""

    claim: str
    table: str
    variant: str
    rivals: Sequence[str]
    metric: str = "psnr"
    flaw: Callable[[ablations.Seeded], str] = lambda records: ""
    """From the records, why they cannot test the claim, or "" if they can."""


Claim = Reproduction | Contest | Step

CLAIMS: Sequence[Claim] = (
    Reproduction("FDGAN's released weights score as published", "Kim 1", LEVELS),
    Contest("FDGAN beats DIP on Gaussian noise", "Kim 1", LEVELS, ["DIP"]),
    Contest("FDGAN beats Noise2Void on Gaussian noise", "Kim 1", LEVELS, ["Noise2Void"]),
    Contest("FDGAN beats LIR on Gaussian noise", "Kim 1", LEVELS, ["LIR"]),
    Contest("FDGAN has a higher SSIM than DnCNN and FFDNet", "Kim 1", LEVELS, ["DnCNN", "FFDNet"], "ssim"),
    Contest("On CT, FDGAN beats all, even RED-CNN", "Kim 2", ["ct"], ["BM3D", "RED-CNN", "DIP", "LIR"]),
    Contest("On phone noise, FDGAN beats CBM3D, DIP and LIR", "Kim 3", ["real"], ["CBM3D", "DIP", "LIR"]),
    Contest("On structured noise, FDGAN beats CBM3D, DIP and LIR", "Kim 6", ["structured25"], ["CBM3D", "DIP", "LIR"]),
    Contest("On Poisson noise, FDGAN beats all", "Kim 7", ["poisson"], ["CBM3D", "RedNet-30", "DIP", "LIR"]),
    Step("The spectral discriminator raises PSNR", "Kim 4", "base+spectral", ["base"], flaw=ablations.spectral_flaw),
    Step(
        "The texture discriminator raises SSIM",
        "Kim 4",
        "base+spectral+texture",
        ["base+spectral"],
        "ssim",
        flaw=ablations.texture_flaw,
    ),
    Step("The frequency loss raises PSNR", "Kim 4", "full", ["base+spectral+texture"]),
    Step("The VGG loss raises PSNR", "Kim 5", "bare+vgg", ["bare"]),
    Step("The cycle loss raises PSNR", "Kim 5", "bare+vgg+cycle", ["bare+vgg"]),
    Step("The reconstruction losses raise PSNR", "Kim 5", "bare+vgg+cycle+reconstruction", ["bare+vgg+cycle"]),
    Step("Skip connections raise the autoencoder's PSNR", "Yilmaz 1", "l1+ms-ssim", ["no skips"]),
    Step("L1 + MS-SSIM is the autoencoder's best loss", "Yilmaz 2", "l1+ms-ssim", ["l1", "l2", "ssim", "ms-ssim"]),
    Contest("The autoencoder beats BM3D on real noise", "Yilmaz 3", ["real"], ["CBM3D"], method="Autoencoder"),
)

SECTIONS = {
    "Kim 1": "Claims about Gaussian noise",
    "Kim 2": "The claim about CT",
    "Kim 3": "The claim about phone noise",
    "Kim 6": "The claim about structured noise",
    "Kim 7": "The claim about Poisson noise",
    **dict.fromkeys(("Kim 4", "Kim 5"), "Claims about the parts of FDGAN"),
    **dict.fromkeys(("Yilmaz 1", "Yilmaz 2", "Yilmaz 3"), "Claims about the autoencoder"),
}
"""For each of the papers' tables, the heading in notebook 06 under which its claims' evidence stands."""


def loss_runs(study: Study) -> dict[tuple[str, int], Run]:
    """Those of notebook 03's runs that the claims need, by variant and seed."""
    return {
        (name, seed): study.autoencoder(study.task("real"), seed=seed, budget="loss_study", **change)
        for name, change in AUTOENCODERS.items()
        for seed in study.seeds
    }
