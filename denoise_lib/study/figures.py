"""Records as the figures that notebooks show."""

import math
from collections.abc import Mapping, Sequence
from statistics import fmean
from textwrap import fill

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator, LogLocator

from denoise_lib import plots
from denoise_lib.data.tasks import Task
from denoise_lib.runs.record import Record
from denoise_lib.study.comparisons import on_images, shared_images

WIDEST_ROW = 8


def crops(task: Task, noisy_input: Record, records: Mapping[str, Record]) -> Figure:
    """The records' crops between the input and the original, each above its whole image's PSNR.

    Committed records that keep no crops, as those of later seeds, are left out.
    """
    rows, records = [], {label: record for label, record in records.items() if record.scores.crops}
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
    figure, grid = plots.subplots(1, len(panels), figsize=(max(6.5, 3.6 * len(panels)), 4.2), squeeze=False)
    for axes, (title, columns) in zip(grid[0], panels.items(), strict=True):
        for label, record in records.items():
            history = pd.DataFrame(record.history).set_index("step").filter(items=columns)
            for column in history:
                line = "-" if len(axes.lines) < len(plots.PALETTE) else "--"
                axes.plot(history[column].dropna(), line, label=label if len(records) > 1 else column)
        axes.set(xlabel="Step", ylabel=title, yscale="log" if title in log else "linear")
        if len(axes.lines) > 1:
            axes.legend(ncols=2, loc="upper center", bbox_to_anchor=(0.5, -0.2))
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


def _minutes(records: Mapping[str, Record]) -> str:
    """The unit of the records' costs."""
    return " or ".join(sorted({f"{each.cost_unit}-minutes" for each in records.values() if each.steps}))


def against_time(records: Mapping[str, Record]) -> Figure:
    """Validation PSNR against training time, taking all of a run's steps to last equally long."""
    figure, axes = plots.subplots(figsize=(6.5, 3.4))
    for label, record in records.items():
        rows = [row for row in record.history if "validation_psnr" in row]
        minutes = [row["step"] / record.steps * record.cost(record.train_seconds) / 60 for row in rows]
        axes.plot(minutes, [row["validation_psnr"] for row in rows], ".-", label=label)
    axes.set(xlabel=f"Training ({_minutes(records)})", ylabel="Validation PSNR (dB)", xlim=0)
    axes.legend()
    return figure


def against_cost(noisy_input: Record, records: Mapping[str, Record]) -> Figure:
    """PSNR on the images that all methods share, against the time to train or to denoise the whole test set."""
    figure, axes = plots.subplots(figsize=(7.5, 4.6))
    subset, count = shared_images(*records.values()), len(noisy_input.scores.images)
    for index, (title, record) in enumerate(records.items()):
        psnr, colour = fmean(on_images(record, subset)), plots.PALETTE[index % len(plots.PALETTE)]
        if seconds := record.train_seconds or count * (record.seconds_per_image or 0):
            marker = "os^Dv"[index % 5] if record.steps else "X"
            axes.plot(record.cost(seconds) / 60, psnr, marker, color=colour, label=title)
        else:
            axes.axhline(psnr, color=colour, linestyle=":", label=title)
    axes.set(xlabel=f"Cost ({_minutes(records)})", ylabel=f"PSNR on {len(subset)} test images (dB)", xscale="log")
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter("")
    figure.legend(loc="outside right upper")
    return figure
