"""Records as the tables and figures that notebooks show."""

import math
from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from itertools import pairwise
from pathlib import Path
from statistics import fmean
from textwrap import fill

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator

from denoise_lib import plots
from denoise_lib.data.tasks import Task
from denoise_lib.methods.base import Method
from denoise_lib.metrics import BAND_EDGES
from denoise_lib.runs.record import Record

DECIMALS = {"psnr": 2, "ssim": 4, "fsim": 4, "lfd": 2}
WIDEST_ROW = 8


def tidy(records: Iterable[Record]) -> pd.DataFrame:
    """One row per run, in the columns of `benchmark.csv`."""
    labels = ("dataset", "noise", "method", "weights", "profile", "seed")
    rows = [
        {name: getattr(record, name) for name in labels}
        | {"images": len(record.scores.images)}
        | {name: getattr(record, name) for name in ("psnr", "ssim", "lfd", "steps", "train_seconds")}
        | {name: fmean(values) for name, values in record.scores.further.items()}
        for record in records
    ]
    return pd.DataFrame(rows).astype({"seed": "Int64"})


def scores(records: Mapping[str, Record]) -> pd.DataFrame:
    """Each run's mean scores, rounded for reading."""
    return tidy(records.values()).set_axis(list(records))[["psnr", "ssim", "lfd"]].round(DECIMALS)


def bands(records: Mapping[str, Record]) -> pd.DataFrame:
    """Each run's mean squared error in 8-bit levels, split by frequency band in cycles per pixel."""
    names = [f"{Fraction(low)} to {Fraction(high)}" for low, high in pairwise(BAND_EDGES[:-1])] + ["corners"]
    return pd.DataFrame([record.scores.band_errors for record in records.values()], list(records), names).round(1)


def bands_over_seeds(records: Mapping[tuple[str, int], Record]) -> pd.DataFrame:
    """Each variant's mean `bands` and LFD. With several seeds, a last row has the median variant's range."""
    by_run = bands({str(key): record for key, record in records.items()})
    groups = by_run.assign(lfd=[each.lfd for each in records.values()]).groupby(
        np.array([name for name, _ in records]), sort=False
    )
    means = groups.mean()
    if len(means) < len(records):
        means.loc["typical range between seeds"] = (groups.max() - groups.min()).median()
    return means.round(dict.fromkeys(by_run, 1) | DECIMALS)


def differences(method: Method) -> pd.DataFrame:
    """Every setting in which a method differs from its full size under the `study` recipe."""
    ours, full = method.model_dump(exclude_defaults=True), type(method)().model_dump()
    rows = [
        [f"{each:g}" if isinstance(each, float) else str(each) for each in (full[name], ours[name])] for name in ours
    ]
    return pd.DataFrame(rows, list(ours), ["at full size", "in this run"])


def cost(record: Record) -> str:
    machine = record.provenance
    start = f" with those of {name}" if (name := record.config["method"].get("start")) else ""
    return (
        f"{record.steps:,} steps in {record.train_seconds / 60:.1f} minutes{start}, "
        f"on {machine.threads} thread{'s' * (machine.threads > 1)} of {machine.hardware}"
    )


def over_seeds(table: pd.DataFrame, by: str | list[str] = "variant") -> pd.DataFrame:
    """From a tidy table, each variant's mean scores and the range of its PSNR between seeds."""
    groups = table.groupby(by, sort=False)
    means = groups[[name for name in DECIMALS if name in table]].mean().round(DECIMALS)
    means.insert(1, "psnr_range", (groups.psnr.max() - groups.psnr.min()).round(2))
    return means.assign(seeds=groups.size()).drop(columns=[] if groups.size().max() > 1 else "psnr_range")


def published(table: str) -> pd.DataFrame:
    """The figures of one of the papers' tables, such as `Kim 1` or `Yilmaz 2`."""
    figures = pd.read_csv(Path(__file__).with_name("published.csv"), comment="#")
    return figures[figures["table"] == table].drop(columns="table").dropna(axis=1)


def with_published(means: pd.DataFrame, rows: Sequence[str], table: str) -> pd.DataFrame:
    """Those `rows` that `over_seeds` has, each beside its figures in one of the papers' tables."""
    figures = published(table).set_index("method").filter(like="published")
    both = means.filter(items=rows, axis=0).join(figures)
    return both.astype(object).fillna("not in it").rename_axis("variant")


def crops(task: Task, noisy_input: Record, records: Mapping[str, Record]) -> Figure:
    """The records' crops between the input and the original, each above its whole image's PSNR."""
    rows = []
    for index, clean in enumerate(noisy_input.scores.clean_crops):
        row = {}
        for label, record in {"Noisy input": noisy_input, **records}.items():
            psnr = record.scores.psnr[record.scores.images.index(clean.image)]
            row[f"{fill(label, 17, break_on_hyphens=False, break_long_words=False)}\n{psnr:.2f} dB"] = (
                record.scores.crops[index].pixels
            )
        cells = [*row.items(), ("Original", clean.pixels)]
        width = math.ceil(len(cells) / math.ceil(len(cells) / WIDEST_ROW))
        rows += [dict(cells[start : start + width]) for start in range(0, len(cells), width)]
    return plots.panels(rows, task.splits.credit)


def spectra(records: Mapping[str, Record]) -> Figure:
    """The spectrum of each method's output, and that of its error, as geometric means over the test images."""
    figure, (left, right) = plots.subplots(1, 2, figsize=(10, 3.8), sharex=True)
    clean = {"Clean": next(iter(records.values())).scores.clean_spectrum}
    outputs = {label: record.scores.spectrum for label, record in records.items()} | clean
    errors = {label: record.scores.error_spectrum for label, record in records.items()}
    plots.spectra(left, {label: np.power(10, curve) for label, curve in outputs.items()}, "Output")
    plots.spectra(right, {label: np.power(10, curve) for label, curve in errors.items()}, "Error: output minus clean")
    right.get_legend().remove()
    return figure


def curves(records: Mapping[str, Record], panels: Mapping[str, Sequence[str]], log: Sequence[str] = ()) -> Figure:
    """Training histories. `panels` maps each y-axis label to its columns, and those named in `log` are logarithmic."""
    figure, grid = plots.subplots(1, len(panels), figsize=(max(6.5, 3.6 * len(panels)), 3.4), squeeze=False)
    for axes, (title, columns) in zip(grid[0], panels.items(), strict=True):
        for label, record in records.items():
            history = pd.DataFrame(record.history).set_index("step").filter(items=columns)
            for column in history:
                line = "-" if len(axes.lines) < len(plots.PALETTE) else "--"
                axes.plot(history[column].dropna(), line, label=label if len(records) > 1 else column)
        axes.set(xlabel="Step", ylabel=title, yscale="log" if title in log else "linear")
        if len(axes.lines) > 1:
            axes.legend(ncols=2)
        elif not axes.lines:
            axes.set_axis_off()
    return figure


def intervals(effects: pd.DataFrame, published: Mapping[str, float]) -> Figure:
    """Each row's `gap` with its interval from `low` to `high`, and the published gap where there is one."""
    figure, axes = plots.subplots(figsize=(7.5, 1.2 + 0.32 * len(effects)))
    axes.errorbar(effects.gap, effects.index, xerr=effects.high - effects.gap, fmt="o", label="Ours, 95% interval")
    axes.plot(
        [published.get(name, np.nan) for name in effects.index], effects.index, "D", markersize=4, label="Published"
    )
    axes.axvline(0, color="black", linewidth=0.8)
    axes.set_xscale("symlog", linthresh=1, linscale=2)
    axes.xaxis.set_major_locator(FixedLocator([-10, -3, -1, -0.5, 0, 0.5, 1, 3, 10]))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set(xlabel="Change in PSNR (dB)", ylim=(max(1, len(effects)) - 0.5, -0.5))
    figure.legend(loc="outside upper right", ncols=2)
    return figure


def against_time(records: Mapping[str, Record]) -> Figure:
    """Validation PSNR against training time, taking all of a run's steps to last equally long."""
    figure, axes = plots.subplots(figsize=(6.5, 3.4))
    for label, record in records.items():
        rows = [row for row in record.history if "validation_psnr" in row]
        minutes = [row["step"] / record.steps * record.train_seconds / 60 for row in rows]
        axes.plot(minutes, [row["validation_psnr"] for row in rows], ".-", label=label)
    axes.set(xlabel="Minutes of training", ylabel="Validation PSNR (dB)", xlim=0)
    axes.legend()
    return figure
