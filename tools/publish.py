"""`make publish`: bring the committed records, models, notebooks, tables and quoted figures up to date.

It takes finished `cpu` runs from `out`, and never trains. It deletes the committed records that no notebook asks for.
"""

import base64
import io
import os
import shutil
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

import nbformat
import torch
import zopfli.png
from PIL import Image

from denoise_lib import Study, StudyError, load
from denoise_lib.execute.notebooks import all_notebooks, read_notebook
from denoise_lib.execute.runner import run_notebooks
from denoise_lib.methods.stages import Stage
from denoise_lib.models.model import SHIPPED, weights_checksum
from denoise_lib.runs.record import Record
from denoise_lib.runs.run import Run
from denoise_lib.runs.store import Store
from denoise_lib.study import variants
from tools.quoted import RESULTS, documents, shipped_runs, with_current_tables
from tools.restamp import restamp, wanted_runs

MOST_COLOURS_IN_A_PLOT = 5000


def _pictured(runs: Mapping[str, Run]) -> set[str]:
    """The ids of the runs whose crops a figure may show. Crops are most of a record, so the others lose theirs."""
    study = Study("cpu")
    table_4 = variants.runs(study, study.task("gaussian", 50), variants.chosen("4", None, {}))
    whole = [run for run in runs.values() if not run.trunk and not isinstance(run.method, Stage)]
    return {run.id for run in (*whole, *table_4.values()) if run.seed == 0}


def publish_records(store: Store) -> None:
    runs = wanted_runs(store)
    folders = {name: found[1] for name, run in runs.items() if (found := store.find(run))}
    if missing := sorted(runs.keys() - folders.keys()):
        raise StudyError(f"Run `denoise run --profile cpu` first. Not finished: {', '.join(missing)}")
    records, pictured = RESULTS / "records", _pictured(runs)
    records.mkdir(parents=True, exist_ok=True)
    for name, folder in folders.items():
        if folder == store.out:
            shutil.copy(folder / "records" / f"{name}.json", records)
        if name not in pictured:
            record = Record.read(records / f"{name}.json")
            record.scores.crops = []
            record.write(records / f"{name}.json")
    for path in records.glob("*.json"):
        if path.stem not in runs:
            path.unlink()
    restamp(runs.values(), records)


def publish_models(store: Store) -> None:
    for name, run in shipped_runs().items():
        path = SHIPPED / f"{name}.safetensors"
        if store.model_path(run).is_file():
            model = load(store.model_path(run)).half()
            old = load(path).half() if path.is_file() else None
            if not (old and old.config == model.config and all(map(torch.equal, old.parameters(), model.parameters()))):
                model.save(path, torch.float16)
                weights_checksum.cache_clear()


def _smaller(png: bytes) -> bytes:
    """A figure in fewer bytes. A plot's smoothed edges are cut to 256 colours, and photographs keep every pixel."""
    image = Image.open(io.BytesIO(png)).convert("RGB")
    if image.getcolors(MOST_COLOURS_IN_A_PLOT) and not image.getcolors(256):
        buffer = io.BytesIO()
        image.quantize(256, dither=Image.Dither.NONE).save(buffer, "PNG")
        png = buffer.getvalue()
    return bytes(zopfli.png.optimize(png, num_iterations=1, num_iterations_large=1))  # more gain little, slowly


def shrink_figures() -> None:
    for path in (RESULTS / "figures").glob("*.png"):
        path.write_bytes(_smaller(path.read_bytes()))
    for path in all_notebooks():
        notebook = read_notebook(path)
        for data in (output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", [])):
            if "image/png" in data:
                data["image/png"] = base64.b64encode(_smaller(base64.b64decode(data["image/png"]))).decode()
        nbformat.write(notebook, path)


def publish_notebooks() -> None:
    with tempfile.TemporaryDirectory() as folder:
        # Later notebooks borrow their variance between seeds from the committed copy of this table.
        run_notebooks(["04"], {}, Path(folder))
        shutil.copy(Path(folder, "tables", "ablations.csv"), RESULTS / "tables")
        run_notebooks([], {}, Path(folder))
        for path in all_notebooks():
            notebook = read_notebook(Path(folder, "notebooks", path.name))
            del notebook.metadata["papermill"]  # it holds paths and timings
            notebook.metadata.pop("widgets", None)  # without a kernel, sliders would move and change nothing
            for cell, source in zip(notebook.cells, read_notebook(path).cells, strict=True):
                cell.metadata = source.metadata
                for output in cell.get("outputs", []):
                    output.get("data", {}).pop("application/vnd.jupyter.widget-view+json", None)
            nbformat.write(notebook, path)
        pages = "".join(path.read_text(encoding="utf-8") for path in documents())
        for path in list(Path(folder, "figures").iterdir()):
            if f"figures/{path.name}" not in pages:  # its notebook holds it, and `denoise run` writes the PDF
                path.unlink()
        for kind in ("tables", "figures"):
            shutil.rmtree(RESULTS / kind, ignore_errors=True)
            shutil.copytree(Path(folder, kind), RESULTS / kind)


def main() -> None:
    store = Store.from_environment()
    os.environ.update(DENOISE_PROFILE="cpu", DENOISE_REUSE_ONLY="1", TQDM_DISABLE="1")
    publish_models(store)
    publish_records(store)
    publish_notebooks()
    shrink_figures()
    if (store.out / "benchmarks").is_dir():
        shutil.copytree(store.out / "benchmarks", RESULTS / "benchmarks", dirs_exist_ok=True)
    for path in documents():
        path.write_text(with_current_tables(path.read_text(encoding="utf-8")), encoding="utf-8")


if __name__ == "__main__":
    try:
        main()
    except StudyError as error:
        sys.exit(str(error))
