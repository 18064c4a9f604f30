"""Trunks and their branches, and the spectral discriminator that the branches use."""

import numpy as np
import pytest
import torch
from scipy import stats

from denoise_lib import Run, Study, StudyError, metrics
from denoise_lib.data.pools import random_part
from denoise_lib.losses import fdgan as losses
from denoise_lib.methods.fdgan import Fdgan
from denoise_lib.methods.training import Training
from denoise_lib.models.fdgan import SolvedSpectralDiscriminator, spectral_features
from denoise_lib.models.model import load
from denoise_lib.runs.loop import optimise
from denoise_lib.study import benchmark, variants
from tests.helpers import CPU, TINY_FDGAN

TINY = TINY_FDGAN | {"w_vgg": 0, "steps": 2, "history_rows": 1}
TRUNK = Fdgan(**TINY | {"steps": 3, "w_frequency": 0})


def branch(study, seed=0, **change):
    return Run(task=study.task("gaussian"), method=Fdgan(**TINY | change, trunk=TRUNK), seed=seed)


@pytest.fixture
def trunk_steps(monkeypatch):
    """The steps that `TRUNK` takes, apart from its probes'."""
    taken, step = [], Training.step

    def counting(training, number):
        if training.method == TRUNK:
            taken.append((training.seed, number))
        return step(training, number)

    monkeypatch.setattr(Training, "step", counting)
    return taken


def test_a_trunk_is_trained_once_for_each_seed_and_counts_in_its_branches(study, trunk_steps):
    runs = [branch(study), branch(study, w_tv=1), branch(study, seed=1)]
    first, second, _ = study.records(dict(enumerate(runs))).values()
    assert trunk_steps == [(seed, step) for seed in (0, 1) for step in range(3)]
    assert first.steps == 5 and [row["step"] for row in first.history] == [3, 5]
    assert first.history[0] == second.history[0] and first.history[1] != second.history[1]

    again = study.store.retraining(runs[:2])
    assert [again.get(run, "quick").psnr for run in runs[:2]] == [first.psnr, second.psnr]
    assert len(trunk_steps) == 9


def test_a_branch_starts_from_its_trunks_weights_whatever_its_patch(study):
    still = branch(study, frozen=True, patch=32, solve_spectral=True)
    study.records({"branch": still, "trunk": still.trunk})
    ours, trunks = (load(study.store.model_path(run)).parameters() for run in (still, still.trunk))
    assert all(map(torch.equal, ours, trunks))


def test_a_trunk_of_another_width_is_refused(study):
    with pytest.raises(StudyError, match="same sizes"):
        study.store.get(branch(study, renoiser_width=2 * TRUNK.renoiser_width), "quick")


def test_a_readers_extra_loss_shares_the_full_models_trunk(study):
    mine = {"mine": {"extra_loss": "l2", "extra_weight": 0.5}, "full": {}}
    assert len({run.trunk.id for run in variants.runs(study, study.task("gaussian"), mine).values()}) == 1


def test_an_edit_that_only_its_trunk_uses_makes_a_branch_stale(study, monkeypatch):
    run = branch(study, w_tv=0)
    study.store.get(run, "quick")
    monkeypatch.setattr(losses, "total_variation", lambda denoised, squared: denoised.std())
    assert not study.store.find(run) and study.store.steps_done(run.trunk) == 0


def test_no_trunk_has_a_term_that_its_branches_test():
    study = Study("cpu", n_seeds=None)
    runs = variants.runs(study, study.task("gaussian", 50))
    for table in ("4", "5", "weights"):
        branches = [runs[name, 0] for name in variants.TABLES[table]]
        weights = [run.method.loss_weights for run in branches]
        tested = {term for each in weights for term in each if len({other.get(term) for other in weights}) > 1}
        assert len({run.trunk.id for run in branches}) == 1
        assert tested and not tested & branches[0].trunk.method.loss_weights.keys()
    full = runs["full", 0].method
    assert full.w_spectral == full.w_clean == full.w_texture == pytest.approx(10 * runs["light", 0].method.w_spectral)
    assert runs["full", 0].trunk.id != runs["full", 1].trunk.id


def test_only_a_borrowed_paper_size_starts_from_the_released_denoiser():
    def full(profile, sigma):
        study = Study(profile, size="paper")
        return variants.runs(study, study.task("gaussian", sigma), {"full": {}})["full", 0]

    borrowed = full("cpu", 50)
    assert borrowed.trunk.method.frozen and borrowed.trunk.method.released.trained_on == "AWGN_sigma50"
    assert "shortened" in borrowed.method.title
    assert full("paper", 50).trunk is None and full("cpu", 30).trunk is None


def test_the_solved_discriminator_has_numpys_least_squares_weights():
    clean, denoised = torch.rand(40, 3, 32, 32).cumsum(2), torch.rand(40, 3, 32, 32).cumsum(3).cumsum(2)
    discriminator = SolvedSpectralDiscriminator(32)
    discriminator.solve(clean, denoised)
    features = np.pad(spectral_features(torch.cat([clean, denoised])).numpy(), ((0, 0), (0, 1)), constant_values=1)
    ridge = (40 * discriminator.RIDGE) ** 0.5 * np.eye(12)
    weights = np.linalg.lstsq(np.vstack([features, ridge]), np.repeat([1, 0, 0], [40, 40, 12]))[0]
    assert discriminator(clean)[:, 0].detach().numpy() == pytest.approx(features[:40] @ weights, abs=1e-4)


@pytest.mark.parametrize("detached", [False, True])
def test_with_small_patches_only_the_spectral_discriminator_sees_a_whole_crop(detached):
    settings = TINY | {"patch": 64, "small_patch": 24, "solve_spectral": True, "detach_spectral": detached}
    batch, gradients, sides = (torch.rand(2, 3, 64, 64), torch.rand(2, 3, 64, 64).sort().values), [], {}
    for weight in (1, 2):
        torch.manual_seed(0)
        trainer = Fdgan(**settings | {"w_spectral": weight}).trainer(CPU)
        for network in trainer.discriminators.values():
            network.register_forward_pre_hook(lambda network, seen: sides.update({network: seen[0].shape[-1]}))
        trainer.step(batch)
        gradients.append([each.grad for each in trainer.networks["denoiser"].parameters()])
    assert [sides[trainer.discriminators[name]] for name in ("clean", "texture", "spectral")] == [24, 24, 64]
    assert all(map(torch.equal, *gradients)) == detached


def test_small_patches_need_the_solved_discriminator():
    with pytest.raises(StudyError, match="solve_spectral"):
        Fdgan(small_patch=32)
    with pytest.raises(StudyError, match="small_patch"):
        Fdgan(spectral_from=0.5)


def history_when_late(**settings):
    late = {"steps": 9, "history_rows": 3, "small_patch": 24, "solve_spectral": True, "spectral_from": 0.5}
    data = Study("quick").task("gaussian").unpaired(CPU)
    return optimise(Fdgan(**TINY | late | settings), lambda: data, CPU)[1].history


def test_a_spectral_discriminator_that_is_the_only_term_does_not_wait():
    others = {f"w_{name}": 0 for name in Fdgan().loss_weights if name != "spectral"}
    assert all("spectral" in row for row in history_when_late(**others))


@pytest.mark.parametrize("patch", [24, 64])
def test_a_late_spectral_discriminator_has_no_say_and_no_history_before_it_joins(patch):
    light, heavy = (history_when_late(patch=patch, w_spectral=weight) for weight in (1, 100))
    assert ["d_spectral" in row for row in light] == [False, True, True]
    assert light[0] == heavy[0] and light[2]["tv"] != heavy[2]["tv"]


def test_every_fdgan_of_the_cpu_study_ends_with_a_solved_discriminator_on_the_papers_patches():
    study = Study("cpu")
    task = study.task("gaussian")
    runs = [*benchmark.compared(study, benchmark.tasks(study)).values(), *study.controls(task).values()]
    methods = [run.method for run in [*runs, *variants.runs(study, task).values()] if isinstance(run.method, Fdgan)]
    assert {(each.solve_spectral, each.patch_at(each.steps - 1)) for each in methods} == {(True, 128)}


def test_a_random_part_can_lie_anywhere_in_the_crop():
    places = torch.arange(16.0).view(1, 1, 4, 4)
    assert {random_part((places, places), 3)[0][0, 0, 0, 0].item() for _ in range(40)} == {0, 1, 4, 5}


def test_the_auc_is_mann_and_whitneys_statistic():
    higher, lower = torch.randint(2, 9, (30,)).float(), torch.randint(7, (20,)).float()
    assert metrics.auc(higher, lower) == pytest.approx(stats.mannwhitneyu(higher, lower).statistic / 600)
