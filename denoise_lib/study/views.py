"""Records as the tables and figures that notebooks show."""

from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from denoise_lib import plots
from denoise_lib.data.tasks import Task
from denoise_lib.methods.base import Method
from denoise_lib.metrics import BAND_EDGES
from denoise_lib.runs.record import Record

DECIMALS = {"psnr": 2, "ssim": 4, "lfd": 2}


def tidy(records: Iterable[Record]) -> pd.DataFrame:
    """One row per run, in the columns of `benchmark.csv`."""
    labels = ("dataset", "noise", "method", "weights", "profile", "seed")
    rows = [
        {name: getattr(record, name) for name in labels}
        | {"images": len(record.scores.images)}
        | {name: getattr(record, name) for name in ("psnr", "ssim", "lfd", "steps", "train_seconds")}
        for record in records
    ]
    return pd.DataFrame(rows).astype({"seed": "Int64"})


def scores(records: Mapping[str, Record]) -> pd.DataFrame:
    """Each run's mean scores, rounded for reading."""
    return tidy(records.values()).set_axis(list(records))[["psnr", "ssim", "lfd"]].round(DECIMALS)


def readable(table: pd.DataFrame) -> pd.DataFrame:
    """A table with (metric, noise) columns as text, with a dash where nothing was run."""
    digits = {column: DECIMALS[column[0].removeprefix("published_")] for column in table}
    return table.apply(lambda cells: cells.map(lambda x: "-" if pd.isna(x) else f"{x:.{digits[cells.name]}f}"))


def bands(records: Mapping[str, Record]) -> pd.DataFrame:
    """Each run's mean squared error in 8-bit levels, split by frequency band in cycles per pixel."""
    names = [f"{Fraction(low)} to {Fraction(high)}" for low, high in pairwise(BAND_EDGES[:-1])] + ["corners"]
    return pd.DataFrame([record.scores.band_errors for record in records.values()], list(records), names).round(1)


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


def verdict(ours: pd.Series, theirs: pd.Series) -> str:
    """Compares two methods' PSNR over seeds. A difference inside the spread between either's seeds is undecided."""
    gap, spread = ours.mean() - theirs.mean(), max(np.ptp(ours.to_numpy()), np.ptp(theirs.to_numpy()))
    if min(len(ours), len(theirs)) < 2:
        return f"{gap:+.2f} dB: undecided with one seed"
    word = "undecided" if abs(gap) <= spread else "better" if gap > 0 else "worse"
    return f"{gap:+.2f} dB: {word} (seeds differ by up to {spread:.2f})"


def published(table: str) -> pd.DataFrame:
    """The figures of one of the papers' tables, such as `Kim 1` or `Yilmaz 2`."""
    figures = pd.read_csv(Path(__file__).with_name("published.csv"), comment="#")
    return figures[figures["table"] == table].drop(columns="table")


def crops(task: Task, noisy_input: Record, records: Mapping[str, Record]) -> Figure:
    """The records' crops between the input and the original, each above its whole image's PSNR."""
    rows = []
    for index, clean in enumerate(noisy_input.scores.clean_crops):
        row = {}
        for label, record in {"Noisy input": noisy_input, **records}.items():
            psnr = record.scores.psnr[record.scores.images.index(clean.image)]
            row[f"{label}\n{psnr:.2f} dB"] = record.scores.crops[index].pixels
        rows.append(row | {"Original": clean.pixels})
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
                axes.plot(history[column].dropna(), label=label if len(records) > 1 else column)
        axes.set(xlabel="Step", ylabel=title, yscale="log" if title in log else "linear")
        if len(axes.lines) > 1:
            axes.legend(ncols=2)
        elif not axes.lines:
            axes.set_axis_off()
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
