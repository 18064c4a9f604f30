"""Losses that users define. Each is named after all that it computes with, so an edit makes a new run."""

import hashlib
import inspect
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator
from torch import Tensor, nn

from denoise_lib.errors import StudyError, unknown
from denoise_lib.files import PACKAGE
from denoise_lib.losses.distances import LOSSES, Loss
from denoise_lib.settings import digest

_DEFINED: dict[str, Loss] = {}


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _is_library(file: str | None) -> bool:
    """Whether code is installed, and so known by its name, or the user's own, and so known by its source."""
    if not file or file.startswith("<frozen"):
        return True
    path = Path(file)
    return "site-packages" in path.parts or any(map(path.is_relative_to, (PACKAGE, Path(sys.base_prefix, "lib"))))


def _describe(value: Any, within: tuple[int, ...] = ()) -> Any:
    """A JSON value that changes when the code or the data reachable from `value` does."""
    if id(value) in within:
        return "itself"
    inner = partial(_describe, within=(*within, id(value)))
    if isinstance(value, Tensor | np.ndarray):
        array = value.detach().cpu().double().numpy() if isinstance(value, Tensor) else value
        return [list(array.shape), hashlib.sha256(array.tobytes()).hexdigest()]
    if isinstance(value, dict):
        return {str(key): inner(each) for key, each in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [inner(each) for each in (value if isinstance(value, list | tuple) else sorted(value, key=repr))]
    if isinstance(value, partial):
        return inner([value.func, value.args, value.keywords])
    if inspect.ismethod(value):
        return inner([value.__func__, value.__self__])
    if isinstance(value, ModuleType):
        return value.__name__ if _is_library(getattr(value, "__file__", None)) else inspect.getsource(value)
    if isinstance(value, FunctionType):
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        if _is_library(value.__code__.co_filename):  # it may be a decorator's wrapper around the user's function
            return [value.__module__, value.__qualname__, inner(getattr(value, "__wrapped__", None))]
        used = {name: value.__globals__[name] for name in _names(value.__code__) if name in value.__globals__}
        source = inspect.getsource(value).strip()
        return [source, inner(used), inner(cells), inner(value.__defaults__), inner(value.__kwdefaults__)]
    if isinstance(value, type):
        if value.__module__ != "__main__" and _is_library(getattr(inspect.getmodule(value), "__file__", None)):
            return [value.__module__, value.__qualname__]
        members = {
            name: each for name, each in vars(value).items() if callable(each) or not name.startswith(("__", "_abc"))
        }
        return inner([members, value.__bases__])
    if isinstance(value, staticmethod | classmethod):
        return inner(value.__func__)
    if isinstance(value, nn.Module):
        own = {name: vars(value)[name] for name in vars(value).keys() - vars(nn.Module()).keys()}
        return inner([type(value), own, dict(value.named_children()), value._parameters, value._buffers])
    if inspect.isroutine(value):
        return value.__qualname__
    return inner([type(value), vars(value)]) if " at 0x" in repr(value) and hasattr(value, "__dict__") else repr(value)


def _name(loss: object) -> object:
    """The name of a built-in loss, or `name@hash` for a function (output, target) -> scalar."""
    if not callable(loss):
        if loss not in [*LOSSES, *_DEFINED]:
            raise unknown("loss", loss, LOSSES)
        return loss
    try:
        name = f"{getattr(loss, '__name__', type(loss).__name__)}@{digest(_describe(loss))[:12]}"
    except OSError as error:
        raise StudyError(f"Cannot read the source of {loss}: define it in a file or a notebook cell.") from error
    _DEFINED[name] = loss
    return name


LossName = Annotated[str, BeforeValidator(_name)]


def loss_named(name: str) -> Loss:
    """The loss to train with. A user's must still be what it was when it was named."""
    if name in LOSSES:
        return LOSSES[name]
    if _name(_DEFINED[name]) != name:
        raise StudyError(
            f"A value that the loss {name} uses has changed since its run was made. "
            "Make the run again, or bind the value with functools.partial."
        )
    return _DEFINED[name]
