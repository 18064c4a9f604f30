"""Names for a user's own functions, classes, modules and files, which change whenever what they compute with does.

Settings hold only text and numbers, so a user's function enters a run as `name@hash`. The hash covers its source, and
every value, function, weight and file of the user's own that it reaches. Installed packages are known by name.
"""

import dis
import hashlib
import inspect
import os
import sys
import sysconfig
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property, partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
import torch
from pydantic import BaseModel
from torch import Tensor, nn

from denoise_lib.errors import StudyError
from denoise_lib.files import PACKAGE
from denoise_lib.settings import digest

_IMPORTED = time.time()
PLAIN = (bool, int, float, complex, bytes, type(None), range, slice, np.generic, torch.dtype, torch.device)
"""Kinds of value whose `repr` says all that there is to them."""


def file_checksum(path: str | Path) -> str:
    """The SHA-256 of a file's content."""
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@cache
def is_installed(file: str | None) -> bool:
    """Whether the code in a file belongs to Python, to an installed package or to this library, and not to the user."""
    if not file or file.startswith("<frozen") or file in ("built-in", "frozen"):
        return True
    path = Path(file)
    if {"site-packages", "dist-packages"} & set(path.parts):
        return True
    if path.is_relative_to(PACKAGE) or path.is_relative_to(sysconfig.get_path("stdlib")):
        return True
    return any(path.relative_to(folder).as_posix() in _installed_in(folder) for folder in path.parents)


@cache
def _installed_in(folder: Path) -> set[str]:
    """The files that pip lists as put into a folder, as `pip install --target` and a cluster's modules do."""
    lines = (line for path in folder.glob("*.dist-info/RECORD") for line in path.read_text("utf-8").splitlines())
    return {line.partition(",")[0] for line in lines}


def edited_since_import(path: Path) -> bool:
    """Whether a file has changed or gone since this process imported the library."""
    return not path.exists() or _IMPORTED < path.stat().st_mtime <= time.time()


def is_users(kind: type) -> bool:
    """Whether a class was defined in a notebook, a script or a module of the user's own."""
    return kind.__module__ == "__main__" or not is_installed(getattr(inspect.getmodule(kind), "__file__", None))


def _with_inner_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _with_inner_code(constant)


def _bytecode(code: CodeType) -> list[Any]:
    constants = [each for each in code.co_consts if not isinstance(each, CodeType | frozenset)]
    return [code.co_code.hex(), code.co_names, repr(constants)]


def _own_imports(code: CodeType) -> Iterator[ModuleType]:
    """The user's own modules that a function imports in its body."""
    for name in (each.argval for each in dis.get_instructions(code) if each.opname == "IMPORT_NAME"):
        spec = find_spec(name.partition(".")[0]) if name else None
        if spec and not is_installed(spec.origin):
            yield import_module(name)


def _files_among(values: Iterable[Any]) -> list[str]:
    """The checksums of the files that these values name, alone or as a folder and a name in it."""
    # Any text may come here, and `os.path`, unlike `Path`, takes text that is too long to be a name.
    paths = [Path(os.path.expanduser(each)) for each in values if isinstance(each, str | Path) and each]  # noqa: PTH111
    joined = [folder / path for folder in filter(os.path.isdir, paths) for path in paths]
    return [file_checksum(path) for path in filter(os.path.isfile, paths + joined)]


class Description:
    """`content` is a JSON value that changes when the source or the data that can be reached from a value does.

    `running` holds the bytecode and the packages' versions. These differ between machines, so they name nothing; but
    they show when what runs is not the source on disk, as after a module is edited and not imported again.
    """

    def __init__(self, value: Any) -> None:
        self.running: list[Any] = []
        self._seen: dict[int, tuple[Any, Any]] = {}  # it keeps each value alive, so that no other takes its id
        self.content = self._of(value)

    def _of(self, value: Any) -> Any:
        if id(value) not in self._seen:
            self._seen[id(value)] = value, "itself"
            self._seen[id(value)] = value, self._of_data(value)
        return self._seen[id(value)][1]

    def _of_data(self, value: Any) -> Any:
        """Numbers, text, arrays and containers stand for themselves, and a file's name for its content."""
        if isinstance(value, PLAIN):
            return repr(value)
        if isinstance(value, str | Path):
            return _files_among([value]) or repr(value)
        if isinstance(value, Tensor):
            return self._of(value.detach().to("cpu", torch.promote_types(value.dtype, torch.float64)).numpy())
        if isinstance(value, np.ndarray) and value.dtype != object:
            return [list(value.shape), hashlib.sha256(value.tobytes()).hexdigest()]
        if isinstance(value, dict):
            return {str(key): self._of(each) for key, each in value.items()}
        if isinstance(value, set | frozenset):
            return self._of(sorted(value, key=repr))
        if isinstance(value, list | tuple):
            return [self._of(each) for each in value]
        return self._of_code(value)

    def _of_code(self, value: Any) -> Any:
        """Functions, classes and modules, and whatever wraps a function."""
        if isinstance(value, FunctionType):
            return self._of_function(value)
        if isinstance(value, type):
            return self._of_class(value)
        if isinstance(value, ModuleType):
            if is_installed(getattr(value, "__file__", None)):
                return self._installed(value.__name__)
            return self._of({name: each for name, each in vars(value).items() if not name.startswith("__")})
        if isinstance(value, partial):
            return self._of([value.func, value.args, value.keywords])
        if inspect.ismethod(value):
            return self._of([value.__func__, value.__self__])
        if isinstance(value, property):
            return self._of(value.fget)
        if isinstance(value, cached_property):
            return self._of(value.func)
        if hasattr(value, "__wrapped__"):  # a static or class method, or a cached function
            return self._of(value.__wrapped__)
        if inspect.isroutine(value) and hasattr(value, "__qualname__"):  # other descriptors count as objects
            return value.__qualname__
        return self._of_object(value)

    def _installed(self, module: str) -> str:
        package = sys.modules.get(str(module).partition(".")[0])
        self.running.append(str(getattr(package, "__version__", "")))
        return module

    def _of_function(self, function: FunctionType) -> Any:
        """A user's function is its source, with the globals, closure, defaults, modules and files that it uses."""
        if is_installed(function.__code__.co_filename):  # it may be a decorator's wrapper around the user's function
            inner = getattr(function, "__wrapped__", None)
            held = [] if inner else [cell.cell_contents for cell in function.__closure__ or ()]
            return [self._installed(function.__module__), function.__qualname__, self._of(inner), *self._of(held)]
        codes, scope = list(_with_inner_code(function.__code__)), function.__globals__
        self.running += map(_bytecode, codes)
        used = {name: scope[name] for code in codes for name in code.co_names if name in scope}
        cells = [cell.cell_contents for cell in function.__closure__ or ()]
        constants = [each for code in codes for each in code.co_consts]
        files = _files_among([*constants, *used.values(), *cells, *(function.__defaults__ or ())])
        imports = [module for code in codes for module in _own_imports(code)]
        try:
            source: Any = inspect.getsource(function.__code__).strip()
        except OSError:  # typed at a prompt
            source = list(map(_bytecode, codes))
        return [source, *self._of([used, cells, function.__defaults__, function.__kwdefaults__, *imports]), *files]

    def _of_class(self, kind: type) -> Any:
        if not is_users(kind):
            return [self._installed(kind.__module__), kind.__qualname__]
        members = {
            name: each
            for name, each in vars(kind).items()
            if not name.startswith(("__", "_abc")) or isinstance(each, FunctionType)
        }
        members.pop("__annotate_func__", None)  # Python writes it, and it holds the whole class with all its caches
        if issubclass(kind, BaseModel):
            members |= {name: field.default for name, field in kind.model_fields.items()}
        return self._of([members, kind.__bases__])

    def _of_object(self, value: Any) -> Any:
        if isinstance(value, nn.Module):
            own = {name: vars(value)[name] for name in sorted(vars(value).keys() - vars(nn.Module()).keys())}
            return self._of([type(value), own, dict(value.named_children()), value._parameters, value._buffers])
        if isinstance(value, BaseModel):
            return self._of([type(value), {name: getattr(value, name) for name in type(value).model_fields}])
        try:
            state = value.__reduce_ex__(4)  # what a copy of it would be made from
        except TypeError:  # it has no state to show, so its address keeps it apart from every other
            return repr(value)
        return self._of([type(value), *(list(each) if isinstance(each, Iterator) else each for each in state[1:])])


@dataclass(frozen=True)
class _Named:
    value: Any
    running: str


_NAMED: dict[str, _Named] = {}


def _name(value: Any, description: Description) -> str:
    label = value.stem if isinstance(value, Path) else getattr(value, "__name__", type(value).__name__)
    return f"{label}@{digest(description.content)[:12]}"


def named(value: Any) -> str:
    """`name@hash` for a function, a class, an object such as an `nn.Module`, or the `Path` of a file."""
    description = Description(value)
    name = _name(value, description)
    _NAMED[name] = _Named(value, digest(description.running))
    return name


def is_named(name: object) -> bool:
    """Whether `named` gave this name, in this process."""
    return isinstance(name, str) and name in _NAMED


def recall(name: str) -> Any:
    """The value that was given this name."""
    return _NAMED[name].value


def running_code(name: str) -> str:
    """A hash of the bytecode and the packages behind a name."""
    return _NAMED[name].running


def require_unchanged(name: str) -> None:
    """Refuse to go on if a value has changed since it was named, since the name would then be that of other work."""
    if _name(recall(name), Description(recall(name))) != name:
        raise StudyError(
            f"A value or a file that {name} uses has changed since its run was made. "
            "Make the run again, or bind the value with functools.partial."
        )
