"""The tables that the documents quote, generated from the committed records and benchmarks."""

import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import pandas as pd

from denoise_lib import Study, StudyError
from denoise_lib.catalogue import CATALOGUE
from denoise_lib.methods.fixed import Input, Shipped
from denoise_lib.runs.record import Record
from denoise_lib.runs.run import Run
from denoise_lib.runs.store import Store
from denoise_lib.study import benchmark, comparisons, evidence, knowledge
from denoise_lib.study.claims import SECTIONS, Claim
from denoise_lib.study.evidence import Finding
from denoise_lib.study.exports import markdown
from tools import opening
from tools.restamp import wanted_runs

ROOT = Path(__file__).parents[1]
RESULTS = ROOT / "results"


def shipped_runs() -> dict[str, Run]:
    """The run behind each shipped model. Each comes after the one that it starts from."""
    study = Study("cpu")
    return {
        "fdgan-awgn25": study.fdgan(study.task("gaussian", 25)),
        "autoencoder-sidd": study.autoencoder(study.task("real")),
        "spectral-base": study.spectral_base(),
        **{f"spectral-awgn{sigma}": study.spectral(study.task("gaussian", sigma)) for sigma in (25, 15, 50)},
        "spectral-sidd": study.spectral(study.task("real")),
        "spectral-ct": study.spectral(study.task("ct")),
        **study.blind(),
    }


def headline() -> pd.DataFrame:
    tests = {("cbsd68", "gaussian25"): "CBSD68, sigma 25", ("sidd_blocks", "real"): "SIDD test blocks"}
    study, shown = Study("cpu"), ("Noisy input", "FDGAN", "Autoencoder", "Noise2Void", "Spectral matching")
    every = (benchmark.contenders(study, study.task(noise)) for noise in ("gaussian", "real"))
    runs = [
        run
        for each in every
        for title, run in each.items()
        if run.method.family in shown or title == "FFDNet, released"
    ]
    records = [Record.read(RESULTS / "records" / f"{run.id}.json") for run in runs]
    rows = []
    for each in sorted(records, key=lambda record: (record.dataset, record.psnr)):
        minutes = f"{each.cost(each.train_seconds) / 60:.1f} {each.cost_unit}-minutes"
        weights = {"none": "-", "released": "released by its authors", "trained": f"ours, {minutes}"}
        rows.append(
            [
                tests[each.dataset, each.noise],
                each.method,
                weights[each.weights],
                f"{each.psnr:.2f}",
                f"{each.ssim:.3f}",
            ]
        )
    return pd.DataFrame(rows, columns=["Test", "Method", "Weights", "PSNR (dB)", "SSIM"])


def controls(study: Study) -> pd.DataFrame:
    """Notebook 05's controls: each one's mean PSNR, and its gap from spectral matching, seed by seed."""
    columns = {}
    for test, noise in {"CBSD68, sigma 25 (dB)": "gaussian", "SIDD test blocks (dB)": "real"}.items():
        seeded = [study.records(study.controls(study.task(noise), seed)) for seed in study.seeds]
        scores = pd.DataFrame([{title: record.psnr for title, record in each.items()} for each in seeded])
        ours = scores.pop("Spectral matching")
        columns[test] = {"Spectral matching": f"{ours.mean():.2f}"}
        for title, theirs in scores.items():
            columns[test][str(title)] = f"{theirs.mean():.2f}; {comparisons.paired(theirs, ours).text()}"
    return pd.DataFrame(columns).rename_axis("Training").reset_index()


def model_scores() -> pd.DataFrame:
    """Each shipped model on the test set of its own run, and on any other that a notebook scores it on."""
    runs = wanted_runs(Store(RESULTS))
    rows, shipped = [], shipped_runs()
    for name in CATALOGUE:
        own = shipped[name]
        others = [run for run in runs.values() if run.method == Shipped(model=name) and run.task != own.task]
        for run in (own, *others):
            record, given = (
                Path(RESULTS, "records", f"{each.id}.json") for each in (run, Run(task=run.task, method=Input()))
            )
            before = f"{Record.read(given).psnr:.2f}" if given.is_file() else "-"
            scored = Record.read(record)
            minutes = f"{scored.cost(scored.train_seconds) / 60:.0f}" if run is own else ""
            rows.append([f"`{name}`", run.task.title, before, f"{scored.capped_psnr:.2f}", minutes])
    return pd.DataFrame(rows, columns=["Model", "Test", "Input (dB)", "Output (dB)", "Core-minutes"])


def _anchor(heading: str) -> str:
    """The anchor that GitHub and the site give a heading of a Markdown file."""
    return re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-")


def _in_notebook(claim: Claim) -> str:
    return f"notebooks/06_benchmark_tables.ipynb#{SECTIONS[claim.table].replace(' ', '-')}"


def claims(findings: Sequence[Finding]) -> pd.DataFrame:
    """For the README. GitHub opens a notebook at its top whatever the anchor, so each verdict links to a page too."""
    rows = []
    for each in findings:
        claim, row = each.claim, each.deciding
        ours = [f"{row.ours} ({row.over})"] if row.over else []
        if row.released != "none" and (not ours or row.verdict == "does not hold"):
            ours.append(f"released weights: {row.released}")
        verdict = f"[**{row.verdict}**](docs/claims.md#{_anchor(claim.claim)})"
        note = f": {row.note}" if row.note else ""
        rows.append([f"[{claim.claim}]({_in_notebook(claim)})", each.published, "; ".join(ours), verdict + note])
    return pd.DataFrame(rows, columns=["Claim", "Published", "Ours, with its 95% interval", "Verdict"])


def all_evidence(findings: Sequence[Finding]) -> str:
    """For docs/claims.md: a section for each claim, with every comparison behind it."""
    sections = []
    for each in findings:
        table = evidence.comparisons_of([each]).reset_index().drop(columns="Claim")
        sources = f"The paper's table is {each.claim.table}; ours is in [notebook 06](../{_in_notebook(each.claim)})."
        verdict = f"**{each.deciding.verdict.capitalize()}.**"
        sections.append(f"### {each.claim.claim}\n\n{verdict} {sources}\n\n{markdown(table)}\n")
    return "\n".join(["", *sections])


def catalogue() -> pd.DataFrame:
    rows = [[f"`{name}`", *entry] for name, entry in CATALOGUE.items()]
    return pd.DataFrame(rows, columns=["Model", "Use it for", "Trained on", "Terms of its training data"])


@cache
def quoted_tables() -> dict[str, str]:
    """The tables that documents hold between `<!-- table NAME -->` and `<!-- end -->`."""
    benchmarks = {path.stem: pd.read_csv(path, dtype=str) for path in (RESULTS / "benchmarks").glob("*.csv")}
    tables = {
        name: table.drop(columns="commit").rename(columns=lambda c: c.replace("_", " "))
        for name, table in benchmarks.items()
    }
    study = Study("cpu", n_seeds=None)
    study.store = Store(RESULTS, reuse_only=True)
    findings = evidence.from_study(study, benchmark.tasks(study))
    tables |= {"headline": headline(), "scores": model_scores(), "catalogue": catalogue(), "claims": claims(findings)}
    tables["controls"] = controls(study)
    tables["ladder"] = knowledge.steps(study.records(study.ladder())).rename_axis("Noise").reset_index()
    texts = {"evidence": all_evidence(findings), "findings": opening.findings(study)}
    return {name: markdown(table) for name, table in tables.items()} | texts


def with_current_tables(text: str) -> str:
    tables = quoted_tables()
    pattern = re.compile(r"<!-- table (\w+) -->.*?<!-- end -->", re.DOTALL)
    if missing := [name for name in pattern.findall(text) if name not in tables]:
        raise StudyError(f"A document quotes the table {missing[0]}: run `python -m benchmarks.{missing[0]}` first.")
    return pattern.sub(lambda match: f"<!-- table {match[1]} -->\n{tables[match[1]]}\n<!-- end -->", text)


def documents() -> list[Path]:
    return [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
