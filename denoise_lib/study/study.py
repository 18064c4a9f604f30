"""What a notebook calls: it turns parameters into runs, and runs into records."""

import os
from collections.abc import Callable, Hashable, Iterable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from matplotlib.figure import Figure
from torch import nn

from denoise_lib.data.folder import output_folders
from denoise_lib.data.scenes import shown
from denoise_lib.data.sources import Source, require
from denoise_lib.data.tasks import Task
from denoise_lib.errors import StudyError
from denoise_lib.identity import named
from denoise_lib.methods import own
from denoise_lib.methods.base import Fixed, Trained
from denoise_lib.models.model import load, shipped_models
from denoise_lib.runs.record import Record
from denoise_lib.runs.run import Run
from denoise_lib.runs.store import Store
from denoise_lib.study.exports import write_figure, write_table
from denoise_lib.study.parameters import check_injected_parameters
from denoise_lib.study.profiles import default_profile
from denoise_lib.study.run_maker import BASELINES, SEARCHED_RATES, RunMaker
from denoise_lib.study.sizes import ct_window
from denoise_lib.study.statistics import counted

__all__ = ["BASELINES", "SEARCHED_RATES", "Study"]

UNKNOWN_STEP, IMAGE, SLOW_IMAGE = 0.05, 0.2, 5
"""Rough guesses, in seconds: a step of a user's network, scoring an image, and scoring one by a slow method."""
PICKLES = (".pt", ".pth", ".ckpt", ".pkl")


def _name_of(value: object) -> str:
    return str(getattr(value, "__name__", type(value).__name__))


def _model_file(task: Task, path: Path, name: str) -> own.ModelFile:
    if path.suffix.lower() in PICKLES:
        raise StudyError(f"{path} is a pickle, which can run code. Load it into its network yourself, and pass that.")
    is_for_ct, is_ct = load(path).modality == "ct", task.splits.modality == "ct"
    if is_for_ct and not is_ct:
        raise StudyError(f"{name} is a model for CT, which {task.splits.title} is not.")
    return own.ModelFile(file=named(path.resolve()), label=name)


def _split_in_a_line(task: Task) -> str:
    rows = shown(task.splits)
    parts = [f"{use}, {counted(images, 'image')} of {counted(scenes, 'scene')}" for use, scenes, images, _ in rows]
    return f"{task.title}: {'; '.join(parts)} ({rows[-1][-1]})."


class Study(RunMaker):
    """One notebook's view of the study. `RunMaker` has `task`, and the runs of the library's own methods.

    `profile` defaults to `DENOISE_PROFILE`, else `quick`. `size` borrows another profile's networks and schedules.
    With `n_seeds` None, the profile says how many seeds there are. `steps` replaces the profile's number of steps in
    every run.
    """

    def __init__(
        self,
        profile: str | None = None,
        seed: int = 0,
        n_seeds: int | None = 1,
        size: str | None = None,
        steps: int | None = None,
    ) -> None:
        check_injected_parameters()
        profile = default_profile() if profile is None else profile
        super().__init__(profile, seed, n_seeds, profile if size is None else size, steps)
        self.caveat = self._profile.caveat
        self.store = Store.from_environment()
        self.report = Path(os.environ.get("DENOISE_REPORT") or self.store.out)

    def denoiser(self, task: Task, function_or_file: Callable[..., Any] | str | Path, name: str | None = None) -> Run:
        """A run that scores a function, a trained `nn.Module`, a model file, or a folder of another tool's outputs.

        A function takes (B, C, H, W) floats in [0, 1], and returns the same. `name` is its title in tables.
        """
        if callable(function_or_file):
            method = own.Function(function=named(function_or_file), label=name or _name_of(function_or_file))
            return Run(task=task, method=method)
        path = shipped_models().get(str(function_or_file)) or Path(function_or_file).expanduser()
        if path.is_dir():
            return Run(task=task, method=own.Outputs.read(path.resolve(), task, name or path.name))
        return Run(task=task, method=_model_file(task, path, name or path.stem))

    def outputs(self, task: Task) -> dict[str, Run]:
        """A run for each `outputs/NAME/` in a task's folder. They were made of its own noisy images, and no others."""
        folders = output_folders(task.folder) if task.folder and not task.noise else {}
        return {name: self.denoiser(task, path, name) for name, path in folders.items()}

    def network(
        self,
        task: Task,
        make_network: Callable[[], nn.Module] | nn.Module,
        name: str | None = None,
        seed: int | None = None,
        **settings: Any,
    ) -> Run:
        """A run that trains `make_network()` on the task's pairs. `methods.own.Network` lists the `settings`."""
        label = name or _name_of(make_network)
        with torch.random.fork_rng([]):
            needs = own.needs_of(own.made_by(make_network, label), task.splits.channels, label)
        # A user's layers may not run in bfloat16, so that waits to be asked for.
        fields = {"make": named(make_network), "label": label, "precision": "float32"} | needs
        return self._trained(own.Network, task, seed, self._size("network"), ct_window(task), fields, settings)

    def _seconds_per_step(self, run: Run) -> float:
        """0 where it is not known, as for a user's own method."""
        size = self._sizes.get("ablation" if run.trunk else run.method.name)
        return size.seconds_per_step if size else 0

    def seconds_left(self, run: Run) -> float:
        """About how long a run that is not finished will take on one CPU core."""
        if isinstance(run.method, Trained) and not self.store.needs_only_scoring(run):
            return (run.method.steps - self.store.steps_done(run)) * (self._seconds_per_step(run) or UNKNOWN_STEP)
        is_slow = isinstance(run.method, Fixed) and run.method.slow
        return (run.subset or len(run.task.splits.test)) * (SLOW_IMAGE if is_slow else IMAGE)

    def status(self, run: Run) -> str:
        """Whether a run will be reused, resumed or done, how long its training will take, and why it is done again."""
        if found := self.store.find(run):
            return "reuse the committed record" if found[1] == self.store.committed else "reuse your earlier run"
        reason = self.store.why_again(run)
        return f"{self._work_left(run)} ({reason})" if reason else self._work_left(run)

    def _work_left(self, run: Run) -> str:
        if self.store.needs_only_scoring(run):
            return "score the saved weights again"
        if isinstance(run.method, Fixed):
            count = run.subset or len(run.task.splits.test)
            return f"denoise {count} images, slowly" if run.method.slow else "score"
        assert isinstance(run.method, Trained)
        done, steps = self.store.steps_done(run), run.method.steps
        action = f"resume at step {done:,} of {steps:,}" if done else f"train {steps:,} steps"
        if not self._seconds_per_step(run):
            return action
        minutes = self.seconds_left(run) / 60
        duration = f"{minutes:.1f} minutes" if minutes < 120 else f"{minutes / 60:,.0f} hours"
        return f"{action}, about {duration} on one CPU core" + (", after its trunk" if run.trunk else "")

    def sources(self, runs: Iterable[Run], reads: Iterable[Source] = ()) -> list[Source]:
        """The data needed to finish `runs`, and the data that a notebook `reads` itself."""
        return [*(source for run in runs if not self.store.find(run) for source in run.sources()), *reads]

    def describe(self, runs: Iterable[Run]) -> str:
        """Each run's id and `status`, one to a line, for `--dry-run`."""
        return "\n".join(f"  {run.id}: {self.status(run)}" for run in {run.id: run for run in runs}.values())

    def summary(self, runs: Iterable[Run]) -> str:
        """How many of `runs` are finished, in one line."""
        distinct = {run.id: run for run in runs}.values()
        finished = sum(self.store.find(run) is not None for run in distinct)
        return f"Runs: {finished} finished and reused, {len(distinct) - finished} to do."

    def announce[Key: Hashable](self, runs: Mapping[Key, Run], reads: Iterable[Source] = ()) -> None:
        """Say what is about to be done, or stop if it needs data that is missing."""
        require(self.sources(runs.values(), reads))
        tasks = list({run.task.splits.title: run.task for run in runs.values()}.values())
        folders = [task for task in tasks if task.folder]
        caveat = f"Your own images, with networks of size {self.size}." if folders else self.caveat
        lines = [f"Profile {self.profile}. {caveat}", *map(_split_in_a_line, folders)]
        lines += dict.fromkeys(note for task in tasks for note in task.splits.notes)
        print(*lines, *([self.summary(runs.values())] if runs else []), sep="\n")

    def records[Key: Hashable](self, runs: Mapping[Key, Run]) -> dict[Key, Record]:
        return {key: self.store.get(run, self.profile) for key, run in runs.items()}

    def committed[Key: Hashable](self, runs: Mapping[Key, Run]) -> dict[Key, Record]:
        """The records of runs that are too long to repeat unasked, if all are committed and current. It does none."""
        found = {key: Store(self.store.committed).find(run) for key, run in runs.items()}
        return {key: each[0] for key, each in found.items() if each} if all(found.values()) else {}

    def save_table(self, name: str, table: pd.DataFrame) -> None:
        """As `tables/NAME.csv`, `.md` and `.tex`."""
        write_table(table, self.report / "tables", name)

    def save_figure(self, name: str, figure: Figure) -> None:
        """As `figures/NAME.png` and `.pdf`."""
        write_figure(figure, self.report / "figures", name)
