"""A hash of the code behind a run. While it stays the same, a record is current and there is nothing to probe."""

import hashlib
import pkgutil
import uuid
from functools import cache
from importlib import import_module
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import torch
from torch import Tensor

from denoise_lib.files import PACKAGE
from denoise_lib.identity import Description, edited_since_import, is_installed, running_code
from denoise_lib.runs.run import Run
from denoise_lib.settings import digest

NO_MATHS = ("cli.py", "execute", "plots.py", "study")
"""These choose runs and show them, and decide nothing of a run's result."""
WATCHED_PACKAGES = ("data", "estimation", "losses", "methods", "models", "runs")
WATCHED_MODULES = ("filters", "fsim", "metrics", "noise", "spectrum")
_THIS_PROCESS = uuid.uuid4().hex


@cache
def _files() -> list[Path]:
    return sorted(path for path in PACKAGE.rglob("*.py") if path.relative_to(PACKAGE).parts[0] not in NO_MATHS)


@cache
def _source() -> list[str]:
    """Each file's checksum, whatever its line ends."""
    return sorted(hashlib.sha256(path.read_bytes().replace(b"\r\n", b"\n")).hexdigest() for path in _files())


@cache
def watched_modules() -> list[ModuleType]:
    """The modules that hold the maths, all imported, so that every process looks at the same ones."""
    inside = [
        f"{package}.{module.name}"
        for package in WATCHED_PACKAGES
        for module in pkgutil.iter_modules([str(PACKAGE / package)])
    ]
    return [import_module(f"denoise_lib.{name}") for name in (*WATCHED_MODULES, *inside)]


def _token(value: Any, edited: bool) -> Any:
    """What stands for a constant, a table or a function that the library holds in memory."""
    if isinstance(value, FunctionType) and is_installed(value.__code__.co_filename):
        return hash(value.__code__) if edited else value.__qualname__
    if isinstance(value, int | float | str):
        return value
    if isinstance(value, Tensor):
        # Six digits, since processors differ in the last bits. The ramp makes the order of the values count too.
        values = value.detach().cpu().double().flatten()
        ramp = torch.linspace(1, 2, len(values), dtype=torch.double)
        return [list(value.shape), f"{values @ ramp:.6g}", f"{values.norm():.6g}"]
    if isinstance(value, dict):
        return [[str(key), _token(each, edited)] for key, each in value.items()]
    if isinstance(value, list | tuple):
        return [_token(each, edited) for each in value]
    if isinstance(value, type | ModuleType):
        return value.__name__
    if callable(value) and (isinstance(value, FunctionType) or not hasattr(value, "__name__")):
        description = Description(value)
        return digest([description.content, description.running])
    return None


def _in_memory(edited: bool) -> list[Any]:
    """The library as it runs, which a notebook can change with no edit to a file: `NOISES["gaussian"] = mine`."""
    tokens = []
    for module in watched_modules():
        classes = [each for each in vars(module).values() if isinstance(each, type)]
        for scope in (module, *(each for each in classes if each.__module__ == module.__name__)):
            for name, value in vars(scope).items():
                is_function = isinstance(value, FunctionType) and not name.startswith("__")  # Python writes some itself
                if is_function or (name.isupper() and not name.startswith("_")):
                    tokens.append(_token(value, edited))
    return tokens


def library_key() -> str:
    """Equal on all machines for one state of the library.

    Once a file is edited, what runs here may no longer be what it says, so the key becomes this process's alone.
    """
    edited = any(map(edited_since_import, _files()))
    return digest([_THIS_PROCESS if edited else _source(), _in_memory(edited)])[:16]


def code_key(run: Run) -> str:
    """The library's key, joined with the running code of the user's own functions where a run has any."""
    own = [running_code(name) for name in run.users_code]
    return digest([library_key(), own])[:16] if own else library_key()
