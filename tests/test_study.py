"""The study as a whole: the `quick` profile from nothing, and the committed notebooks and results."""

import os
import re
import sys
from itertools import islice

import nbformat
import pandas as pd
import pytest

from denoise_lib import Study, load
from denoise_lib.catalogue import CATALOGUE, STARTS
from denoise_lib.data.registry import data_folder
from denoise_lib.execute.notebooks import all_notebooks, find_notebook, read_notebook
from denoise_lib.models.model import shipped_models
from denoise_lib.noise import NOISES
from denoise_lib.runs.code import code_key
from denoise_lib.runs.record import Record
from denoise_lib.runs.scoring import score
from denoise_lib.study.claims import CLAIMS
from denoise_lib.study.verdicts import WORST_FIRST
from tests.helpers import CPU, ROOT, command, shell
from tools import quoted
from tools.restamp import restamp, wanted_runs

RECORDS = {path.stem: Record.read(path) for path in (ROOT / "results/records").glob("*.json")}
NEEDS_DATA = pytest.mark.needs(
    "cbsd432", "cbsd68", "sidd_blocks", "released_weights", "polyu", "kodak24", "mayo_sample", "fmd"
)


def test_the_quick_study_trains_from_nothing_with_no_data(no_data, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hub"))
    out = tmp_path / "out"
    assert command("run", "--out", out) == 0
    assert len(list(out.glob("notebooks/*.ipynb"))) == len(all_notebooks())
    table = pd.read_csv(out / "tables/benchmark.csv")
    assert set(table.dataset) == {"demo"} and set(table.profile) == {"quick"}
    psnr = table.groupby(["method", "noise"]).psnr.mean()
    assert psnr["Spectral matching", "gaussian25"] > psnr["Noisy input", "gaussian25"] + 7
    study = Study("quick")
    runs = study.blur(study.task("gaussian")), study.fdgan(study.task("gaussian"))
    blur, fdgan = (Record.read(out / "records" / f"{run.id}.json") for run in runs)
    assert fdgan.psnr > blur.psnr + 0.8  # it starts as the blur and gains 1 dB, but a GAN differs between processors
    trained = table[table.noise.str.startswith("gaussian") & (table.steps > 0)].set_index(["method", "noise"]).psnr
    assert len(trained) == 6 and all(score > psnr["Noisy input", noise] + 5 for (_, noise), score in trained.items())
    assert psnr["Autoencoder-small", "camera20"] > psnr["Noisy input", "camera20"] + 2
    assert len(pd.read_csv(out / "tables/losses.csv")) == 8 and len(pd.read_csv(out / "tables/ablations.csv")) == 15
    verdicts = pd.read_csv(out / "tables/claims.csv").Verdict
    # The runs may come out either way, but nothing in `quick` is at full size, so none can refute a paper.
    assert len(verdicts) == len(CLAIMS) and set(verdicts) <= set(WORST_FIRST) - {"does not hold"}
    own = pd.read_csv(out / "tables/own_benchmark.csv", index_col="method")
    assert {"Median", "Three-layers", "Model-file", "Other-tool"} < set(own.index) and own.psnr.notna().all()
    assert {path.stem for path in out.glob("figures/*.pdf")} == {path.stem for path in out.glob("figures/*.png")}
    assert not no_data.exists()


def test_the_committed_records_are_exactly_those_that_the_notebooks_ask_for(no_data, study):
    assert wanted_runs(study.store).keys() == RECORDS.keys()


def test_restamping_renews_the_key_of_a_current_record_and_leaves_a_stale_one(study, monkeypatch):
    runs = [study.blur(study.task(noise)) for noise in ("gaussian", "poisson")]
    before = list(study.records(dict(enumerate(runs))).values())
    monkeypatch.setitem(NOISES, "poisson", NOISES["gaussian"])
    assert restamp(runs, study.store.out / "records") == [runs[1].id]
    renewed, stale = (Record.read(study.store.record_path(run)) for run in runs)
    assert stale == before[1] and renewed.behaviour.code == code_key(runs[0]) != before[0].behaviour.code
    assert renewed.behaviour.scoring == before[0].behaviour.scoring


def test_the_committed_tables_come_from_the_records_with_no_data(no_data, tmp_path):
    assert command("run", "03", "04", "06", "--profile", "cpu", "--out", tmp_path / "out") == 0
    for name in ("losses.csv", "ablations.csv", "benchmark.csv", "claims.csv", "kim_1.tex"):
        assert (tmp_path / "out/tables" / name).read_text() == (ROOT / "results/tables" / name).read_text()


def test_the_documents_quote_the_current_tables():
    texts = [path.read_text(encoding="utf-8") for path in quoted.documents()]
    assert sum(text.count("<!-- table ") for text in texts) == len(quoted.quoted_tables())
    assert [quoted.with_current_tables(text) for text in texts] == texts


@pytest.mark.parametrize("path", all_notebooks(), ids=lambda path: path.stem)
def test_committed_notebooks_are_executed_and_clean(path):
    """nbval passes over a cell that has no execution count."""
    cells = [cell for cell in read_notebook(path).cells if cell.cell_type == "code"]
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    outputs = [output for cell in cells for output in cell.outputs]
    assert not [output for output in outputs if output.output_type == "error" or output.get("name") == "stderr"]
    assert any(output.get("text", "").startswith("Profile cpu.") for output in outputs)
    assert "NBVAL" not in path.read_text(encoding="utf-8")


def nbval(*paths):
    environment = os.environ | {
        "DENOISE_PROFILE": "cpu",
        "DENOISE_REUSE_ONLY": "1",
        "TQDM_DISABLE": "1",
        "DENOISE_DATA": str(data_folder()),
    }
    return shell(
        sys.executable,
        "-m",
        "pytest",
        "--nbval",
        "--nbval-current-env",
        "-p",
        "no:cacheprovider",
        *paths,
        env=environment,
    )


@NEEDS_DATA
def test_nbval_reproduces_the_committed_outputs():
    result = nbval(*all_notebooks())
    cells = sum(cell.cell_type == "code" for path in all_notebooks() for cell in read_notebook(path).cells)
    assert result.returncode == 0 and f"{cells} passed" in result.stdout, result.stdout[-5000:]


def test_nbval_fails_on_a_figure_that_is_off_in_its_last_digit(tmp_path):
    notebook = read_notebook(find_notebook("06"))
    (output,) = next(cell for cell in notebook.cells if "Between seeds" in cell.source).outputs
    output.text = re.sub(r"\d(?= dB)", lambda digit: str((int(digit[0]) + 1) % 10), output.text, count=1)
    nbformat.write(notebook, tmp_path / "changed.ipynb")
    result = nbval(tmp_path / "changed.ipynb")
    assert result.returncode == 1 and "1 failed" in result.stdout and "Cell outputs differ" in result.stdout


@pytest.mark.parametrize(
    ("method", "noise", "expected"),
    [
        # Measured outside this project's code, with other draws of the noise.
        ("Noisy input", "gaussian15", 24.83),
        ("Noisy input", "gaussian25", 20.53),
        ("Noisy input", "gaussian50", 15.00),
        ("Low-pass", "gaussian15", 25.94),
        ("Low-pass", "gaussian25", 24.62),
        ("Low-pass", "gaussian50", 21.49),
        ("FDGAN", "gaussian25", 29.43),
        ("FDGAN", "gaussian50", 26.08),
        ("FFDNet", "gaussian15", 33.87),
        ("FFDNet", "gaussian25", 31.22),
        ("FFDNet", "gaussian50", 27.96),
        ("Noisy input", "real", 24.33),
        ("FDGAN", "real", 35.50),
        ("Autoencoder", "real", 38.73),
    ],
)
def test_records_agree_with_independent_figures(method, noise, expected):
    dataset = "sidd_blocks" if noise == "real" else "cbsd68"
    whole = [each for each in RECORDS.values() if not each.config["subset"]]
    (record,) = [each for each in whole if (each.method, each.noise, each.dataset) == (method, noise, dataset)]
    assert record.psnr == pytest.approx(expected, abs=0.05)
    if (method, noise) == ("FDGAN", "gaussian25"):
        assert record.ssim == pytest.approx(0.8434, abs=0.003)


def test_each_published_ssim_matches_one_definition():
    table = pd.read_csv(ROOT / "results/tables/ssim_gaps.csv", index_col="method")
    gaps = table.drop(columns=["published", "nearest"]).sub(table.published, axis=0).abs()
    gaps["ssim"] = table.published.abs()  # Wang's, from which the others are measured
    expected = {"Low-pass": "uniform_ssim", "DnCNN-small": "uniform_ssim", "FDGAN": "range_2_ssim"}
    assert gaps.idxmin(axis=1).to_dict() == table.nearest.to_dict() == expected
    assert gaps.min(axis=1).max() < 0.025


def rescore(denoiser, run, count):
    """Scores the first `count` images again, and compares each with its record."""
    scores, recorded = score(denoiser, islice(run.task.pairs(), count), run.task.splits.window), RECORDS[run.id].scores
    assert scores.psnr == pytest.approx(recorded.psnr[:count], abs=0.02)
    assert scores.ssim == pytest.approx(recorded.ssim[:count], abs=5e-4)


COUNTS = pytest.mark.parametrize("count", [4, pytest.param(None, marks=pytest.mark.slow, id="all")])


@NEEDS_DATA
@COUNTS
@pytest.mark.parametrize(("noise", "sigma"), [("gaussian", 15), ("gaussian", 25), ("gaussian", 50), ("real", 25)])
def test_fixed_methods_score_as_recorded(noise, sigma, count):
    study = Study("cpu")
    task = study.task(noise, sigma)
    for run in (study.noisy_input(task), study.low_pass(task), *study.references(task).values()):
        rescore(run.method.denoiser(task, CPU), run, count)


@NEEDS_DATA
@COUNTS
@pytest.mark.parametrize("name", CATALOGUE)
def test_shipped_models_score_as_recorded(name, count):
    model, run = load(name), quoted.shipped_runs()[name]
    assert model.config["run"] == run.id
    rescore(model, run, count)


def test_every_shipped_model_is_in_the_catalogue_and_has_a_run(capsys):
    assert shipped_models().keys() == {*CATALOGUE, *STARTS} == quoted.shipped_runs().keys()
    assert command("models") == 0
    listed = capsys.readouterr().out
    assert all(name in listed for name in CATALOGUE)


@pytest.mark.parametrize(
    ("name", "floor"),
    [
        ("fdgan-awgn25", 29.0),
        ("autoencoder-sidd", 37.0),
        ("spectral-awgn15", 33.8),
        ("spectral-awgn25", 31.1),
        ("spectral-ct", 29.5),
        ("spectral-awgn50", 27.75),
        ("spectral-sidd", 38.6),
        ("blind", 30.9),
    ],
)
def test_shipped_models_keep_their_floors(name, floor):
    assert RECORDS[load(name).config["run"]].psnr >= floor


CORE_MINUTES = {"fdgan": 20, "autoencoder": 60, "spectral": 90, "blind": 360}


@pytest.mark.parametrize("name", CATALOGUE)
def test_shipped_models_keep_their_budgets(name):
    record = RECORDS[load(name).config["run"]]
    assert record.cost(record.train_seconds) <= 60 * CORE_MINUTES[name.split("-")[0]]
