"""Records as the tables that notebooks show."""

from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from itertools import pairwise
from pathlib import Path
from statistics import fmean

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from denoise_lib.data.tasks import Task
from denoise_lib.methods.base import Method
from denoise_lib.metrics import BAND_EDGES
from denoise_lib.runs.record import Record

DECIMALS = {"psnr": 2, "ssim": 4, "fsim": 4, "middle_fsim": 4, "spectral_distance": 2, "lfd": 2}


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
    """What a run's training took, in a sentence."""
    start = f" with those of {name}" if (name := record.config["method"].get("start")) else ""
    minutes = f"{record.cost(record.train_seconds) / 60:.1f} {record.cost_unit}-minutes"
    return f"{record.steps:,} steps in {minutes}{start}, on {record.provenance.hardware}"


def spectral_excess(record: Record) -> NDArray[np.float64]:
    """By ring, how many dB the output's power lies above the clean images', as a mean over the test images."""
    return 10 * (np.array(record.scores.spectrum) - np.array(record.scores.clean_spectrum))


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


def is_published_test(task: Task, record: Record, table: str) -> bool:
    """Whether a record scores the whole of the test set that one of the papers' tables used."""
    is_whole = len(record.scores.images) == len(task.splits.test)
    return is_whole and task.splits.title in set(published(table).test_set)


def with_published(means: pd.DataFrame, rows: Sequence[str], table: str) -> pd.DataFrame:
    """Those `rows` that `over_seeds` has, each beside its figures in one of the papers' tables."""
    figures = published(table).set_index("method").filter(like="published")
    both = means.filter(items=rows, axis=0).join(figures)
    return both.astype(object).fillna("not in it").rename_axis("variant")
