"""`make publish`: bring the committed records, models, notebooks, tables and quoted figures up to date.

It takes finished `cpu` runs from `out`, and never trains. It deletes the committed records that no notebook asks for.
"""

import os
import re
import shutil
import sys
import tempfile
from pathlib import Path

import nbformat
import pandas as pd
import torch

from denoise_lib import Study, StudyError, load
from denoise_lib.models.model import SHIPPED
from denoise_lib.runs.record import Record
from denoise_lib.runs.store import Store
from denoise_lib.study.notebooks import all_notebooks, find_notebook, plan, read_notebook
from denoise_lib.study.runner import run_notebooks

ROOT = Path(__file__).parents[1]
RESULTS = ROOT / "results"


def publish_records(store: Store) -> None:
    runs = {run.id: run for path in all_notebooks() for run in plan(path, {}, store).runs.values()}
    folders = {name: found[1] for name, run in runs.items() if (found := store.find(run))}
    if missing := sorted(runs.keys() - folders.keys()):
        raise StudyError(f"Run `denoise run --profile cpu` first. Not finished: {', '.join(missing)}")
    records = RESULTS / "records"
    records.mkdir(parents=True, exist_ok=True)
    for name, folder in folders.items():
        if folder == store.out:
            shutil.copy(folder / "records" / f"{name}.json", records)
    for path in records.glob("*.json"):
        if path.stem not in runs:
            path.unlink()


def publish_models(store: Store) -> None:
    study = Study("cpu")
    runs = {
        "fdgan-awgn25": study.fdgan(study.task("gaussian", 25)),
        "autoencoder-sidd": study.autoencoder(study.task("real")),
    }
    for name, run in runs.items():
        if store.model_path(run).is_file():
            load(store.model_path(run)).save(SHIPPED / f"{name}.safetensors", torch.float16)


def publish_notebooks() -> None:
    with tempfile.TemporaryDirectory() as folder:
        run_notebooks([], {}, Path(folder))
        for path in all_notebooks():
            notebook = read_notebook(Path(folder, "notebooks", path.name))
            del notebook.metadata["papermill"]  # it holds paths and timings
            for cell in notebook.cells:
                cell.metadata = {"tags": tags} if (tags := cell.metadata.get("tags")) else {}
            nbformat.write(notebook, path)
        for kind in ("tables", "figures"):
            shutil.rmtree(RESULTS / kind, ignore_errors=True)
            shutil.copytree(Path(folder, kind), RESULTS / kind)


def markdown(table: pd.DataFrame) -> str:
    rows = [list(table.columns), ["---"] * len(table.columns), *table.to_numpy().tolist()]
    return "\n".join("| " + " | ".join(map(str, row)) + " |" for row in rows)


def headline() -> pd.DataFrame:
    tests = {("cbsd68", "gaussian25"): "CBSD68, sigma 25", ("sidd_blocks", "real"): "SIDD test blocks"}
    runs = plan(find_notebook("06"), {"profile": "cpu"}, Store(RESULTS)).runs.values()
    records = [Record.read(RESULTS / "records" / f"{run.id}.json") for run in runs]
    rows = []
    for each in sorted(records, key=lambda record: (record.dataset, record.psnr)):
        minutes = each.train_seconds * each.provenance.threads / 60
        weights = {"none": "-", "released": "released by its authors", "trained": f"ours, {minutes:.0f} core-minutes"}
        if test := tests.get((each.dataset, each.noise)):
            rows.append([test, each.method, weights[each.weights], f"{each.psnr:.2f}", f"{each.ssim:.3f}"])
    return pd.DataFrame(rows, columns=["Test", "Method", "Weights", "PSNR (dB)", "SSIM"])


def quoted_tables() -> dict[str, str]:
    """The tables that documents hold between `<!-- table NAME -->` and `<!-- end -->`."""
    benchmarks = {path.stem: pd.read_csv(path, dtype=str) for path in (RESULTS / "benchmarks").glob("*.csv")}
    tables = {
        name: table.drop(columns="commit").rename(columns=lambda c: c.replace("_", " "))
        for name, table in benchmarks.items()
    }
    return {name: markdown(table) for name, table in (tables | {"headline": headline()}).items()}


def with_current_tables(text: str) -> str:
    tables = quoted_tables()
    pattern = re.compile(r"<!-- table (\w+) -->.*?<!-- end -->", re.DOTALL)
    return pattern.sub(lambda match: f"<!-- table {match[1]} -->\n{tables[match[1]]}\n<!-- end -->", text)


def documents() -> list[Path]:
    return [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def main() -> None:
    store = Store.from_environment()
    os.environ.update(DENOISE_PROFILE="cpu", DENOISE_REUSE_ONLY="1")
    publish_records(store)
    publish_models(store)
    publish_notebooks()
    if (store.out / "benchmarks").is_dir():
        shutil.copytree(store.out / "benchmarks", RESULTS / "benchmarks", dirs_exist_ok=True)
    for path in documents():
        path.write_text(with_current_tables(path.read_text(encoding="utf-8")), encoding="utf-8")


if __name__ == "__main__":
    try:
        main()
    except StudyError as error:
        sys.exit(str(error))
