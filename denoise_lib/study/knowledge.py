"""What the knowledge ladder's records say, and the figure that sets them beside the ablations."""

from collections.abc import Mapping
from itertools import pairwise
from statistics import fmean

import pandas as pd
from matplotlib.figure import Figure

from denoise_lib import plots
from denoise_lib.estimation.knowledge import RUNGS
from denoise_lib.methods.ladder import TESTS
from denoise_lib.study import ablations, comparisons
from denoise_lib.study.ablations import Seeded
from denoise_lib.study.comparisons import Difference
from denoise_lib.study.variants import CENTRAL, CROSS, STEPS


def tidy(ladder: Seeded) -> pd.DataFrame:
    """`knowledge.csv`: the mean PSNR on each noise, of each rung, under each seed."""
    rows = [
        [noise, told, seed, fmean(record.findings[noise])] for noise in TESTS for (told, seed), record in ladder.items()
    ]
    return pd.DataFrame(rows, columns=["noise", "told", "seed", "psnr"])


def lead(ladder: Seeded, noise: str, lower: str, upper: str) -> Difference:
    """What one rung gains over another on a noise: over the seeds or, with only one, over the test scenes."""
    scores = ablations.by_seed(ladder, lambda record: fmean(record.findings[noise]))
    if len(scores) > 1:
        return ablations.lead(scores, lower, upper)
    ours, theirs = (ladder[told, scores.index[0]].findings[noise] for told in (upper, lower))
    scenes = list(TESTS[noise].scenes.values())
    return comparisons.over_scenes(ours, theirs, scenes, ablations.committed_variance().times(2))


def steps(ladder: Seeded) -> pd.DataFrame:
    """For each noise, what each rung adds to the one below it, in dB with its 95% interval."""
    rows: dict[str, dict[str, str]] = {noise: {} for noise in TESTS} if ladder else {}
    for noise, row in rows.items():
        for lower, upper in pairwise(RUNGS):
            gap = lead(ladder, noise, lower, upper)
            row |= {"Over": gap.over, upper: gap.text()}
    return pd.DataFrame.from_dict(rows, "index")


def worth_of_judging(ablated: Seeded, on_phone: Seeded) -> dict[str, Difference]:
    """What FDGAN's two spectral terms add, at the paper's weights."""
    gaussian, phone = ablations.by_seed(ablated), ablations.by_seed(on_phone)
    worth = {f"{step}, white noise": ablations.lead(gaussian, *STEPS[step]) for step in CENTRAL}
    worth["spectral discriminator against detached, phone noise"] = ablations.lead(phone, "detached", "full")
    worth["frequency loss, phone noise"] = ablations.lead(phone, *CROSS["the paper's"])
    return worth


def worth_of_knowing(ladder: Seeded) -> dict[str, Difference]:
    """What the estimated spectrum adds, for a network that already has the level and the brightness curve."""
    return {f"{noise} noise": lead(ladder, noise, "brightness", "spectrum") for noise in TESTS}


def side_by_side(judging: Mapping[str, Difference], knowing: Mapping[str, Difference]) -> Figure:
    """Both uses of the spectrum on one scale, each with its 95% interval."""
    panels = {"Judging the output's spectrum (FDGAN-small)": judging, "Knowing the noise's spectrum": knowing}
    heights = [len(each) for each in panels.values()]
    figure, grid = plots.subplots(2, 1, figsize=(7.5, 4), sharex=True, height_ratios=heights)
    for axes, colour, (title, worth) in zip(grid, plots.PALETTE, panels.items(), strict=False):
        gaps = [each.gap for each in worth.values()]
        margins = [each.high - each.gap for each in worth.values()]
        axes.barh(list(worth), gaps, 0.6, xerr=margins, color=colour, capsize=2)
        axes.axvline(0, color="black", linewidth=0.8)
        axes.set_title(title, loc="left")
        axes.invert_yaxis()
    grid[1].set_xlabel("Change in PSNR (dB), with its 95% interval")
    return figure
