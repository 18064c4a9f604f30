"""Whether stored work is what today's code would give: the same code, or code that behaves the same in miniature."""

import json
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import pooch
import torch
from pydantic import BaseModel, ValidationError

from denoise_lib.data.tasks import Task
from denoise_lib.errors import StudyError, unknown
from denoise_lib.files import write_atomically
from denoise_lib.methods.base import Method, Trained
from denoise_lib.runs import probe
from denoise_lib.runs.code import code_key, watched_modules
from denoise_lib.runs.probe import Parts
from denoise_lib.runs.run import Run
from denoise_lib.settings import digest

WITNESSES = Path(__file__).with_name("version1.json")
"""Records in format 1 hold no probes, so this file holds them. A *witness* is one sample run, with what the code
of that time computed for it. There is one for each *trait*: each method, noise, loss and schedule. It never changes."""


class Behaviour(BaseModel):
    """The key of the code that did some work, and what that code computed in miniature. None is a probe that failed."""

    code: str
    training: Parts | None
    scoring: Parts | None


class Changes(NamedTuple):
    """What has changed since some work was done, by name. A change to `scoring` alone leaves its weights good."""

    training: list[str]
    scoring: list[str]

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(self.training + self.scoring))


_OBSERVED: dict[str, Behaviour] = {}


def _joined(trunk: Parts | None, branch: Parts | None) -> Parts | None:
    """A branch's weights rest on its trunk's training too."""
    return trunk and branch and {name: trunk[name] + branch[name] for name in branch}


def behaviour(run: Run) -> Behaviour:
    """Today's behaviour. It is kept in the user's cache, so each state of the code is probed once on a machine."""
    code = code_key(run)
    # The seed is left out, since the probes have their own.
    key = digest([code, run.model_copy(update={"seed": 0}).id, run.method.model_dump(mode="json"), torch.__version__])
    if key not in _OBSERVED:
        path = Path(pooch.os_cache("denoise"), "probes", code, f"{key[:24]}.json")
        try:
            _OBSERVED[key] = Behaviour.model_validate_json(path.read_bytes())
        except (OSError, ValidationError):
            training, scoring = probe.observed(probe.training, run), probe.observed(probe.scoring, run)
            if run.trunk:
                training = _joined(behaviour(run.trunk).training, training)
            _OBSERVED[key] = Behaviour(code=code, training=training, scoring=scoring)
            if training is not None and scoring is not None:
                with suppress(OSError):  # a cache that cannot be written only costs time
                    write_atomically(path, _OBSERVED[key].model_dump_json().encode())
    return _OBSERVED[key]


def _moved(before: Parts | None, now: Parts | None) -> list[str]:
    return ["code"] if before is None or now is None else probe.differing(before, now)


def _changed_defaults(before: dict[str, Any], today: dict[str, Any]) -> list[str]:
    """A run's id leaves out the settings that are at their defaults, so a changed default shows only here."""
    changed = []
    for name, value in before.items():
        if isinstance(value, dict) and isinstance(today.get(name), dict):  # the settings of a trunk
            changed += _changed_defaults(value, today[name])
        elif today.get(name, value) != value:
            changed.append(f"default {name}")
    return changed


def changes(run: Run, before: Behaviour | None, settings: dict[str, Any]) -> Changes:
    """What has changed since a run was done with these `settings`. Work in format 1 has no behaviour `before`."""
    if before and before.code == code_key(run):
        return Changes([], [])
    if defaults := _changed_defaults(settings, run.method.model_dump(mode="json")):
        return Changes(defaults, [])
    if not before:
        return _since_version_1(run)
    now = behaviour(run)
    training = _moved(before.training, now.training) if isinstance(run.method, Trained) else []
    return Changes(training, _moved(before.scoring, now.scoring))


def traits(run: Run) -> set[str]:
    """Names for the pieces of maths that a run uses, such as "dncnn on photograph", "poisson noise" and "loss l1"."""
    method, task = run.method, run.task
    found = {f"{method.name} on {task.splits.modality}", f"{task.noise.kind if task.noise else 'real'} noise"}
    for name in ("schedule", "loss", "extra_loss", "noise_model"):
        value = dict(method).get(name)
        if value and value not in run.users_code:
            found.add(f"{name.removeprefix('extra_')} {value}")
    return found


@cache
def _library_methods() -> dict[str, type[Method]]:
    values = [each for module in watched_modules() for each in vars(module).values() if isinstance(each, type)]
    return {each.name: each for each in values if issubclass(each, Method) and "name" in vars(each)}


def run_of(name: str, config: dict[str, Any]) -> Run:
    """The run that a record's `config` describes, for the library's method of this name."""
    methods = _library_methods()
    if name not in methods:
        raise unknown("method", name, methods)
    built: dict[str, Any] = {"task": Task(**config["task"]), "method": methods[name](**config["method"])}
    return Run(**config | built)


@cache
def _witnesses() -> list[dict[str, Any]]:
    return json.loads(WITNESSES.read_bytes())


def _since_version_1(run: Run) -> Changes:
    """What has changed for a record in format 1: whatever has changed for the witnesses of its traits."""
    needed = traits(run)
    found = Changes([], [])
    chosen = [each for each in _witnesses() if each["trait"] in needed]
    if needed - {each["trait"] for each in chosen}:
        return Changes(["code"], [])
    for each in chosen:
        try:
            witness = run_of(each["name"], each["config"])
        except StudyError:  # a setting or a shipped model that it names is gone
            return Changes(["code"], [])
        moved = changes(witness, Behaviour(**each["behaviour"]), {})
        found.training.extend(moved.training)
        # Training draws the same noise as scoring does, and a witness for a noise is never trained.
        (found.training if "noise" in moved.scoring else found.scoring).extend(moved.scoring)
    return found
