"""The base of every config: frozen, validated, and strict about names."""

import hashlib
import json
from collections.abc import Collection
from typing import Any, Literal, get_args, get_origin

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError

from denoise_lib.errors import StudyError, unknown


class Settings(BaseModel):
    """Accepts numbers and booleans spelt as text, which is how papermill passes `1e-4` and `false`."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, validate_default=True)

    def __init__(self, **values: Any) -> None:
        fields = type(self).model_fields
        for name, value in values.items():
            if name not in fields:
                raise unknown("parameter", name, fields)
            kind = fields[name].annotation
            if get_origin(kind) is Literal and value not in get_args(kind):
                raise unknown(name, value, get_args(kind))
            if isinstance(value, bool) and kind is not bool:
                raise StudyError(f"Parameter {name!r} cannot be {value!r}: it is not a switch.")
        try:
            super().__init__(**values)
        except ValidationError as error:
            first = error.errors()[0]
            name = ".".join(map(str, first["loc"]))
            raise StudyError(f"Parameter {name!r} cannot be {first['input']!r}: {first['msg']}.") from None


def one_of(what: str, registry: Collection[str]) -> AfterValidator:
    """Validates a field that names an entry of a registry."""

    def check(name: str) -> str:
        if name not in registry:
            raise unknown(what, name, registry)
        return name

    return AfterValidator(check)


def digest(value: object) -> str:
    """The SHA-256 of a JSON value, whatever the order of its keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def derive_seed(*parts: object) -> int:
    """An independent 60-bit seed for each combination of `parts`."""
    return int(digest(parts)[:15], 16)
