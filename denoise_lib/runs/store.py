"""Does each run once: a finished run is reused while it is current, and an interrupted one resumes."""

import json
import os
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock
from safetensors.torch import load_file
from tqdm import tqdm

from denoise_lib.data.sources import require
from denoise_lib.errors import StudyError
from denoise_lib.files import bundled, write_atomically
from denoise_lib.identity import require_unchanged
from denoise_lib.machine import computing, pick_device
from denoise_lib.methods.base import Fixed, Trained
from denoise_lib.methods.fixed import Input
from denoise_lib.methods.training import own_random_state
from denoise_lib.models.model import Denoiser, Model, channels_last
from denoise_lib.runs.behaviour import Behaviour, Changes, behaviour, changes
from denoise_lib.runs.checkpoint import Progress, read_saved
from denoise_lib.runs.loop import train, work_clock
from denoise_lib.runs.record import Provenance, Record, labels
from denoise_lib.runs.run import Run
from denoise_lib.runs.scoring import score, scored_items


@dataclass(frozen=True)
class Store:
    """The records in `out`, then the committed ones. Work from before the time `not_before` is done again."""

    out: Path
    not_before: float = 0
    reuse_only: bool = False
    committed: Path = field(default_factory=lambda: bundled("results"))

    @classmethod
    def from_environment(cls) -> "Store":
        return cls(
            out=Path(os.environ.get("DENOISE_OUT") or "out").resolve(),
            not_before=float(os.environ.get("DENOISE_NOT_BEFORE") or 0),
            reuse_only=os.environ.get("DENOISE_REUSE_ONLY") == "1",
        )

    def environment(self) -> dict[str, str]:
        """The variables that give another process this store."""
        return {"DENOISE_OUT": str(self.out), "DENOISE_NOT_BEFORE": repr(self.not_before)}

    def record_path(self, run: Run) -> Path:
        return self.out / "records" / f"{run.id}.json"

    def model_path(self, run: Run) -> Path:
        return self.out / "models" / f"{run.id}.safetensors"

    def checkpoint_path(self, run: Run) -> Path:
        return self.out / "checkpoints" / f"{run.id}.safetensors"

    def _mark_path(self, run: Run) -> Path:
        return self.out / "retraining" / run.id

    def _since(self, run: Run) -> float:
        """The time before which work on a run does not count: when it was last asked to be done again, or 0."""
        mark = self._mark_path(run)
        return max(self.not_before, float(mark.read_text())) if mark.is_file() else self.not_before

    def _mark(self, run: Run) -> None:
        write_atomically(self._mark_path(run), repr(self._since(run)).encode())

    def retraining(self, runs: Iterable[Run], dry_run: bool = False) -> "Store":
        """A store that does `runs` again. Where that was begun and interrupted, it goes on from there.

        The runs are marked under `out`, so any later process finishes them too. A `dry_run` writes nothing.
        """
        runs = list(runs)
        unfinished = [self._since(run) for run in runs if self._mark_path(run).is_file() and not self.find(run)]
        store = replace(self, not_before=min(unfinished, default=time.time()))
        trunks = [run.trunk for run in runs if run.trunk]
        for run in () if dry_run else runs + trunks:
            store._mark(run)
        return store

    def _stored(self, run: Run) -> Iterator[tuple[Record, Path, Changes]]:
        """A run's records, each with its folder and what has changed since it was made."""
        since, name = self._since(run), f"{run.id}.json"
        for folder in (self.out,) if since else (self.out, self.committed):
            if (path := folder / "records" / name).is_file():
                record = Record.read(path)
                if record.finished.timestamp() >= since:
                    yield record, folder, record.changes(run)

    def find(self, run: Run) -> tuple[Record, Path] | None:
        """A run's record and the folder that holds it, if the run is finished and today's code would repeat it."""
        for record, folder, changed in self._stored(run):
            if not changed.names:
                return record.model_copy(update=labels(run.method)), folder
        return None

    def why_again(self, run: Run) -> str:
        """For a run that `find` does not find: why its record is not reused, or nothing if it has none."""
        for _, _, changed in self._stored(run):
            return f"changed since its record was made: {', '.join(changed.names)}"
        return ""

    def needs_only_scoring(self, run: Run) -> Record | None:
        """A run's record in `out`, if its weights are saved there and are still what training would give."""
        for record, folder, changed in self._stored(run):
            if folder == self.out and self.model_path(run).is_file() and not changed.training:
                return record
        return None

    def steps_done(self, run: Run) -> int:
        """The steps in a run's checkpoint, or 0 if today's code would not have made that checkpoint."""
        saved = read_saved(self.checkpoint_path(run), self._since(run))
        if not saved:
            return 0
        origin = json.loads(saved.origin or "{}")
        before = Behaviour(**origin["behaviour"]) if origin else None
        return 0 if changes(run, before, origin.get("settings", {})).training else saved.progress.step

    def get(self, run: Run, profile: str) -> Record:
        """A run's record, doing the run if need be. `profile` is only a label for a new record."""
        if found := self.find(run):
            return found[0]
        if self.reuse_only:
            stale = f" ({reason})" if (reason := self.why_again(run)) else ""
            raise StudyError(f"No record of {run.id} is current{stale}, and DENOISE_REUSE_ONLY forbids making one.")
        require(run.sources())
        for name in run.users_code:
            require_unchanged(name)
        with self._lock(run):
            if found := self.find(run):  # another process did it while this one waited
                return found[0]
            if self.not_before:
                self._mark(run)
            record = self._do(run, profile)
            record.write(self.record_path(run))
            for leftover in (self.checkpoint_path(run), *self.out.glob(f"*/.{run.id}.*.partial")):
                leftover.unlink(missing_ok=True)
        return record

    def _lock(self, run: Run) -> FileLock:
        path = self.checkpoint_path(run).with_suffix(".lock")
        path.parent.mkdir(parents=True, exist_ok=True)
        return FileLock(path)

    def _set_aside(self, *paths: Path) -> None:
        """Move files to `superseded/`. A trial edit of the library must not destroy hours of earlier work."""
        folder = self.out / "superseded" / datetime.now(UTC).strftime("%Y-%m-%dT%H%M%S.%f")
        for path in filter(Path.is_file, paths):
            target = folder / path.relative_to(self.out)
            target.parent.mkdir(parents=True, exist_ok=True)
            path.replace(target)

    def _finish(self, run: Run, device: torch.device) -> tuple[Model, Progress]:
        """Take a run's remaining steps, after its trunk's. A trunk's checkpoint stays, for its other branches."""
        assert isinstance(run.method, Trained)
        checkpoint, trunk, before = self.checkpoint_path(run), None, Progress()
        if run.trunk:
            with self._lock(run.trunk):
                trunk, before = self.checkpoint_path(run.trunk), self._finish(run.trunk, device)[1]
        if not self.steps_done(run):
            self._set_aside(checkpoint)
        origin = json.dumps({"behaviour": behaviour(run).model_dump(), "settings": run.method.model_dump(mode="json")})
        model, progress = train(run.method, run.task, run.seed, checkpoint, device, origin, trunk)
        return model, before.followed_by(progress)

    def _train(self, run: Run, method: Trained, device: torch.device) -> tuple[Model, dict[str, Any]]:
        """A run's model, saved, and the fields of its record that tell of its training."""
        model, progress = self._finish(run, device)
        seconds = round(progress.seconds + method.inherited_seconds, 1)
        modality = "ct" if run.task.splits.modality == "ct" else "photograph"
        model.config |= {"run": run.id, "modality": modality, "train_seconds": seconds} | run.model_dump(mode="json")
        self._set_aside(self.record_path(run), self.model_path(run))  # a record is never left beside other weights
        model.save(self.model_path(run))
        history = [{name: float(f"{value:.7g}") for name, value in row.items()} for row in progress.history]
        return model, {"seed": run.seed, "steps": progress.step, "train_seconds": seconds, "history": history}

    def _saved_model(self, run: Run, method: Trained, device: torch.device) -> Model:
        """A run's saved weights in today's code for inference."""
        with own_random_state(device):
            model = method.model(channels_last(method.network(), device))
        model.network.load_state_dict(load_file(self.model_path(run)))
        return model.eval()

    @computing()
    def _do(self, run: Run, profile: str) -> Record:
        """Train the run's method, unless it needs no training or its saved weights are current, and score it."""
        method, task, device, now = run.method, run.task, pick_device(), behaviour(run)
        fields: dict[str, Any] = {"seed": None, "steps": 0, "train_seconds": 0, "history": []}
        fields |= {"provenance": Provenance.current(device), "clock": "cpu" if device.type == "cpu" else "gpu"}
        if isinstance(method, Fixed):
            denoiser: Denoiser = method.denoiser(task, device)
        else:
            assert isinstance(method, Trained)
            if earlier := self.needs_only_scoring(run):
                denoiser, fields = self._saved_model(run, method, device), {key: dict(earlier)[key] for key in fields}
            else:
                denoiser, of_training = self._train(run, method, device)
                fields |= of_training
        items, clock = scored_items(task, run.subset), work_clock(device)
        pairs = map(task.pair, tqdm(items, f"Scoring {method.title}", unit="image", delay=2, mininterval=2))
        scores = score(denoiser, pairs, task.splits.window, isinstance(method, Input), run.further, run.realism)
        if isinstance(method, Fixed) and method.slow:
            fields["seconds_per_image"] = round((work_clock(device) - clock) / len(items), 1)
        if task.splits.tuning:  # no figure shows these
            scores.crops = []
        with own_random_state(device):
            findings = method.findings(denoiser, task)
        return Record(
            id=run.id,
            **labels(method),
            weights=method.weights,
            dataset=task.dataset,
            noise=task.noise_label,
            profile=profile,
            config=run.model_dump(mode="json"),
            finished=datetime.now(UTC),
            behaviour=now,
            scores=scores,
            findings={name: [round(each, 5) for each in values] for name, values in findings.items()},
            **fields,
        )
