"""Profiles: which data the notebooks use, and how far the methods are scaled down.

The values are in `quick.toml`, `cpu.toml` and `paper.toml` beside this file.
"""

import os
import tomllib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from denoise_lib.data.tasks import Task
from denoise_lib.methods.base import Fixed, Method
from denoise_lib.methods.fixed import released_for, shipped_for


@dataclass(frozen=True)
class Size:
    """Settings that replace a method's defaults, which are the paper's, and the time a step takes on one CPU core."""

    settings: dict[str, Any]
    seconds_per_step: float
    seeds: int | None = None
    """How many seeds it gets, if not the profile's. For the ablations, that is of their two central steps."""


@dataclass(frozen=True)
class Profile:
    caveat: str
    datasets: dict[str, str]
    """The data set for each synthetic noise that has its own; `gaussian`'s serves the others."""
    real: dict[str, Task]
    """The tasks whose noise is not chosen by level."""
    references: Callable[[Task], list[Fixed]]
    """The existing weights that are shown beside a trained run."""
    sizes: dict[str, Size]
    seeds: int = 3
    """How often the ablations and the experiments on losses and controls are repeated."""
    levels: Sequence[int] = (15, 25, 50)
    """The levels of Gaussian noise in notebook 06's first table."""
    left_out: Sequence[str] = ()
    """The rivals that notebook 06's tables do without."""
    subsets: dict[str, int] = field(default_factory=dict)
    """By data set, how many test images BM3D and Deep Image Prior denoise. Elsewhere they take all."""
    tuning: dict[str, Task] = field(default_factory=dict)
    """By modality, the validation images on which the baselines' learning rates are searched."""


def _whole(tables: dict[str, Any], budget: str) -> dict[str, Any]:
    """A budget's table, with the rest filled in from the one that it is the `same_as`."""
    settings = dict(tables[budget])
    return _whole(tables, settings.pop("same_as")) | settings if "same_as" in settings else settings


def _size(tables: dict[str, Any], budget: str) -> Size:
    settings = _whole(tables, budget)
    seconds, seeds = settings.pop("seconds_per_step"), settings.pop("seeds", None)
    return Size(settings, seconds, seeds)


def _read(name: str) -> Profile:
    tables = tomllib.loads(Path(__file__).with_name(f"{name}.toml").read_text(encoding="utf-8"))
    for part in ("real", "tuning"):
        tables[part] = {key: Task(**task) for key, task in tables.get(part, {}).items()}
    tables["references"] = {"shipped": shipped_for, "released": released_for}[tables["references"]]
    tables["sizes"] = {budget: _size(tables["sizes"], budget) for budget in tables["sizes"]}
    return Profile(**tables)


PROFILES = {name: _read(name) for name in ("quick", "cpu", "paper")}


def at_rate(method: type[Method], settings: Mapping[str, Any], lr: float | str) -> dict[str, Any]:
    """`settings` with another learning rate. Muon's rate keeps its ratio to it, where the method is tuned so."""
    follows = method.muon_follows_lr and "lr" in settings and "muon_lr" in settings
    muon = {"muon_lr": round(settings["muon_lr"] / settings["lr"] * float(lr), 12)} if follows else {}
    return {**settings, "lr": lr} | muon


def default_profile() -> str:
    return os.environ.get("DENOISE_PROFILE") or "quick"
