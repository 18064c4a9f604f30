"""What `denoise run` says at its end: the main scores, and where to look."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from denoise_lib.execute.notebooks import Plan, is_bundled
from denoise_lib.execute.sweep_report import records_by_label
from denoise_lib.runs.store import Store

MOST_ROWS = 30
PLACES = {
    "notebooks": "the executed notebooks; open them with `jupyter lab`",
    "tables": "each table as CSV, Markdown and LaTeX",
    "figures": "the main figures",
    "models": "the trained weights, for `denoise apply --model`",
}


def _scores(plans: Sequence[Plan], store: Store) -> pd.DataFrame:
    """Notebook 06's table of methods by noise if it was run, and otherwise the runs of the last notebook with any."""
    if any(is_bundled(each.notebook) and each.notebook.name.startswith("06_") for each in plans):
        table = pd.read_csv(store.out / "tables" / "benchmark.csv")
        table["noise"] = table["noise"].mask(table["noise"] == "real", table["dataset"])  # each set has its own
        table = table[table["dataset"] == table.groupby("noise")["dataset"].transform("first")]
        table = table[table["images"] == table.groupby("noise")["images"].transform("max")]
        wide = table.pivot_table("psnr", "method", "noise", sort=False)
        return wide.rename_axis(index=None, columns=None)
    for each in reversed(plans):
        if groups := records_by_label(each.runs, store):
            rows = {
                label: {"PSNR": sum(record.psnr for record in records) / len(records)}
                for label, records in groups.items()
            }
            return pd.DataFrame(rows).T if len(rows) <= MOST_ROWS else pd.DataFrame()
    return pd.DataFrame()


def closing_words(plans: Sequence[Plan], store: Store, out: Path, took: str) -> str:
    lines = []
    if not (table := _scores(plans, store)).empty:
        study = next(each.study for each in plans if each.study)
        if any(each.parameters.get("data") for each in plans):
            lines += ["", f"Mean PSNR in dB on your own images, with networks of size {study.size}."]
        else:
            lines += ["", f"Mean PSNR in dB, under the profile {study.profile}.", study.caveat]
        lines.append(table.to_string(float_format="{:.2f}".format, na_rep="-"))
    lines += ["", f"Finished in {took}. Where to look:"]
    width = len(str(out / "notebooks"))
    lines += [f"  {out / name!s:{width}}  {what}" for name, what in PLACES.items() if (out / name).is_dir()]
    return "\n".join(lines)
