"""Retraining against the committed records, and kills. `make verify` runs these with the other slow tests."""

import random
import subprocess
import time
from dataclasses import replace

import pytest
import torch

from denoise_lib import Study
from denoise_lib.runs.record import Provenance
from denoise_lib.runs.store import Store
from denoise_lib.study import benchmark
from tests.helpers import CPU, same_weights, wait_for
from tests.test_runs import start, tiny

pytestmark = pytest.mark.slow


@pytest.mark.needs("cbsd432", "cbsd68", "sidd_blocks")
@pytest.mark.parametrize(
    "method", ["autoencoder", "fdgan", "DnCNN", "FFDNet", "RedNet-30", "Noise2Noise", "Noise2Void", "LIR"]
)
def test_retraining_gives_the_committed_record(method, request, monkeypatch):
    study = Study("cpu")
    rivals = benchmark.contenders(study, study.task("gaussian"))
    runs = {
        "autoencoder": study.autoencoder(study.task("real"), budget="loss_study", loss="l1"),
        "fdgan": study.fdgan(study.task("gaussian")),
    } | {run.method.family: run for title, run in rivals.items() if title.endswith("-small")}
    committed, _ = study.store.find(runs[method])
    threads = torch.get_num_threads()
    request.addfinalizer(lambda: torch.set_num_threads(threads))
    torch.set_num_threads(committed.provenance.threads)
    monkeypatch.setenv("OMP_NUM_THREADS", str(committed.provenance.threads))
    again = replace(study.store, not_before=time.time()).get(runs[method], "cpu")
    assert again.finished > committed.finished and again.psnr == pytest.approx(committed.psnr, abs=0.5)
    if Provenance.current(CPU).model_dump(exclude={"commit"}) == committed.provenance.model_dump(exclude={"commit"}):
        assert (again.history, again.scores) == (committed.history, committed.scores)


def test_kills_at_random_moments_never_spoil_the_result(study, tmp_path):
    steps, moments = 200, random.Random(0)
    run, unbroken, killed = tiny(study, "fdgan", steps=steps), Store(tmp_path / "a"), Store(tmp_path / "b")
    start(unbroken.out, steps).communicate()
    expected, kills = unbroken.find(run)[0], 0
    while not (found := killed.find(run)):
        before = killed.steps_done(run)
        with start(killed.out, steps) as process:
            wait_for(lambda before=before: killed.steps_done(run) != before or before == steps)
            try:
                process.communicate(timeout=moments.uniform(0, 1) + 0.2 * kills * (before == steps))
            except subprocess.TimeoutExpired:
                process.kill()
                kills += 1
            else:
                assert process.returncode == 0
    assert kills >= 3 and (found[0].history, found[0].scores) == (expected.history, expected.scores)
    assert same_weights(unbroken.model_path(run), killed.model_path(run))
