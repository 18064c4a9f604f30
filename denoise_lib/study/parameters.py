"""What papermill leaves undone with a notebook's parameters: checking their names, and reading lists."""

import ast
import re
from collections.abc import Iterable
from typing import Any

from IPython import get_ipython

from denoise_lib.errors import unknown


def assigned_names(source: str) -> list[str]:
    """The variables that a cell assigns at its top level."""
    targets = [
        target
        for node in ast.parse(source).body
        if isinstance(node, ast.Assign | ast.AnnAssign)
        for target in (node.targets if isinstance(node, ast.Assign) else [node.target])
    ]
    return [target.id for target in targets if isinstance(target, ast.Name)]


def as_list(value: object) -> list[Any]:
    """A list parameter, which `papermill -p` can only pass as text: names separated by spaces or commas."""
    if isinstance(value, list | tuple):
        return list(value)
    return re.findall(r"[^\s,\[\]'\"]+", str(value))


def check_names(given: Iterable[str], declared: list[str]) -> None:
    for name in given:
        if name not in declared:
            raise unknown("parameter", name, declared)


def check_injected_parameters() -> None:
    """Inside a kernel, compare the cell that papermill injected with the parameters cell that ran just before it."""
    cells = getattr(get_ipython(), "user_ns", {}).get("In", [])
    injected = next((index for index, cell in enumerate(cells) if cell.startswith("# Parameters\n")), 0)
    if injected > 1:
        check_names(assigned_names(cells[injected]), assigned_names(cells[injected - 1]))
