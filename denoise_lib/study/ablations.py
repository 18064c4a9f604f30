"""What the records of FDGAN's variants say: each step's effect, and whether the spectral discriminator was working."""

import math
from collections.abc import Callable, Mapping

import pandas as pd

from denoise_lib.files import bundled
from denoise_lib.runs.record import Record
from denoise_lib.study import tables
from denoise_lib.study.comparisons import Difference, paired
from denoise_lib.study.statistics import Variance, seeds_for_margin, variance_between_seeds
from denoise_lib.study.variants import CENTRAL, CROSS, STEPS, VARIANTS

Seeded = Mapping[tuple[str, int], Record]
"""Records by variant and seed."""

CHANCE = 0.5
"""The loss of a discriminator that cannot tell: its best answer is then 1/2, which misses both targets by 1/2."""
NEARLY_CHANCE = 0.45
"""Above this, its answers explain less than a tenth of the variance of their targets."""
PILOT_SEEDS, WANTED_MARGIN = 6, 0.08
"""The first seeds' validation scores say how many seeds give the central steps an interval of this many dB each way."""
METRICS = {"psnr": "PSNR (dB)", "ssim": "SSIM", "middle_fsim": "FSIM", "spectral_distance": "Spectral distance (dB)"}


def by_seed(records: Seeded, metric: str | Callable[[Record], float] = "psnr") -> pd.DataFrame:
    """One column for each variant, and one row for each seed. `metric` is a score's name or a function of a record.

    A variant has NaN under the seeds that it was not run with.
    """
    columns: dict[str, dict[int, float]] = {}
    for (variant, seed), record in records.items():
        columns.setdefault(variant, {})[seed] = metric(record) if callable(metric) else record.mean(metric)
    return pd.DataFrame(columns)


def at_the_end(name: str) -> Callable[[Record], float]:
    """For `by_seed`: a figure from the last row of a run's history, such as `validation_psnr`."""
    return lambda record: record.history[-1].get(name, math.nan)


def lead(scores: pd.DataFrame, without: str, with_it: str) -> Difference:
    """How far one of `by_seed`'s columns lies above another, under the seeds that both have."""
    both = scores[[without, with_it]].dropna()
    return paired(both[with_it], both[without], "seed")


def steps_in(scores: pd.DataFrame) -> dict[str, tuple[str, str]]:
    """The `STEPS` that `by_seed`'s scores can measure. A reader's own variant is set against the full model.

    A step is left out if both its variants are one run, as when the recipe or the profile lacks that part anyway.
    """
    steps = STEPS | {name: ("full", name) for name in scores if name not in VARIANTS}
    return _measurable(steps, scores)


def _measurable(steps: Mapping[str, tuple[str, str]], scores: pd.DataFrame) -> dict[str, tuple[str, str]]:
    return {
        name: (without, with_it)
        for name, (without, with_it) in steps.items()
        if {without, with_it} <= {*scores} and (scores[without] - scores[with_it]).abs().max() > 0
    }


def effects(scores: pd.DataFrame) -> pd.DataFrame:
    """What each step adds to `by_seed`'s scores, with its 95% interval from `low` to `high`.

    `spread` is the range between seeds of whichever variant has the larger. It describes the runs and decides nothing.
    `detectable` is the smallest effect that these seeds would find four times in five.
    """
    rows = {}
    for name, step in steps_in(scores).items():
        gap, both = lead(scores, *step), scores[list(step)].dropna()
        spread = (both.max() - both.min()).max() if len(both) > 1 else math.nan
        rows[name] = [gap.gap, gap.low, gap.high, spread, gap.detectable, gap.word]
    return pd.DataFrame.from_dict(rows, "index", columns=["gap", "low", "high", "spread", "detectable", "word"])


def on_every_metric(records: Seeded, steps: Mapping[str, tuple[str, str]]) -> pd.DataFrame:
    """For each step, the change in each of the `METRICS` with its 95% interval, as text."""
    table: dict[str, dict[str, str]] = {name: {} for name in steps}
    for metric, title in METRICS.items():
        scores = by_seed(records, metric)
        for name, step in steps.items():
            gap = lead(scores, *step)
            table[name] |= {"Over": gap.over, title: gap.text(tables.DECIMALS[metric])}
    return pd.DataFrame.from_dict(table, "index")


def crossed(records: Seeded) -> dict[str, tuple[str, str]]:
    """The steps of the `CROSS` that the records have: each weight against none, and the frequency loss at each."""
    steps = {}
    for weight, (without, with_it) in CROSS.items():
        if weight != "detached":
            steps[f"{weight} weight, without the frequency loss"] = CROSS["detached"][0], without
            steps[f"{weight} weight, with the frequency loss"] = CROSS["detached"][1], with_it
    steps |= {f"frequency loss, {weight}": pair for weight, pair in CROSS.items()}
    return _measurable(steps, by_seed(records))


def pilot(records: Seeded) -> dict[str, tuple[float, int]]:
    """For each central step: the spread of its gain on validation images, and the seeds that `WANTED_MARGIN` needs."""
    scores = by_seed(records, at_the_end("validation_psnr")).head(PILOT_SEEDS).dropna(axis=1, how="all")
    steps = {name: step for name, step in steps_in(scores).items() if name in CENTRAL and len(scores) > 1}
    variances = {name: lead(scores, *step).one_seed.value for name, step in steps.items()}
    return {name: (value**0.5, seeds_for_margin(WANTED_MARGIN, value)) for name, value in variances.items()}


def published_effects() -> dict[str, float]:
    """The dB that the paper credits to each step of its two tables."""
    psnr = pd.concat(map(tables.published, ("Kim 4", "Kim 5"))).groupby("method").published_psnr.first()
    return {name: psnr[with_it] - psnr[without] for name, (without, with_it) in STEPS.items() if without in psnr}


def _late_history(record: Record) -> pd.Series:
    """The mean of the history over the second half of a run's own steps. Its trunk's come before those."""
    history = pd.DataFrame(record.history)
    return history[history.step > record.steps - record.config["method"]["steps"] / 2].mean()


def discriminator_losses(records: Seeded) -> pd.DataFrame:
    """Each variant's discriminator losses, as means over the second half of its own steps and over the seeds."""
    late = pd.DataFrame({key: _late_history(each) for key, each in records.items()})
    losses = late.T.filter(regex="^d_").groupby(level=0, sort=False).mean()
    return losses.rename(columns=lambda name: name.removeprefix("d_"))


def instrument(records: Seeded) -> pd.DataFrame:
    """For each variant, what the spectral discriminator makes of the validation images at the end, over the seeds."""
    figures = {"validation_auc": "held-out AUC", "validation_gap": "gap in its rings"}
    table = pd.DataFrame({title: by_seed(records, at_the_end(name)).mean() for name, title in figures.items()})
    return discriminator_losses(records).add_suffix(" loss").join(table).dropna(axis=1, how="all")


def spectral_flaw(records: Seeded) -> str:
    """Why these runs cannot test the spectral discriminator, or "" if they can, or if none is `detached`.

    A discriminator at chance may have been fooled. One that stays at chance while nothing tries to fool it is blind.
    """
    loss = discriminator_losses(records).get("spectral", {}).get("detached", 0)
    if loss > NEARLY_CHANCE:
        return f"the discriminator sits at chance even when detached (a loss of {loss:.2f}, where {CHANCE} is a guess)"
    return ""


def texture_flaw(records: Seeded) -> str:
    """Why these runs cannot test the texture discriminator, or "" if they can.

    If it has not left chance where the colour discriminator tells the same patches apart, it has not yet learnt.
    """
    losses, variant = discriminator_losses(records), STEPS["texture discriminator"][1]
    texture, colour = (losses.get(name, {}).get(variant, 0) for name in ("texture", "clean"))
    if texture > NEARLY_CHANCE >= colour:
        return f"the discriminator is still near chance (a loss of {texture:.2f}, where {CHANCE} is a guess)"
    return ""


def seed_variance(records: Seeded, metric: str = "psnr") -> Variance:
    """A run's variance between seeds, pooled over the variants, to lend to methods that were trained only once."""
    return variance_between_seeds(by_seed(records, metric))


def committed_variance(metric: str = "psnr") -> Variance:
    """`seed_variance` of the committed ablations, for a notebook that does not ask for those runs."""
    table = pd.read_csv(bundled("results") / "tables" / "ablations.csv")
    return variance_between_seeds(table.pivot(index="seed", columns="variant", values=metric))
