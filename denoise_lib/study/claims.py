"""The papers' claims, and a verdict on each from the records.

A claim *holds* if every comparison behind it is decided in its favour. It *does not hold* only if the authors' own
released weights lose one, because a small run cannot refute a large one. All else is *undecided at this scale*.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from denoise_lib.runs.record import Record
from denoise_lib.study import ablations, views
from denoise_lib.study.benchmark import family, on_images, shared_images
from denoise_lib.study.comparisons import Difference, paired

Seeded = Mapping[tuple[str, int], Record]
Results = Mapping[str, Mapping[str, Record]]
"""By the noise's name in `published.csv`, then by the method's title."""

LEVELS = ("gaussian15", "gaussian25", "gaussian50")
AUTOENCODERS: ablations.Variants = {name: {"loss": name} for name in ("l1", "l2", "ssim", "ms-ssim", "l1+ms-ssim")} | {
    "no skips": {"skips": False}
}
AS_PUBLISHED = 0.1
"""How many dB the released weights may fall short of the published figure, which is the mean of three seeds."""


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


def _part(claim: str, table: str, part: str, metric: str = "psnr") -> Step:
    without, with_it = ablations.STEPS[part]
    return Step(claim, table, with_it, [without], metric)


CLAIMS: Sequence[Contest | Step] = (
    Contest("FDGAN beats DIP on Gaussian noise", "Kim 1", LEVELS, ["DIP"]),
    Contest("FDGAN beats Noise2Void on Gaussian noise", "Kim 1", LEVELS, ["Noise2Void"]),
    Contest("FDGAN beats LIR on Gaussian noise", "Kim 1", LEVELS, ["LIR"]),
    Contest("FDGAN has a higher SSIM than DnCNN and FFDNet", "Kim 1", LEVELS, ["DnCNN", "FFDNet"], "ssim"),
    Contest("On CT, FDGAN beats all, even RED-CNN", "Kim 2", ["ct"], ["BM3D", "RED-CNN", "DIP", "LIR"]),
    Contest("On phone noise, FDGAN beats CBM3D, DIP and LIR", "Kim 3", ["real"], ["CBM3D", "DIP", "LIR"]),
    Contest("On structured noise, FDGAN beats CBM3D, DIP and LIR", "Kim 6", ["structured25"], ["CBM3D", "DIP", "LIR"]),
    Contest("On Poisson noise, FDGAN beats all", "Kim 7", ["poisson"], ["CBM3D", "RedNet-30", "DIP", "LIR"]),
    _part("The spectral discriminator raises PSNR", "Kim 4", "spectral discriminator"),
    _part("The texture discriminator raises SSIM", "Kim 4", "texture discriminator", "ssim"),
    _part("The frequency loss raises PSNR", "Kim 4", "frequency loss"),
    _part("The VGG loss raises PSNR", "Kim 5", "VGG loss"),
    _part("The cycle loss raises PSNR", "Kim 5", "cycle loss"),
    _part("The reconstruction losses raise PSNR", "Kim 5", "reconstruction losses"),
    Step("Skip connections raise the autoencoder's PSNR", "Yilmaz 1", "l1+ms-ssim", ["no skips"]),
    Step("L1 + MS-SSIM is the autoencoder's best loss", "Yilmaz 2", "l1+ms-ssim", ["l1", "l2", "ssim", "ms-ssim"]),
    Contest("The autoencoder beats BM3D on real noise", "Yilmaz 3", ["real"], ["BM3D", "CBM3D"], method="Autoencoder"),
)


def verdict(small: Sequence[Difference], released: Sequence[Difference]) -> str:
    if any(each.word == "worse" for each in released):
        return "does not hold"
    return "holds" if small and all(each.word == "better" for each in small) else "undecided at this scale"


def _amount(gap: float, metric: str) -> str:
    return f"{gap:+.2f} dB" if metric == "psnr" else f"{gap:+.4f} SSIM"


def _published(table: str, method: str, rivals: Sequence[str], metric: str) -> str:
    """The narrowest published lead."""
    scores = views.published(table).pivot(index="noise", columns="method", values=f"published_{metric}")
    leads = scores.filter(items=rivals).rsub(scores[method], axis=0).min()
    return f"{table}: {_amount(leads.min(), metric)} over {leads.idxmin()}"


def _narrowest(comparisons: Mapping[str, Difference], metric: str) -> str:
    if not comparisons:
        return "not run in this profile"
    rival, lead = min(
        comparisons.items(), key=lambda item: (item[1].word != "worse", item[1].word == "better", item[1].gap)
    )
    return f"{lead.word}: {lead.text(2 if metric == 'psnr' else 4)} over {rival}"


def _contests(claim: Contest, results: Results, released: bool, spread: float) -> Iterator[tuple[str, Difference]]:
    for noise in claim.noises:
        records = results.get(noise, {})
        for title, ours in records.items():
            if family(title) != claim.method or (ours.weights == "released") != released:
                continue
            for rival, theirs in records.items():
                # Our small runs meet only each other and the untrained methods, never released weights.
                if family(rival.split(",")[0]) in claim.rivals and (released or theirs.weights != "released"):
                    scores = (on_images(each, shared_images(ours, theirs), claim.metric) for each in (ours, theirs))
                    where = f", sigma {noise[-2:]}" if len(claim.noises) > 1 else ""
                    yield rival + where, paired(*scores, spread=spread)


def _reproduction(results: Results) -> list[str]:
    paper = views.published("Kim 1").query("method == 'FDGAN'").set_index("noise").published_psnr
    records = [record for noise in LEVELS if (record := results.get(noise, {}).get("FDGAN, released"))]
    claim = ["FDGAN's released weights score as published", f"Kim 1: {', '.join(map('{:.2f}'.format, paper))} dB"]
    if len(records) < len(LEVELS):
        return [*claim, "not needed", "not run in this profile", "undecided at this scale"]
    reached = all(record.psnr > paper[record.noise] - AS_PUBLISHED for record in records)
    ours = ", ".join(f"{record.psnr:.2f}" for record in records) + " dB"
    return [*claim, "not needed", ours, "holds" if reached else "does not hold"]


def judge(results: Results, ablated: Seeded, losses: Seeded) -> pd.DataFrame:
    """Each claim with its narrowest lead, as published and here.

    Methods are compared image by image, and a lead must also exceed the spread between the full FDGAN's seeds.
    """
    rows = [_reproduction(results)]
    for claim in CLAIMS:
        seeds = ablations.by_seed({**ablated, **losses}, claim.metric)
        if isinstance(claim, Step):
            method, released = claim.variant, {}
            small = {rival: paired(seeds[method], seeds[rival]) for rival in claim.rivals}
        else:
            method, spread = claim.method, float(np.ptp(seeds["full"].to_numpy())) if len(seeds) > 1 else math.inf
            small, released = (dict(_contests(claim, results, each, spread)) for each in (False, True))
        rows.append(
            [
                claim.claim,
                _published(claim.table, method, claim.rivals, claim.metric),
                _narrowest(small, claim.metric),
                _narrowest(released, claim.metric) if released else "none to test",
                verdict(list(small.values()), list(released.values())),
            ]
        )
    return pd.DataFrame(rows, columns=["Claim", "Published", "Our runs", "Released weights", "Verdict"])
