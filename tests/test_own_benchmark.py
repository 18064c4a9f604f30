"""Notebook 08: which methods enter a table, and what its intervals are."""

import numpy as np
import pytest
import torch
from scipy import stats

from denoise_lib import Study, StudyError, Trained
from denoise_lib.data.tasks import Pair
from denoise_lib.execute.notebooks import find_notebook, plan
from denoise_lib.methods.fixed import Released, Shipped
from denoise_lib.models.model import shipped_models
from denoise_lib.runs.scoring import score
from denoise_lib.study import own_benchmark
from tests.test_own_data import save, write_pairs

USUAL = ["Noisy input", "3x3 blur", "blind", "DnCNN-small", "Noise2Void-small", "FDGAN-small", "Spectral matching"]


def planned(study, **parameters):
    return plan(find_notebook("08"), parameters, study.store)


@pytest.mark.parametrize("profile", ["quick", "cpu"])
def test_a_folder_gets_the_usual_methods_at_a_size_that_learns_and_needs_no_download(study, tmp_path, no_data, profile):
    write_pairs(tmp_path / "own", range(4))
    found = planned(study, data=str(tmp_path / "own"), profile=profile)
    assert list(found.runs) == [*USUAL, "Median", "Three-layers"]
    assert all(300 <= found.runs[name].method.steps <= 1200 for name in USUAL[3:])
    assert all(source.plane.path.is_relative_to(tmp_path / "own") for source in found.sources)


@pytest.mark.parametrize("noise", ["gaussian", "poisson", "real", "ct", "microscope"])
def test_spectral_matching_is_brief_on_every_noise(noise, no_data):
    study = Study("cpu", size="brief")
    method = study.spectral(study.task(noise)).method
    assert (method.steps, method.first_round) == (300, 0)


def test_the_example_under_cpu_is_fmd_split_by_field(study, no_data):
    runs = planned(study, profile="cpu").runs
    assert {run.task.dataset for run in runs.values()} == {"fmd_fields"} and set(USUAL) < set(runs)


def test_methods_are_named_in_any_case_and_only_those_that_can_train_are_usual(study, tmp_path):
    saved = write_pairs(tmp_path / "own/test")
    for name, (noisy, _) in saved.items():
        save(tmp_path / f"own/test/outputs/blind/{name}.png", noisy / 255)
    data, file = str(tmp_path / "own"), str(shipped_models()["fdgan-awgn25"])
    assert list(planned(study, data=data).runs) == [*USUAL[:3], "Median", "blind (files)"]
    named = planned(study, data=data, methods=["median", "BLUR", file]).runs
    assert list(named) == ["Noisy input", "Median", "3x3 blur", "fdgan-awgn25", "blind"]
    for wrong, message in ({"methods": "blurr"}, "mean 'blur'"), ({"against": "BM3D"}, "Unknown method 'BM3D'"):
        with pytest.raises(StudyError, match=message):
            planned(study, data=data, **wrong)


def test_intervals_are_students_over_the_scenes_means(study, tmp_path):
    write_pairs(tmp_path / "own/test", range(6), shots=3)
    task = study.task(data=tmp_path / "own")
    records = study.records({"input": study.noisy_input(task), "blur": study.blur(task)})
    before, after = (np.reshape(record.scores.psnr, (6, 3)).mean(1) for record in records.values())
    row = own_benchmark.scores(task, records).iloc[1]
    assert (row.psnr_low, row.psnr_high) == pytest.approx(tuple(stats.ttest_1samp(after, 0).confidence_interval()))
    gap = own_benchmark.differences(task, records, "input").iloc[0]
    assert (gap.low, gap.high) == pytest.approx(tuple(stats.ttest_rel(after, before).confidence_interval()))
    assert (row.images, row.interval_over, gap.verdict) == (18, "6 scenes", "better")


@pytest.mark.parametrize("number", ["02", "03", "04"])
def test_other_notebooks_take_a_folder_and_bring_no_weights_made_for_other_images(study, tmp_path, no_data, number):
    write_pairs(tmp_path / "own", range(4))
    runs = plan(find_notebook(number), {"data": str(tmp_path / "own"), "profile": "cpu"}, study.store).runs.values()
    assert {run.task.folder for run in runs} == {tmp_path / "own"}
    assert any(isinstance(run.method, Trained) for run in runs)
    assert not [run.id for run in runs if isinstance(run.method, Released | Shipped)]


@pytest.mark.parametrize("number", ["02", "03", "04", "05", "06", "08"])
def test_every_run_of_a_notebook_obeys_its_steps(study, no_data, number):
    runs = plan(find_notebook(number), {"steps": 20, "profile": "cpu"}, study.store).runs.values()
    assert {run.method.steps for run in runs if hasattr(run.method, "steps")} == {20}


def test_the_two_crops_show_two_scenes_when_one_scenes_shots_lie_in_both_halves():
    images = {"a": 0.1, "b": 0.9, "c": 0.2}
    clean = {name: contrast * torch.rand(1, 32, 32) for name, contrast in images.items()}
    pairs = [Pair(f"{name}{shot}", clean[name], clean[name]) for name in images for shot in range(2)]
    assert [crop.image for crop in score(lambda noisy: noisy, pairs).crops] == ["b0", "c0"]
