"""A table as CSV, Markdown and LaTeX."""

import re
from pathlib import Path

import pandas as pd

from denoise_lib.files import write_atomically


def inert(value: object) -> object:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if is_formula else value


def markdown(table: pd.DataFrame) -> str:
    rows = [list(table.columns), ["---"] * len(table.columns), *table.to_numpy().tolist()]
    return "\n".join("| " + " | ".join(re.sub(r"([|<])", r"\\\1", str(cell)) for cell in row) + " |" for row in rows)


def _as_text(value: object) -> str:
    return "" if pd.isna(value) else f"{value:.4f}" if isinstance(value, float) else str(value)


def write_table(table: pd.DataFrame, folder: Path, name: str) -> None:
    cells = table.astype(object)
    text = cells.map(_as_text)
    forms = {
        "csv": text.mask(cells.map(type).eq(str), text.map(inert)).to_csv(index=False, lineterminator="\n"),
        "md": markdown(text) + "\n",
        "tex": text.to_latex(index=False, escape=True),
    }
    for suffix, content in forms.items():
        write_atomically(folder / f"{name}.{suffix}", content.encode())
