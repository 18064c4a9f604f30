"""The claims and their tables, on made-up scores. No test here asks an experiment to come out one way."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from matplotlib import pyplot
from skimage.filters import gaussian

from denoise_lib import Study, StudyError, metrics
from denoise_lib.execute.notebooks import find_notebook, read_notebook
from denoise_lib.methods import tuned_blur
from denoise_lib.methods.base import Trained
from denoise_lib.runs.record import Provenance, Record, labels
from denoise_lib.runs.scoring import REALISM, Crop, Scores
from denoise_lib.runs.store import Store
from denoise_lib.study import ablations, benchmark, claims, evidence, tables, variants
from denoise_lib.study.profiles import PROFILES
from denoise_lib.study.statistics import variance_between_seeds
from denoise_lib.study.study import BASELINES, SEARCHED_RATES
from denoise_lib.study.verdicts import WORST_FIRST
from tools import quoted

CROP = Crop.of("", torch.zeros(3, 8, 8))
MACHINE = Provenance(hardware="none", threads=1, versions={}, commit=None)


def made_up(run, psnr, ssim=0.8, spectral_loss=0.2):
    """A record of `run` with about these scores, which vary a little by image and by run."""
    images = [item.name for item in run.task.splits.test][: run.subset or None]
    wobble = np.random.default_rng([*run.method.title.encode(), run.seed]).normal(0, 0.01, len(images))
    crops, ssims = [CROP.model_copy(update={"image": images[0]})], list(ssim + wobble / 100)
    spectra = {name: [1.0] * 32 for name in ("spectrum", "error_spectrum", "clean_spectrum")}
    further = dict.fromkeys(("uniform_ssim", "range_2_ssim"), ssims) if run.further else {}
    further |= dict.fromkeys(REALISM, ssims) if run.realism else {}
    by_image = {"images": images, "psnr": list(psnr + wobble), "ssim": ssims, "lfd": list(17 + wobble)}
    scores = Scores(**by_image, **spectra, further=further, band_errors=[1.0] * 6, crops=crops, clean_crops=crops)
    steps = run.method.steps if isinstance(run.method, Trained) else 0
    return Record.model_construct(
        **labels(run.method),
        id=run.method.title,
        weights=run.method.weights,
        dataset=run.task.dataset,
        noise=run.task.noise_label,
        profile="made up",
        seed=run.seed,
        config=run.model_dump(mode="json"),
        steps=steps,
        train_seconds=steps / 10,
        clock="gpu",
        provenance=MACHINE,
        history=[{"step": steps, "d_spectral": spectral_loss}],
        scores=scores,
    )


def as_published(name, noise):
    """The PSNR and SSIM that the papers give a method or a variant. Any other gets a low pair."""
    figures = pd.concat(map(tables.published, claims.SECTIONS)).query("method == @name and noise == @noise")
    return (figures.published_psnr.iloc[0], figures.published_ssim.iloc[0]) if len(figures) else (10, 0.1)


def shifted(record, psnr=0, ssim=0):
    scores = record.scores
    moved = {"psnr": [each + psnr for each in scores.psnr], "ssim": [each + ssim for each in scores.ssim]}
    return record.model_copy(update={"scores": scores.model_copy(update=moved)})


@pytest.fixture(scope="module")
def world():
    """The `cpu` study, had every run scored just what the papers print."""
    study = Study("cpu", n_seeds=3)
    tasks = benchmark.tasks(study)
    compared = benchmark.compared(study, tasks).items()
    results = benchmark.by_task({key: made_up(run, *as_published(run.method.family, key[1])) for key, run in compared})
    ablated, losses = (
        {key: made_up(run, *as_published(key[0], noise)) for key, run in runs.items()}
        for runs, noise in (
            (variants.runs(study, tasks["gaussian50"]), "gaussian50"),
            (claims.loss_runs(study), "real"),
        )
    )
    return evidence.Records(tasks, results, ablated, losses)


def judged(world, words, shifts=None, metric="psnr"):
    """The finding on the one claim that has these `words`, after some methods' or variants' scores have moved."""

    def moved(name, record):
        return shifted(record, **{metric: (shifts or {}).get(name, 0)})

    results = {noise: {name: moved(name, each) for name, each in rows.items()} for noise, rows in world.results.items()}
    ablated = {key: moved(key[0], each) for key, each in world.ablated.items()}
    (claim,) = (each for each in claims.CLAIMS if words in each.claim)
    return evidence.judge(replace(world, results=results, ablated=ablated), [claim])[0]


@pytest.mark.parametrize(
    ("words", "shifts", "verdict"),
    [
        ("beats LIR", {"FDGAN-small": 0.1}, "holds"),
        ("beats LIR", {"LIR-small": 0.1}, "holds, but smaller"),
        ("beats LIR", {"LIR-small": -0.4}, "not tested"),  # within the published gap at sigma 15, but not at 25
        ("beats LIR", {"FDGAN-small": -1}, "not at this scale"),
        ("beats LIR", {"FDGAN, released": -1}, "does not hold"),
        ("beats DIP", {"DIP-small": -9}, "holds"),  # on a subset, its published score is no measure
        ("beats DIP", {"Tuned blur": 15}, "not tested"),
        ("On phone noise", {"FDGAN-small": 0.1, "CBM3D, given the spectrum": 20}, "holds"),  # not the paper's rival
        ("On phone noise", {"FDGAN-small": 0.1, "CBM3D": -20}, "holds"),  # but it may stand in for a weak one
        ("On phone noise", {"FDGAN-small": 0.1, "CBM3D": -20, "CBM3D, given the spectrum": 20}, "not tested"),
        ("score as published", {}, "holds"),
        ("score as published", {"FDGAN, released": -0.2}, "does not hold"),
        ("VGG loss", {"bare+vgg": 0.1}, "holds"),
        ("VGG loss", {"bare+vgg": -5}, "not at this scale"),
    ],
)
def test_a_claim_takes_the_worst_verdict_of_its_rivals_and_levels(world, words, shifts, verdict):
    finding = judged(world, words, shifts)
    assert finding.deciding.verdict == verdict == min((row.verdict for row in finding.rows), key=WORST_FIRST.index)


def test_released_weights_must_reach_the_published_ssim_too(world):
    finding = judged(world, "score as published", {"FDGAN, released": -0.02}, "ssim")
    assert finding.deciding.verdict == "does not hold" and "PSNR is as published" in finding.deciding.note


def test_a_claim_without_its_runs_is_not_tested(world):
    finding = judged(replace(world, tasks={}, results={}), "On CT")
    assert (finding.deciding.verdict, finding.deciding.note) == ("not tested", evidence.NOT_RUN)


def test_luck_between_seeds_widens_the_interval_between_methods(world):
    lucky = {key: shifted(each, psnr=key[1] - 1) for key, each in world.ablated.items()}
    row = judged(replace(world, ablated=lucky), "beats LIR").deciding
    assert (row.against, row.verdict) == ("LIR at sigma 25", "undecided")
    # The gap of 0.29 dB has a standard deviation of sqrt(2) between seeds, and (2.8 * sqrt(2) / 0.29)^2 is 187.
    assert 187 <= int(re.fullmatch(r"about (\d+) seeds would decide it", row.note)[1]) <= 191


@pytest.mark.parametrize(("loss", "verdict"), [(0.5, "not tested"), (0.2, "holds")])
def test_a_discriminator_that_is_at_chance_when_detached_tests_nothing(world, loss, verdict):
    histories = {
        key: [{"step": each.steps, "d_spectral": loss if key[0] == "detached" else 0.5}]
        for key, each in world.ablated.items()
    }
    ablated = {key: each.model_copy(update={"history": histories[key]}) for key, each in world.ablated.items()}
    assert judged(replace(world, ablated=ablated), "spectral disc", {"base+spectral": 0.1}).deciding.verdict == verdict


@pytest.mark.parametrize(("texture", "colour", "is_tested"), [(0.48, 0.2, False), (0.2, 0.2, True), (0.48, 0.48, True)])
def test_a_texture_discriminator_that_has_not_learnt_tests_nothing(world, texture, colour, is_tested):
    ablated = {
        key: each.model_copy(update={"history": [{"step": each.steps, "d_texture": texture, "d_clean": colour}]})
        for key, each in world.ablated.items()
    }
    assert (judged(replace(world, ablated=ablated), "texture disc").deciding.verdict != "not tested") == is_tested


@pytest.mark.parametrize(
    ("profile", "cut_short", "verdict"),
    [("paper", False, "does not hold"), ("paper", True, "not at this scale"), ("cpu", False, "not at this scale")],
)
def test_a_full_size_network_refutes_only_on_its_full_schedule_from_nothing(world, profile, cut_short, verdict):
    runs = variants.runs(Study(profile, n_seeds=3, size="paper"), world.tasks["gaussian50"])
    ablated = {key: made_up(run, *as_published(key[0], "gaussian50")) for key, run in runs.items()}
    full_size = replace(world, ablated=ablated, cut_short=cut_short)
    assert judged(full_size, "VGG loss", {"bare+vgg": -5}).deciding.verdict == verdict


@pytest.mark.parametrize(("change", "is_below"), [(-3, True), (3, False)])
def test_branches_from_the_released_denoiser_are_quoted_and_decide_nothing(world, change, is_below):
    shortened = {key: shifted(each, change + (key[0] == "bare+vgg")) for key, each in world.ablated.items()}
    row = judged(replace(world, from_released=shortened), "VGG loss", {"bare+vgg": -5}).deciding
    assert row.verdict == "not at this scale" and "released denoiser, +1.07" in row.note
    assert ("end below" in row.note) == is_below


def test_each_claim_links_to_a_heading_above_its_evidence(world):
    findings = evidence.judge(world)
    cells = read_notebook(find_notebook("06")).cells
    for finding, row in zip(findings, quoted.claims(findings).to_dict("records"), strict=True):
        heading = re.search(r"ipynb#(.+)\)", row["Claim"])[1].replace("-", " ")
        (place,) = (place for place, cell in enumerate(cells) if cell.source.startswith(f"### {heading}\n"))
        assert f'"{finding.claim.table}"' in cells[place + 1].source
    assert "(docs/claims.md#l1--ms-ssim-is-the-autoencoders-best-loss)" in "".join(quoted.claims(findings).Verdict)


def test_a_table_has_every_method_of_the_papers_and_no_empty_cell(world):
    for table, noise in (("Kim 1", "gaussian15"), ("Kim 2", "ct"), ("Kim 3", "real"), ("Kim 7", "poisson")):
        records = world.results[noise]
        cells = benchmark.beside_published(world.tasks[noise], records, table, noise, world.ablated)
        published = tables.published(table).query("noise == @noise")
        assert {*published.method} <= {each.family for each in records.values()} and cells.notna().all(axis=None)


def test_at_full_size_nothing_is_trained_only_to_be_scored_again():
    study = Study("cpu", size="paper")
    in_the_table = benchmark.contenders(study, study.task("gaussian")).values()
    trained = [run for run in benchmark.rescored(study).values() if isinstance(run.method, Trained)]
    assert [run.further and run in in_the_table for run in trained] == [True]


@pytest.mark.slow
@pytest.mark.parametrize("number", ["04", "06"])
def test_the_notebooks_run_to_their_end_on_full_size_records(number, monkeypatch, tmp_path):
    at_full_size = replace(PROFILES["paper"], datasets=PROFILES["cpu"].datasets, real=PROFILES["cpu"].real)
    monkeypatch.setitem(PROFILES, "paper", at_full_size)
    monkeypatch.setenv("DENOISE_PROFILE", "paper")
    monkeypatch.setenv("DENOISE_OUT", str(tmp_path))
    monkeypatch.setattr(Store, "get", lambda store, run, profile: made_up(run, 20 + len(run.method.title)))
    monkeypatch.setattr(Study, "announce", lambda study, runs: None)
    monkeypatch.setattr(pyplot, "show", lambda: pyplot.close("all"))
    names = {}
    for cell in read_notebook(find_notebook(number)).cells:
        if cell.cell_type == "code":
            exec(cell.source, names)
    assert not any(run.method.scaled_down for run in names["runs"].values())
    assert (tmp_path / "tables" / ("effects.csv" if number == "04" else "claims.csv")).is_file()


def test_the_tuned_blur_is_a_gaussian_that_widens_with_the_noise():
    task = Study("quick").task("gaussian", 50)
    pair, width = next(task.pairs("validation")), tuned_blur.best_width(task)
    noisy, clean = pair.noisy[None, :, :128, :128], pair.clean[None, :, :128, :128]
    expected = gaussian(noisy[0].numpy(), width, mode="reflect", channel_axis=0)
    assert np.allclose(tuned_blur.blur(noisy, width)[0], expected, atol=1e-6)
    assert metrics.psnr(tuned_blur.blur(noisy, width), clean) > metrics.psnr(noisy, clean) + 5
    assert tuned_blur.best_width(Study("quick").task("gaussian", 2)) < 0.5 < 1 < width


@pytest.fixture(scope="module")
def committed():
    study = Study("cpu", n_seeds=None)
    tasks = benchmark.tasks(study)
    runs = benchmark.compared(study, tasks) | study.rate_search() | variants.runs(study, tasks["gaussian50"])
    return {key: study.store.find(run)[0] for key, run in runs.items() if isinstance(run.method, Trained)}


def test_each_baselines_rate_is_the_best_of_its_search(committed):
    study = Study("cpu")
    for name in BASELINES:
        assert {committed[name, rate].dataset for rate in SEARCHED_RATES} <= {"cbsd_tuning", "ct_tuning"}
        *_, second, best = sorted(SEARCHED_RATES, key=lambda rate, name=name: committed[name, rate].psnr)
        # A full run of RedNet-30 diverges at its best rate.
        assert study.baseline(name, study.task("gaussian")).method.lr == (second if name == "RedNet-30" else best)


def test_the_baselines_keep_their_floors(committed):
    floors = dict.fromkeys(("DnCNN", "FFDNet", "RedNet-30", "Noise2Noise"), 29.5) | {"Noise2Void": 27}
    assert [name for name, floor in floors.items() if committed[f"{name}-small", "gaussian25"].psnr < floor] == []
    study = Study("cpu")
    for noise, task in benchmark.tasks(study).items():
        given = study.store.find(study.noisy_input(task))[0].psnr
        for (title, name), record in committed.items():
            if name == noise and record.family in (*floors, "RED-CNN"):
                assert record.psnr > given + 2, (title, noise)


def test_the_variance_that_other_notebooks_borrow_is_that_of_the_committed_ablations(committed):
    ablated = {key: each for key, each in committed.items() if key[0] in variants.VARIANTS}
    assert ablations.committed_variance() == pytest.approx(ablations.seed_variance(ablated), rel=1e-3)


def test_ablations_are_chosen_by_table_or_by_name():
    mine = {"mine": {"extra_loss": "l2"}}
    assert list(variants.chosen(4, None, mine)) == [*variants.TABLES["4"], "mine"]
    assert list(variants.chosen(None, "detached mine", mine)) == ["detached", "mine", "full"]
    assert list(variants.chosen(None, "detached", mine)) == ["detached"]
    assert variants.chosen(None, None, {}).keys() == variants.VARIANTS.keys()
    for table, variant, message in ((6, None, "table"), (None, "detatched", "Did you mean 'detached'")):
        with pytest.raises(StudyError, match=message):
            variants.chosen(table, variant, {})


def test_two_variants_that_are_one_run_make_no_step():
    scores = pd.DataFrame({"full": [3.0, 3.1], "detached": [3.0, 3.1], "no-adversary": [1.0, 1.2]})
    assert ablations.effects(scores).index.tolist() == ["all three discriminators"]


def test_variants_with_more_seeds_than_others_are_paired_on_those_that_they_share():
    scores = pd.DataFrame({"full": [3.0, 3.2, 9.0], "no-adversary": [1.0, 1.0, np.nan]})
    lead = ablations.lead(scores, "no-adversary", "full")
    assert (lead.gap, lead.over) == (pytest.approx(2.1), "2 seeds")
    assert variance_between_seeds(scores) == (pytest.approx(2 * scores.full.var() / 3), 3)
