"""A reused result is the one that today's code and files would give."""

import json
import math
import os
import shutil
import sys
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

import pytest
import torch
from torch import nn

from denoise_lib import StudyError, load, metrics, noise
from denoise_lib.data import ct, pools
from denoise_lib.data.tasks import Task
from denoise_lib.estimation import likelihood, matching, patches, tone
from denoise_lib.files import PACKAGE
from denoise_lib.identity import named
from denoise_lib.losses import distances, perceptual
from denoise_lib.losses import fdgan as fdgan_losses
from denoise_lib.methods import muon, training
from denoise_lib.methods.autoencoder import Autoencoder
from denoise_lib.methods.base import Fixed
from denoise_lib.methods.baselines import DnCnn
from denoise_lib.models import unet
from denoise_lib.models.model import Model
from denoise_lib.runs import behaviour, probe, store
from denoise_lib.runs.behaviour import changes, run_of
from denoise_lib.runs.record import Record
from denoise_lib.runs.run import Run
from denoise_lib.runs.store import Store
from tests.helpers import ROOT, same_weights, shell
from tests.test_runs import interrupt, tiny

COMMITTED = [
    path
    for path in sorted((ROOT / "results/records").glob("*.json"))
    if "@" not in path.read_text() and not path.name.startswith("outputs-")
]
"""The records of the library's own methods. Only its notebook can rebuild the run of a user's function."""


def committed(path):
    record = Record.read(path)
    return record, run_of(record.id.partition(f"-{record.dataset}-")[0], record.config)


def smaller_error(output, target):
    return 0.98 * nn.functional.l1_loss(output, target)


def stronger(images, std, rng):
    return images + 1.01 * std * torch.randn(images.shape, generator=rng, dtype=images.dtype)


def leaky(self, features):
    return self.second(nn.functional.leaky_relu(self.first(features), 0.1)) + features


def forgetful_adam(self, parameters):
    return torch.optim.AdamW(parameters, self.lr, (0.9, 0.99), weight_decay=self.weight_decay)


def darker(self, images):
    return 0.99 * self.network(images).clamp(0, 1).detach()


# The method, where to edit, what to put there, and whether the weights are spoilt or only the scores.
EDITS = {
    "a loss": ("autoencoder", distances.LOSSES, "l1", smaller_error, True),
    "a term of FDGAN": ("fdgan", fdgan_losses, "cycle", smaller_error, True),
    "a noise": ("autoencoder", noise.NOISES, "gaussian", stronger, True),
    "a block that starts at zero": ("fdgan", unet.Block, "forward", leaky, True),
    "Adam": ("autoencoder", Autoencoder, "adam", forgetful_adam, True),
    "Muon": ("autoencoder", muon, "NEWTON_SCHULZ", (1.5, -0.5, 0.0), True),
    "the schedule": ("autoencoder", training.SCHEDULES, "linear", lambda step, steps: 1 - 0.9 * step / steps, True),
    "the average": ("autoencoder", training, "average_share", lambda method, step: 0.5, True),
    "the batches": ("fdgan", pools, "as_batch", lambda noisy, clean: (noisy, clean.flip(2)), True),
    "a metric": ("autoencoder", metrics, "BAND_EDGES", (0.0, 0.1, 0.15, 0.2, 0.25, 0.5, 1.0), False),
    "inference": ("autoencoder", Model, "forward", darker, False),
}


def edit(monkeypatch, where, name, value):
    (monkeypatch.setitem if isinstance(where, dict) else monkeypatch.setattr)(where, name, value)


@pytest.mark.parametrize("what", EDITS)
def test_an_edit_to_the_librarys_maths_is_noticed_and_put_down_to_training_or_scoring(what, study, monkeypatch):
    method, where, name, value, spoils_weights = EDITS[what]
    run = tiny(study, method)
    before = behaviour.behaviour(run)
    edit(monkeypatch, where, name, value)
    changed = changes(run, before, {})
    assert changed.names and "code" not in changed.names and bool(changed.training) == spoils_weights


@pytest.mark.parametrize(
    ("where", "name", "value"),
    [
        (likelihood, "TAIL", 5),
        (likelihood.SPREADS, "level", 0.6),
        (patches, "BRIGHTNESS_BINS", 4),
        (tone, "DARKENING", 0.5),
        (tone, "TOE", 0.08),
        (matching, "TAPER", matching.TAPER.roll(3, 0)),
    ],
    ids=["the likelihood", "a prior", "the choice of patches", "the drawing", "the tone curve", "the second round"],
)
def test_an_edit_to_the_fit_of_the_noise_spoils_spectral_matching(where, name, value, no_data, monkeypatch):
    record, run = committed(ROOT / f"results/records/{load('spectral-sidd').config['run']}.json")
    assert record.changes(run).names == []
    edit(monkeypatch, where, name, value)
    assert {"noise fit", "noise prior", "matched noise"} >= set(record.changes(run).training) != set()


def test_an_edit_to_the_simulation_of_low_dose_is_noticed_without_data(no_data, monkeypatch):
    record, run = committed(next(path for path in COMMITTED if path.name.startswith("redcnn-mayo")))
    monkeypatch.setattr(ct, "PHOTONS", 520)
    assert record.changes(run).training == ["data"]


def test_an_edited_file_is_noticed_and_a_reworded_one_costs_no_record(tmp_path, no_data):
    copy = shutil.copytree(PACKAGE, tmp_path / "denoise_lib", ignore=shutil.ignore_patterns("__pycache__"))
    source = (copy / "noise.py").read_text()
    assert "torch.poisson(256 * images, rng) / 256" in source
    source = source.replace("torch.poisson(256 * images, rng) / 256", "torch.poisson(250 * images, rng) / 250")
    (copy / "noise.py").write_text(source.replace("_white", "_white_noise"))
    script = f"""
from pathlib import Path
from denoise_lib import Study
from denoise_lib.runs.store import Store
study, store = Study("cpu"), Store(Path("out"), committed=Path({str(ROOT / "results")!r}))
print(*(bool(store.find(study.rival("RedNet-30", study.task(kind)))) for kind in ("gaussian", "poisson")))
"""
    done = shell(sys.executable, "-c", script, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(tmp_path)})
    assert done.stdout.split() == ["True", "False"], done.stderr


def test_changed_training_gives_a_new_run_and_keeps_the_old_files(study, monkeypatch):
    run = tiny(study, "autoencoder")
    first = study.store.get(run, "quick")
    monkeypatch.setitem(distances.LOSSES, "l1", distances.l2)
    assert not study.store.find(run) and "losses" in study.store.why_again(run)
    with pytest.raises(StudyError, match=r"changed since its record was made: .*losses"):
        replace(study.store, reuse_only=True).get(run, "quick")
    assert study.store.get(run, "quick").scores != first.scores and study.store.find(run)
    (kept,) = (study.store.out / "superseded").iterdir()
    assert Record.read(kept / "records" / f"{run.id}.json") == first and any((kept / "models").iterdir())


def test_changed_inference_scores_the_saved_weights_again(study, monkeypatch, tmp_path):
    run, fresh = tiny(study, "autoencoder"), Store(tmp_path / "fresh")
    first = study.store.get(run, "quick")
    monkeypatch.setattr(Model, "forward", darker)
    expected = fresh.get(run, "quick")
    monkeypatch.setattr(store, "train", None)
    again = study.store.get(run, "quick")
    assert again.scores == expected.scores != first.scores
    assert (again.history, again.train_seconds) == (first.history, first.train_seconds)


def test_a_checkpoint_is_not_resumed_under_changed_maths(study, monkeypatch, tmp_path):
    run, fresh = tiny(study, "autoencoder"), Store(tmp_path / "fresh")
    interrupt(study.store, run, monkeypatch, at=3)
    monkeypatch.setattr(metrics, "BAND_EDGES", (0.0, 1.0))
    assert study.store.steps_done(run) == 3
    monkeypatch.setitem(distances.LOSSES, "l1", distances.l2)
    assert study.store.steps_done(run) == 0
    study.store.get(run, "quick")
    fresh.get(run, "quick")
    assert same_weights(fresh.model_path(run), study.store.model_path(run))


def test_a_changed_default_is_noticed():
    record, run = committed(next(path for path in COMMITTED if path.name.startswith("spectral-cbsd68")))
    before = record.behaviour.model_copy(update={"code": "older"})
    assert changes(run, before, record.config["method"] | {"patches": 7}).training == ["default patches"]


def test_unchanged_code_is_never_probed(study, monkeypatch):
    run = study.blur(study.task("gaussian"))
    record = study.store.get(run, "quick")
    monkeypatch.setattr(behaviour, "_OBSERVED", {})
    assert study.store.find(run)[0] == record and not behaviour._OBSERVED


def test_one_committed_record_of_each_method_behaves_as_stamped_with_no_data_or_download(no_data, monkeypatch):
    monkeypatch.setattr(perceptual, "pretrained_vgg", None)
    monkeypatch.setitem(sys.modules, "bm3d", None)
    for path in {path.name.split("-")[0]: path for path in COMMITTED}.values():
        record, run = committed(path)
        for part in ("training", "scoring"):
            now = probe.observed(getattr(probe, part), run)
            assert now is not None, (record.id, part)
            if part == "training" and run.trunk:  # a branch's record holds its trunk's numbers first
                now = {name: vectors + now[name] for name, vectors in probe.observed(probe.training, run.trunk).items()}
            assert probe.differing(getattr(record.behaviour, part), now) == [], (record.id, part)


@pytest.mark.slow
@pytest.mark.parametrize("instructions", ["avx2", "default"])
def test_the_committed_records_are_current_under_other_arithmetic(instructions, tmp_path):
    script = """
from pathlib import Path
from tests.test_staleness import COMMITTED, changes, committed
for record, run in map(committed, COMMITTED):
    if names := changes(run, record.behaviour.model_copy(update={"code": "other"}), {}).names:
        print(record.id, names)
"""
    onednn = {"avx2": "AVX2", "default": "SSE41"}[instructions]
    other = {"ATEN_CPU_CAPABILITY": instructions, "ONEDNN_MAX_CPU_ISA": onednn, "XDG_CACHE_HOME": str(tmp_path)}
    done = shell(sys.executable, "-c", script, cwd=ROOT, env=os.environ | other)
    assert (done.returncode, done.stdout) == (0, ""), done.stderr


def dimmer(factor):
    class Dimmer(Fixed):
        name: ClassVar[str] = "dimmer"
        weights: ClassVar[str] = "none"

        @property
        def title(self):
            return f"Dimmed to {factor}"

        def denoiser(self, task, device):
            return lambda images: factor * images if images.shape[-1] > 200 else images  # no probe sees this

    return Dimmer()


def test_an_edit_to_a_users_subclass_is_a_new_run(study):
    runs = [Run(task=study.task("gaussian"), method=dimmer(factor)) for factor in (0.9, 0.9, 0.8)]
    assert runs[0].id == runs[1].id != runs[2].id
    assert study.store.get(runs[0], "quick").psnr > study.store.get(runs[2], "quick").psnr


def test_a_users_trained_subclass_trains(study):
    class Mine(DnCnn):
        def loss(self, network, noisy, target):
            return smaller_error(network(noisy), target)

    run = Run(task=study.task("gaussian"), method=Mine(steps=2, batch=2, width=4, depth=2))
    assert study.store.get(run, "quick").steps == 2 and study.store.find(run)


def test_a_function_is_renamed_when_a_file_that_it_reads_is_replaced(tmp_path):
    path = tmp_path / "weights.txt"
    text = str(path)
    values = [
        path,
        lambda x: x * float(Path(text).read_text()),
        lambda x: float((tmp_path / "weights.txt").read_text()),
    ]
    path.write_text("1")
    before = list(map(named, values))
    assert before == list(map(named, values))
    path.write_text("2")
    assert len({*before, *map(named, values)}) == 6


def test_an_object_is_renamed_by_state_that_its_repr_hides():
    class Filter:
        def __init__(self, middle):
            self.taps = torch.zeros(5000).index_fill(0, torch.tensor(2500), middle)

        def __repr__(self):
            return "Filter()"

    assert named(Filter(1)) == named(Filter(1)) != named(Filter(2))


def test_an_interrupted_retraining_resumes_with_nothing_set(study, tmp_path, monkeypatch):
    runs = [tiny(study, "autoencoder", seed=seed) for seed in range(3)]
    for run in runs:
        study.store.get(run, "quick")
    plain = Store(tmp_path / "mine", committed=study.store.out)
    assert not plain.retraining(runs, dry_run=True).find(runs[0]) and plain.find(runs[0]) and not plain.out.exists()
    retraining = plain.retraining(runs)
    first = retraining.get(runs[0], "quick")
    interrupt(retraining, runs[1], monkeypatch, at=3)
    for again in (plain, plain.retraining(runs)):
        assert again.find(runs[0])[0] == first and not again.find(runs[1]) and not again.find(runs[2])
        assert again.steps_done(runs[1]) == 3
    for run in runs:
        plain.get(run, "quick")
    assert not plain.retraining(runs).find(runs[0])  # the last one was finished, so this is a new one


def test_an_exact_output_is_recorded_as_standard_json(study):
    run = Run(task=Task(dataset="demo", noise=noise.Noise(kind="none")), method=study.noisy_input(study.task()).method)
    assert study.store.get(run, "quick").psnr == study.store.find(run)[0].psnr == math.inf
    json.loads(study.store.record_path(run).read_text(), parse_constant=pytest.fail)
