import errno
import json
import os
import subprocess
import sys
import time
from dataclasses import replace

import pytest
import torch

import denoise_lib
from denoise_lib import Study, StudyError, metrics
from denoise_lib.data import registry
from denoise_lib.methods.autoencoder import Autoencoder
from denoise_lib.methods.fdgan import Fdgan
from denoise_lib.runs import loop
from denoise_lib.runs.checkpoint import State
from denoise_lib.runs.record import Record
from denoise_lib.runs.store import Store
from tests.helpers import CPU, ROOT, TINY_AUTOENCODER, TINY_FDGAN, TINY_SPECTRAL, same_weights, wait_for


def tiny(study, method, **settings):
    sizes = {"fdgan": TINY_FDGAN, "autoencoder": TINY_AUTOENCODER, "spectral": TINY_SPECTRAL}
    return getattr(study, method)(study.task("gaussian"), **sizes[method] | {"steps": 6} | settings)


def interrupt(store, run, monkeypatch, at):
    """Starts a run, and stops it just after its checkpoint of step `at`."""
    save = State.save

    def save_then_stop(state, path):
        save(state, path)
        if state.progress.step == at:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(loop, "CHECKPOINT_SECONDS", 0)
        patch.setattr(State, "save", save_then_stop)
        store.get(run, "quick")


@pytest.mark.parametrize("method", ["fdgan", "autoencoder"])
def test_a_resumed_run_equals_an_unbroken_one(study, method, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "HISTORY_ROWS", 2)
    monkeypatch.setattr(loop, "CHECK_EVERY", 2)
    run, unbroken, broken = tiny(study, method, steps=10), Store(tmp_path / "a"), study.store
    expected = unbroken.get(run, "quick")
    interrupt(broken, run, monkeypatch, at=4)
    assert study.status(run).startswith("resume at step 4 of 10") and not broken.find(run)
    record = broken.get(run, "quick")
    assert same_weights(unbroken.model_path(run), broken.model_path(run))
    assert (record.history, record.scores) == (expected.history, expected.scores)
    assert not broken.checkpoint_path(run).exists()


SCRIPT = """
import sys
from denoise_lib import Study
from denoise_lib.runs import loop
from tests.helpers import TINY_FDGAN
loop.CHECKPOINT_SECONDS, loop.VALIDATION_SIDE = 0, 16
study = Study("quick")
study.store.get(study.fdgan(study.task("gaussian"), steps=int(sys.argv[1]), **TINY_FDGAN), "quick")
"""


def start(out, steps=60):
    environment = os.environ | {"DENOISE_OUT": str(out), "OMP_NUM_THREADS": "1"}
    return subprocess.Popen(
        [sys.executable, "-c", SCRIPT, str(steps)], cwd=ROOT, env=environment, stderr=subprocess.PIPE
    )


def test_a_killed_process_resumes_and_two_processes_train_a_run_once(study, tmp_path):
    run, shared, killed = tiny(study, "fdgan", steps=60), Store(tmp_path / "a"), Store(tmp_path / "b")
    rivals = [start(shared.out), start(shared.out)]
    assert sorted(b"FDGAN-small:" in rival.communicate()[1] for rival in rivals) == [False, True]
    assert [rival.returncode for rival in rivals] == [0, 0]

    with start(killed.out) as process:
        wait_for(killed.checkpoint_path(run).exists)
        process.kill()
    assert 0 < killed.steps_done(run) < 60 and not killed.find(run)
    assert b" 0/60" not in start(killed.out).communicate()[1]
    assert same_weights(shared.model_path(run), killed.model_path(run))


def test_a_truncated_checkpoint_is_trained_again(study, tmp_path, monkeypatch):
    run, unbroken = tiny(study, "autoencoder"), Store(tmp_path / "a")
    unbroken.get(run, "quick")
    interrupt(study.store, run, monkeypatch, at=3)
    checkpoint = study.store.checkpoint_path(run)
    checkpoint.write_bytes(checkpoint.read_bytes()[:-100])
    study.store.get(run, "quick")
    assert same_weights(unbroken.model_path(run), study.store.model_path(run))


@pytest.mark.parametrize("writes_that_fit", [0, 1, 2])
def test_a_full_disk_leaves_no_partial_file_and_the_rerun_finishes(study, monkeypatch, writes_that_fit):
    run, room = tiny(study, "autoencoder"), iter(range(writes_that_fit))

    def sync(descriptor):
        if next(room, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(os, "fsync", sync)
        study.store.get(run, "quick")
    assert not study.store.find(run) and not list(study.store.out.rglob("*.partial"))
    assert study.store.get(run, "quick").steps == 6


def test_a_record_is_reused_from_out_then_from_the_committed_ones_unless_retraining(study, tmp_path):
    run = tiny(study, "autoencoder")
    first = study.store.get(run, "quick")
    assert study.store.get(run, "quick") == first and study.status(run) == "reuse your earlier run"
    other = Store(tmp_path / "other", committed=study.store.out)
    assert other.get(run, "quick") == first and not other.out.exists()
    retraining = replace(other, not_before=time.time())
    again = retraining.get(run, "quick")
    assert again.finished > first.finished and again.scores == first.scores
    assert retraining.get(run, "quick") == again == other.get(run, "quick")


def test_retraining_ignores_an_older_checkpoint(study, monkeypatch):
    run = tiny(study, "autoencoder")
    interrupt(study.store, run, monkeypatch, at=3)
    assert (study.store.steps_done(run), replace(study.store, not_before=time.time()).steps_done(run)) == (3, 0)


def test_reuse_only_never_trains(study):
    with pytest.raises(StudyError, match="No record of autoencoder"):
        replace(study.store, reuse_only=True).get(tiny(study, "autoencoder"), "quick")


def test_the_saved_model_gives_the_recorded_score(study):
    run = tiny(study, "fdgan")
    record, pair = study.store.get(run, "quick"), next(run.task.pairs())
    output = denoise_lib.load(study.store.model_path(run))(pair.noisy[None])
    assert metrics.psnr(output, pair.clean[None]).item() == pytest.approx(record.scores.psnr[0], abs=1e-4)


def test_a_newer_or_damaged_record_is_refused(tmp_path):
    path = tmp_path / "record.json"
    for content, message in ((json.dumps({"format_version": 99}), "upgrade"), ('{"format_ver', "damaged")):
        path.write_text(content)
        with pytest.raises(StudyError, match=message):
            Record.read(path)


def test_identity_follows_what_decides_the_result(monkeypatch, no_data):
    study = Study("cpu")

    def identity(noise="gaussian", sigma=25, **settings):
        return study.fdgan(study.task(noise, sigma), **settings).id

    base = identity()
    assert base == identity(sigma="25.0", lr="7e-4", extra_weight=1)
    assert identity("poisson", 15) == identity("poisson", 50)
    others = [
        identity(sigma=26),
        identity("structured"),
        identity(seed=1),
        identity(w_tv=0),
        identity(recipe="released"),
    ]
    file = registry.files_of("cbsd432")[0]
    with monkeypatch.context() as patch:
        patch.setitem(registry.registry(), file.path, replace(file, sha256="0"))
        others.append(identity())
    monkeypatch.setattr(Fdgan, "version", 2)
    assert len({base, *others, identity()}) == 8


PINNED = {
    "fdgan": {
        "step": 3.0,
        "d_clean": 1.0167,
        "d_texture": 1.0252,
        "d_spectral": 1.6561,
        "clean": 1.0145,
        "texture": 1.0253,
        "spectral": 1.682,
        "cycle": 0.32648,
        "frequency": 2.1057,
        "ssim": 0.75883,
        "vgg": 0.11209,
        "background": 0.017855,
        "tv": 0.054243,
        "validation_psnr": 26.716,
    },
    "autoencoder": {"step": 3.0, "l1+ms-ssim": 0.89856, "batch_psnr": 9.7994, "validation_psnr": 12.556},
}


@pytest.mark.parametrize("method", [Fdgan, Autoencoder])
def test_first_losses_are_pinned(method, study, tmp_path, offline_vgg):
    """If this fails, the maths has changed, and the committed records with it."""
    settings = (
        TINY_FDGAN | {"generator": "unet", "lr": 1e-3} if method is Fdgan else {"width": 4, "batch": 2, "patch": 36}
    )
    _, progress = loop.train(method(steps=3, **settings), study.task("gaussian"), 0, tmp_path / "checkpoint", CPU)
    assert progress.history[-1] == pytest.approx(PINNED[method.name], rel=2e-3)


def explodes(output, target):
    return (output - target).abs().mean() / 0


def sharp(output, target):
    return (0 * output).sqrt().mean()


@pytest.mark.parametrize(
    ("method", "settings", "named"),
    [
        ("autoencoder", {"loss": explodes}, "loss 'explodes@.*' became inf at step 1"),
        ("fdgan", {"extra_loss": explodes}, "loss 'extra explodes@.*' became inf at step 1"),
        ("autoencoder", {"loss": sharp, "steps": 1}, "gradient of sharp@"),
    ],
)
def test_a_diverged_run_names_its_loss_and_is_not_recorded(study, method, settings, named):
    run = tiny(study, method, **settings)
    with pytest.raises(StudyError, match=named):
        study.store.get(run, "quick")
    assert not study.store.find(run) and not study.store.model_path(run).exists()


def test_training_leaves_the_callers_random_state_alone(study):
    before = torch.get_rng_state()
    study.store.get(tiny(study, "autoencoder"), "quick")
    assert torch.equal(before, torch.get_rng_state())
