"""`make site`: the committed notebooks and the docs as a static site in `out/site`. It needs no network."""

import re
import shutil
import sys
import tempfile
from pathlib import Path

import nbformat
from sphinx.cmd.build import build_main

ROOT = Path(__file__).parents[1]
CONFIG = {
    "project": "Denoising in the frequency domain",
    "html_title": "Denoising in the frequency domain",
    "extensions": ["myst_nb", "sphinx-mathjax-offline"],
    "exclude_patterns": ["results/tables/*.md"],
    "html_theme": "sphinx_book_theme",
    "html_theme_options": {"use_download_button": False},
    "html_show_copyright": False,
    "html_static_path": ["static"],
    "html_css_files": ["narrow.css"],
    "myst_enable_extensions": ["dollarmath"],
    "myst_heading_anchors": 3,
    "nb_execution_mode": "off",
    "nb_code_prompt_show": "Show the answer",
    "nb_code_prompt_hide": "Hide the answer",
}
NARROW = "div.math, div.output.text_html { overflow-x: auto }\n"


def describe_figures(notebook: nbformat.NotebookNode) -> None:
    """Each figure's alt text is the paragraph after it, which says what to see in it."""
    for index, cell in enumerate(notebook.cells):
        if "answer" in cell.metadata.get("tags", []):
            cell.metadata = {"tags": ["hide-cell"]}
        if any("image/png" in output.get("data", {}) for output in cell.get("outputs", [])):
            after = next(each.source for each in notebook.cells[index:] if each.cell_type == "markdown")
            words = re.sub(r"[`*$]", "", after.split("\n\n")[0]).split()
            cell.metadata["mystnb"] = {"image": {"alt": f"Figure. {' '.join(words)}"}}


def contents(caption: str, pages: list[Path]) -> str:
    entries = "\n".join(f"{page.parent.name}/{page.stem}" for page in pages)
    return f"\n```{{toctree}}\n:hidden:\n:caption: {caption}\n\n{entries}\n```\n"


def build(output: Path) -> int:
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder)
        for name in ("notebooks", "docs", "results/figures", "results/tables"):
            shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns(".*", "out"))
        notebooks, docs = sorted(source.glob("notebooks/*.ipynb")), sorted(source.glob("docs/*.md"))
        for path in notebooks:
            notebook = nbformat.read(path, 4)
            describe_figures(notebook)
            nbformat.write(notebook, path)
        index = (
            (ROOT / "README.md").read_text(encoding="utf-8") + contents("The study", notebooks) + contents("Docs", docs)
        )
        (source / "index.md").write_text(index, encoding="utf-8")
        (source / "static").mkdir()
        (source / "static/narrow.css").write_text(NARROW)
        (source / "conf.py").write_text("\n".join(f"{name} = {value!r}" for name, value in CONFIG.items()))
        return build_main(["-q", "-W", "--keep-going", "-E", "-d", str(source / ".doctrees"), str(source), str(output)])


if __name__ == "__main__":
    status = build(Path("out", "site"))
    print("Open out/site/index.html" if status == 0 else "The site has errors.")
    sys.exit(status)
